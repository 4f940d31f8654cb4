"""Distances between contexts, the floor that earlier decisions set, and the guard that keeps it."""
