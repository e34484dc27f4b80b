"""What executes an encoder's graph, and which of those a device uses."""
