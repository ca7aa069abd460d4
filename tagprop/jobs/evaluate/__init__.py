"""The evaluate stage: how far to trust the model."""
