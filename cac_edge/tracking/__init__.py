"""Counting over time: identities, the camera's motion, the ground map, lines and zones."""
