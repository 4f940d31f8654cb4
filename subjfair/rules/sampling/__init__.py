"""The rules that need only draws of the posterior: Bayes, Thompson and dominance."""
