"""Counting an archive on a Ray cluster. Workers record each file, and the driver plays it back."""
