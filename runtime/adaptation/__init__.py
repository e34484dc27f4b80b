"""From a few examples to a calibrated model."""
