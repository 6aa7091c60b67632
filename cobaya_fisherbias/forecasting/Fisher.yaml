# The Fisher forecast of the run's own pipeline, taken once at the fiducial point. See docs/forecasting.md.

# Saves OUTPUT.forecast.json and OUTPUT.forecast.covmat. Cobaya hides the run's own prefix from a theory.
output:
# Overwrite a forecast that was saved from other inputs
force: false
# True values of parameters that the fit assumes wrongly, beside those under a mock's `truth`
true_values:
# A contaminated data vector, whose difference from the model gives the biases
contaminated:
# Catalogue entries or parameters to marginalise over, each under its own prior
systematic:
# Multiplies the automatic steps of the derivatives
step_scale: 1
# Use CAMB alone, without the package's table or a surrogate
exact: false
# Evaluations a second: after the first, it does no work
speed: 100000
