"""Rules with a promise: a family proposes, evidence checks, and a search chooses."""
