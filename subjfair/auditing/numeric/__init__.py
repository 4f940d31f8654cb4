"""What the audits of scores and of amounts share."""
