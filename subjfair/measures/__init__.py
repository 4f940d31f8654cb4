"""The mathematics of fairness, as plain functions on arrays, batched over draws."""
