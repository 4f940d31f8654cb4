"""What a rule will do in the population, in numbers and in words."""
