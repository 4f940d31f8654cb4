"""Distributions over worlds: exact Dirichlet networks and weighted samples."""
