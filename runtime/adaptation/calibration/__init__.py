"""From held-out examples to the threshold."""
