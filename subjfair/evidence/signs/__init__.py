"""Signs in decided cases that refute an assumption."""
