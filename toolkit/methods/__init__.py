"""The papers' mathematics."""
