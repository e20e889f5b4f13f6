"""Refits the model, writes checkpoints, and expires idle profiles."""
