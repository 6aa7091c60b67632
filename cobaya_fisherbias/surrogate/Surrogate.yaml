# Stands in for CAMB over the posterior. It takes CAMB's own options too. See docs/sampling.md.

# Saves the training as OUTPUT.surrogate.npz, and reuses it for identical inputs
output:
# The rms error in chi2, at fresh CAMB runs from the posterior, at which training ends
tolerance: 0.05
# Stop with an error if that takes more CAMB runs than this
max_runs: 600
# Seeds the choice of training points
seed: 0
# Evaluations a second
speed: 800
