"""`fit` and `BestFit`: the maximum of the posterior or the likelihood."""
