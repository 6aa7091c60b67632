"""Cobaya input: loading it, building its model, its parameters and priors, and the checks on it."""
