"""Learning a logistic regression of the outcome while deciding on feature vectors."""
