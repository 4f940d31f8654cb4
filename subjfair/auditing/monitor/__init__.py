"""Batch after batch of decisions, with a verdict that may be read at any time."""
