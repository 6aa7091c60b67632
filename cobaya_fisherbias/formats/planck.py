"""Planck's 2018 result in flat ΛCDM, as a Gaussian.

It is that of TT, TE, EE, lowE and lensing. The means and errors are the published ones (Planck Collaboration 2020,
arXiv:1807.06209, table 1, Plik). The correlations are those of Antony Lewis's public Cobaya chain on the same
likelihoods, `compare_devel_drag` in the repository cmbant/getdist_testchains.
"""

from collections.abc import Mapping

import numpy as np

from ..cosmology.universes import EV_PER_OMEGA
from .posteriors import Posterior, from_gaussian

NAME = "planck2018"
_CREDIT = (
    f"'{NAME}' is Planck's TT, TE, EE, lowE and lensing in flat ΛCDM with Σmν = 0.06 eV. Please cite Planck "
    "Collaboration 2020 (arXiv:1807.06209)."
)
_NEUTRINO_MASS = 0.06  # eV
# The mean, the error, and the correlations with the parameters above. No parameter follows from the others.
_TABLE: dict[str, tuple[float, float, list[float]]] = {
    "omegam": (0.3153, 0.0073, []),
    "H0": (67.36, 0.54, [-0.9914]),
    "ombh2": (0.02237, 0.00015, [-0.6411, 0.7188]),
    "sigma8": (0.8111, 0.0060, [0.2395, -0.2207, -0.1141]),
    "ns": (0.9649, 0.0042, [-0.6881, 0.6827, 0.4303, 0.0161]),
    "logA": (3.044, 0.014, [-0.3152, 0.3209, 0.2501, 0.8227, 0.2770]),
    "tau": (0.0544, 0.0073, [-0.4576, 0.4540, 0.2944, 0.6650, 0.3978, 0.9161]),
}


def planck2018(renames: Mapping[str, str]) -> Posterior:
    """With ω_c, and whatever else follows from its parameters."""
    mean, sigma = np.transpose([row[:2] for row in _TABLE.values()])
    below = np.array([np.pad(row[2], (0, len(_TABLE) - len(row[2]))) for row in _TABLE.values()])
    covariance = (np.eye(len(mean)) + below + below.T) * np.outer(sigma, sigma)
    omegam, h, ombh2 = mean[0], mean[1] / 100, mean[2]
    chain = np.vstack([np.eye(len(mean)), np.pad([h**2, omegam * h / 50, -1], (0, len(mean) - 3))])
    mean, names = np.append(mean, omegam * h**2 - ombh2 - _NEUTRINO_MASS / EV_PER_OMEGA), [*_TABLE, "omch2"]
    return from_gaussian(NAME, names, mean, chain @ covariance @ chain.T, renames, names, notices=(_CREDIT,))
