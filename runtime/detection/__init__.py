"""Where the things in a frame are."""
