"""The audit of scores, at every cut-off."""
