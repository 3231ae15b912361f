"""Images, video files, cameras and live streams in."""
