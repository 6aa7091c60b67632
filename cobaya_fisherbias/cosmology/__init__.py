"""Distances, growth and P(k, z) as arrays on fixed nodes, and the protocol of what supplies them."""
