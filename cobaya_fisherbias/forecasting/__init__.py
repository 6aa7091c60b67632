"""`forecast` and `Fisher`: errors and biases from derivatives."""
