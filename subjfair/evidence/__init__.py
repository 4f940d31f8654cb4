"""Evidence: what cases and their decisions show about a promise."""
