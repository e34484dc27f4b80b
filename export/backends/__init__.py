"""What executes an encoder's graph."""
