"""In a stream, the large model judges a few frames, and the small one learns from that."""
