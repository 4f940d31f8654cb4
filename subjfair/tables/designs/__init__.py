"""A linear predictor as plain data: expressions on columns, factors, terms and their draws."""
