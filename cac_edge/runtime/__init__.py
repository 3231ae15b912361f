"""Backends that run a model on arrays."""
