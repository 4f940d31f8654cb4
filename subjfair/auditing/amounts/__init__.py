"""The audit of prices, limits and regressions."""
