"""Solvers for balanced rules, on arrays."""
