"""Trying an online policy on a table of past cases."""
