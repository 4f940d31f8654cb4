"""The kinds of decision rule, and the lottery that turns their probabilities into decisions."""
