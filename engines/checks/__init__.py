"""The parts of check.py. Each gives a dictionary for the report, with a status."""
