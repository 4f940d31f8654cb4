"""Beliefs that rest on a regression of the outcome, and so speak of rows never seen."""
