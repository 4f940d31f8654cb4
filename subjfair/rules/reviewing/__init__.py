"""A rule as a belief and further cases see it, for a report or a command."""
