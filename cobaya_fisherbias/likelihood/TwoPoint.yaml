# Cosmic shear, galaxy-galaxy lensing and clustering. docs/models.md describes every option.

# A SACC, 2pt FITS or CosmoLike .dataset file. Without one, the data are a mock.
data:
# n(z) that replace or complete the file's: a table, a FITS file or extension, or {source: ..., lens: ...}
nz:
# preset, area_deg2, n_source, n_lens, sigma_e, source, lens, and ell or theta
survey:
# Any of shear, ggl and clustering. By default, all that the data hold.
probes:
# Picks from a file that holds several, such as [xi_plus, xi_minus]. By default, all that are modelled.
statistics:
# For SACC windows whose weights do not sum to about 1: average (divide by the sum) or as_given
windows:
# One survey of several: its calibration and bias parameters carry this prefix, such as des_
input_params_prefix:
# file (the default with data), gaussian (the default for a mock) or full
covariance:
# Mock only: true values that replace the assumed ones; also extra_args for CAMB, and baryons
truth:
# Mock only: add noise, drawn with this seed
noise_seed:
# Mock only: include clustering between different lens bins
cross_clustering: false
# Rules such as {statistic: xi_minus, bins: [1, 2], min: 4, max: 200}; bins count from 1.
# A CosmoSIS .ini file may stand alone or among them.
cuts:
# A file with 1 (keep) or 0 (cut) for each point
mask:
# [lens, source] pairs to leave out, counted from 0 as in CosmoLike
ggl_exclude:
# The lenses are the sources, and share their dz_i and stretch_i
lens_is_source: false
# true turns off the non-Limber terms and redshift-space distortions
limber: false
# model (hmcode, schneider15, van_daalen19), table, or marginalise and components
baryons:
# Models of your own, by dotted path, such as [my_module.MyEffect]. See docs/effects.md.
effects:
# Marginalise over a point mass at each lens bin in gamma_t
point_mass: false
# For a simulated covariance: {number: N, correction: sellentin_heavens or hartlap}
simulations:
# Reach of the power spectrum in 1/Mpc. By default, chosen from the scales and their errors.
k_max:
# The highest redshift of the nodes. By default, chosen from the n(z). Raise it for an effect that moves galaxies beyond.
z_max:
# Multiplies the number of nodes of every grid
accuracy: 1
# Evaluations a second
speed: 1000
