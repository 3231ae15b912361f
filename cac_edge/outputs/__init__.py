"""Results out: records, annotated pictures and annotated video."""
