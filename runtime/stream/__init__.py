"""Sources of pictures, and what becomes of their results."""
