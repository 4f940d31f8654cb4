"""Several models' decisions on the same people."""
