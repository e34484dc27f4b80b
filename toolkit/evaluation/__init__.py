"""Measuring open-set recognition."""
