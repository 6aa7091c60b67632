# The maximum of the posterior or the likelihood, by damped Gauss-Newton steps. See docs/forecasting.md.

# posterior, or likelihood (still within the priors' bounds)
maximise: posterior
# Values that replace the refs as the starting point. The refs themselves define a mock.
start:
max_iterations: 50
# Overwrite a fit from other inputs. Unlike Cobaya's own `force`, it deletes no file of a chain under the same prefix.
force: false
