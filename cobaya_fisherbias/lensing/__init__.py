"""The physics, arrays in and out: tracers, effects, projection, transforms and covariances. Imports no Cobaya."""
