"""Pre-training and Stage 1: long runs that resume, on one device or many."""
