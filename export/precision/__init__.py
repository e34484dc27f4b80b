"""FP16 and INT8 graphs, and the check that they give FP32's answers."""
