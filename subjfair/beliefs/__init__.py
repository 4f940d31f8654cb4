"""Distributions over draws: exact Dirichlet networks and weighted samples."""
