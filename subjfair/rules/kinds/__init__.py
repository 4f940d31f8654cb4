"""The kinds of decision rule, and the lottery that turns their odds into decisions."""
