"""Files of cases, read and written for the commands."""
