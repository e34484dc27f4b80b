"""From a Torch encoder to the graphs that a device executes."""
