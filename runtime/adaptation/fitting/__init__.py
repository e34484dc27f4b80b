"""From embedded examples to a head, in each mode."""
