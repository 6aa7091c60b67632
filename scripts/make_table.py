"""Make cobaya_fisherbias/cosmology/transfer.npz from about 2,900 runs of CAMB."""

import itertools
from pathlib import Path
from types import SimpleNamespace

import camb
import numpy as np
from scipy.interpolate import CubicSpline

from cobaya_fisherbias.cosmology import transfer
from cobaya_fisherbias.cosmology.transfer import AXES, LIGHT_MASS, LN_GROWTH, LN_PHASES
from cobaya_fisherbias.cosmology.universes import EV_PER_OMEGA
from cobaya_fisherbias.parallel import parallel_map

SHAPES = 48  # more would take longer at every evaluation, and add only CAMB's own noise
RADIATION = 4.2e-5  # Ω h²
SPECIES = (1, 2, 3)


def ratio_from_camb(point):
    """δ/(ζ D) over its smooth form, shape (LN_GROWTH, LN_PHASES), in a universe without dark energy, where D = a."""
    ombh2, omch2, mnu, species = point
    universe = SimpleNamespace(ombh2=ombh2, omch2=omch2, ommh2=ombh2 + omch2 + mnu / EV_PER_OMEGA)
    k, a = np.exp(LN_PHASES) / transfer.drag_horizon(ombh2, omch2), np.exp(LN_GROWTH.x)
    settings = camb.set_params(
        H0=100 * np.sqrt(universe.ommh2 + RADIATION),
        ombh2=ombh2,
        omch2=omch2,
        mnu=mnu,
        num_massive_neutrinos=species,
        WantCls=False,
        Want_CMB=False,
    )
    # CAMB's own spacing misses the last oscillations where baryons are many, and that would spread through the series.
    settings.set_matter_power(redshifts=1 / a - 1, kmax=k[-1], k_per_logint=45, nonlinear=False, silent=True)
    data = camb.get_transfer_functions(settings).get_matter_transfer_data()
    response = data.transfer_data[camb.model.Transfer_tot - 1].T * data.q**2 / a[:, None]
    ratio = response / transfer.smooth_response(data.q, universe)
    return CubicSpline(np.log(data.q), ratio, axis=1)(np.log(np.clip(k, data.q[0], None)))


def runs():
    """The ratio on the nodes of the first three axes, and for each of `SPECIES`."""
    densities = np.exp(AXES[0].x), np.exp(AXES[1].x), LIGHT_MASS * np.expm1(AXES[2].x)
    # Without mass the species are alike.
    points = [(b, c, m, n if m else 1) for b, c, m, n in itertools.product(*densities, SPECIES)]
    distinct = list(dict.fromkeys(points))
    found = dict(zip(distinct, parallel_map(ratio_from_camb, distinct, "CAMB"), strict=True))
    return np.array([found[point] for point in points]).reshape(*(axis.size for axis in AXES), LN_GROWTH.size, -1)


def compress(ratios):
    """The arrays of the file: the series' terms, in the leading shapes."""
    polynomials = [axis.polynomials(axis.x) for axis in AXES[:3]]
    polynomials += [AXES[3].polynomials(np.log(SPECIES)), LN_GROWTH.polynomials(LN_GROWTH.x)]
    *of_axes, of_growth = map(np.linalg.inv, polynomials)
    at_nodes = (of_growth @ ratios).reshape(*ratios.shape[:4], -1)
    # The shapes are to serve universes like ours first, and not those that are made of baryons.
    cold_share = 1 / (1 + np.exp(AXES[0].x[:, None] - AXES[1].x))
    weighted = at_nodes * cold_share[:, :, None, None, None]
    shapes = np.linalg.svd(weighted.reshape(-1, at_nodes.shape[-1]), full_matrices=False)[2][:SHAPES]
    weights = np.einsum("Aa,Bb,Cc,Dd,abcds->ABCDs", *of_axes, at_nodes @ shapes.T, optimize=True)
    return {"weights": weights.reshape(-1, SHAPES).astype(np.float32), "shapes": shapes.astype(np.float32)}


if __name__ == "__main__":
    path = Path(transfer.__file__).with_name("transfer.npz")
    np.savez_compressed(path, camb_version=camb.__version__, **compress(runs()))
    print(f"Wrote {path.name}, {path.stat().st_size / 1e6:.1f} MB, with CAMB {camb.__version__}.")
