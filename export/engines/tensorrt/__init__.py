"""The TensorRT engine: building, refitting, caching and executing plans."""
