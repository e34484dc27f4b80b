"""Learning a detector from boxed pictures."""
