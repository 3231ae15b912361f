"""Makes models: scenes, losses, the training loop and export."""
