"""What a model is, and how a Stage-1 model is made."""
