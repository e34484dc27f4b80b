"""Errors, files, progress, flags and devices: nothing about recognition."""
