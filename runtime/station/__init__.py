"""Sources, events, a model and outputs, wired into the loop of `run` and `serve`."""
