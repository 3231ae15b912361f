"""Images and video in."""
