"""`explain`: the two sides compared, and the solvers that find what reconciles them."""
