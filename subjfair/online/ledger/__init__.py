"""The record of what was decided and observed, in memory or in a file."""
