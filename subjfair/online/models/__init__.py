"""What a decision earns under each hypothesis, and the best fair rule when that is known."""
