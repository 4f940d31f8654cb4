"""The audit of decisions by group: counts, then rates and bounds, then verdicts in words."""
