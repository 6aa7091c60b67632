"""Candidate explanations: the catalogue, the user's own, and each as a model with more parameters."""
