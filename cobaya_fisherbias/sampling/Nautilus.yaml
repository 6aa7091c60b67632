# Importance nested sampling with Nautilus (Lange 2023, arXiv:2306.16923). See docs/sampling.md.

# Effective samples to collect
n_eff: 10000
n_live: 1000
# Neural networks a bound
n_networks: 2
# Start from a map of the posterior around the modes that fits from many starts have found, and not from the
# prior. That is much faster in many dimensions. By default it is on with the Surrogate, which has such a map.
guided:
# Exploration ends when the live points hold this share of the evidence; by default 0.01, or 0.3 if guided.
# By default it also ends as soon as a guide proves good enough by itself.
f_live:
# Stop after this many evaluations. The run can be resumed.
n_like_max: .inf
# Seconds between checkpoints
checkpoint_every: 60
seed:
# Tells GetDist that there is no burn-in to remove
sampler_type: nested
