"""The audit of a log of decisions against its own precedents."""
