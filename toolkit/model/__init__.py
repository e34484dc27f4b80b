"""A model on disk and its scoring, without Torch."""
