"""Policies that decide, and learn from the outcomes."""
