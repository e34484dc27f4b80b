"""From a benchmark folder to the paper's tables."""
