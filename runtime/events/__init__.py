"""When to decide: for every frame, for one thing at a time, or for several."""
