# The maximum of the posterior or the likelihood, by damped Gauss-Newton steps. See docs/forecasting.md.

# posterior, or likelihood (still within the priors' bounds)
maximise: posterior
# Values that replace the refs as the starting point. The refs themselves define a mock.
start:
max_iterations: 50
# The number of starting points. By default there are more until no further mode is likely.
starts:
# Use CAMB alone, without the package's table or a surrogate
exact: false
# Overwrite a fit from other inputs. Unlike Cobaya's own `force`, it deletes no file of a chain under the same prefix.
force: false
