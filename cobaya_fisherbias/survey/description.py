"""The `survey:` block: presets, scale bins, analytic redshift bins and noise."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import FisherBiasError, choice, count, listed, number, options
from ..limits import LIMITS, check_limit
from .layout import MOST_ELL, MOST_THETA, Scales
from .redshifts import Z_LIMIT, RedshiftBin, smail_bins
from .statistics import ARCMIN

FULL_SKY_DEG2 = 129600 / np.pi

PRESETS: dict[str, dict[str, Any]] = {
    # LSST DESC Science Requirements Document (arXiv:1809.01669).
    "lsst_y1": {
        "area_deg2": 12300,
        "n_source": 10,
        "n_lens": 18,
        "sigma_e": 0.26,
        "source": {"z0": 0.13, "alpha": 0.78, "bins": 5, "sigma_z": 0.05},
        "lens": {"z0": 0.26, "alpha": 0.94, "edges": [0.2, 0.4, 0.6, 0.8, 1.0, 1.2], "sigma_z": 0.03},
        "ell": {"min": 20, "max": 3000, "bins": 15},
    },
    "lsst_y10": {
        "area_deg2": 14300,
        "n_source": 27,
        "n_lens": 48,
        "sigma_e": 0.26,
        "source": {"z0": 0.11, "alpha": 0.68, "bins": 5, "sigma_z": 0.05},
        "lens": {"z0": 0.28, "alpha": 0.90, "edges": [i / 10 for i in range(2, 13)], "sigma_z": 0.03},
        "ell": {"min": 20, "max": 3000, "bins": 15},
    },
    # Area and density of the Roman paper; z0, alpha and beta are fitted to the bin means of its Table 2.
    "roman": {
        "area_deg2": 2415,
        "n_source": 41.3,
        "n_lens": 41.3,
        "sigma_e": 0.26,
        "source": {"z0": 0.1924, "alpha": 0.7435, "beta": 1.904, "bins": 8, "sigma_z": 0.05},
        "ell": {"min": 30, "max": 4000, "bins": 15},
    },
}
PRESETS["roman"]["lens"] = PRESETS["roman"]["source"]
_KEYS = ("preset", "area_deg2", "n_source", "n_lens", "sigma_e", "source", "lens", "ell", "theta")


@dataclass(frozen=True, eq=False)
class Noise:
    """The observed share of the sky, and each tracer's noise power in sr: σe²/n for sources, then 1/n."""

    f_sky: float
    power: Array


class Survey:
    """A checked survey description. Keys given beside a preset replace the preset's."""

    def __init__(self, given: Any):
        self._given = options(given, _KEYS, "survey")
        if "ell" in self._given and "theta" in self._given:
            raise FisherBiasError("survey: got both `ell` and `theta`. Keep the one of the space you want.")
        named = "preset" in self._given
        self._preset = PRESETS[choice(self._given["preset"], PRESETS, "survey: preset")] if named else {}
        self._values = self._preset | self._given

    def gives(self, *keys: str) -> list[str]:
        """Those of `keys` that the input itself gives, and not its preset."""
        return [key for key in keys if key in self._given]

    def _block(self, key: str, known: tuple[str, ...]) -> dict[str, Any]:
        given = options(self._given.get(key), known, f"survey: {key}")
        if "edges" in given and (clashing := [name for name in ("bins", "min", "max") if name in given]):
            raise FisherBiasError(
                f"survey: {key}: got `edges` beside `{clashing[0]}`, and the edges alone fix the bins. Keep one."
            )
        preset = dict(self._preset.get(key, {}))
        if "bins" in given:
            preset.pop("edges", None)
        return preset | given

    def scales(self, *, preset: bool = True) -> Scales | None:
        """The scale bins, logarithmic unless `edges` are listed; None if there are none."""
        key = "theta" if "theta" in self._values else "ell"
        if key not in (self._values if preset else self._given):
            return None
        where, real = f"survey: {key}", key == "theta"
        known = ("min", "max", "bins", "edges", "centres")
        block = self._block(key, known)
        most = MOST_THETA if real else MOST_ELL
        if "edges" in block:
            edges = _rising(block["edges"], f"{where}: edges", 0, most, "scale bins")
        else:
            options(block, known, where, required=("min", "max", "bins"))
            low = number(block["min"], f"{where}: min", above=0)
            high = number(block["max"], f"{where}: max", above=low, most=most)
            edges = np.geomspace(low, high, count(block["bins"], f"{where}: bins", most=LIMITS["scale bins"]) + 1)
        if choice(block.get("centres", "geometric"), ("geometric", "arithmetic"), where) == "arithmetic":
            return Scales(real, edges, (edges[1:] + edges[:-1]) / 2)
        return Scales.from_edges(edges, real=real)

    def bins(self, kind: str) -> tuple[RedshiftBin, ...]:
        """The analytic bins of the `source` or `lens` sample; none if it is not described."""
        if kind not in self._values:
            return ()
        where = f"survey: {kind}"
        known = ("z0", "alpha", "beta", "bins", "edges", "sigma_z", "z_min", "z_max")
        block = options(self._block(kind, known), known, where, required=("z0", "alpha", "sigma_z"))
        z_min = number(block.get("z_min", 0), f"{where}: z_min", above=-1e-9)
        return smail_bins(
            number(block["z0"], f"{where}: z0", above=0),
            number(block["alpha"], f"{where}: alpha", above=0),
            _rising(block["edges"], f"{where}: edges", -1e-9, Z_LIMIT, "tomographic bins")
            if "edges" in block
            else count(block.get("bins"), f"{where}: bins", most=LIMITS["tomographic bins"]),
            beta=number(block.get("beta", 2), f"{where}: beta", above=0),
            sigma_z=number(block["sigma_z"], f"{where}: sigma_z", above=0),
            z_min=z_min,
            z_max=number(block.get("z_max", 4), f"{where}: z_max", above=z_min, most=Z_LIMIT),
        )

    def require(self, keys: Sequence[str]) -> None:
        """Refuse a description that lacks one of the `keys` that a computed covariance needs."""
        if missing := [key for key in keys if key not in self._values]:
            raise FisherBiasError(
                f"survey: a computed covariance needs {', '.join(missing)}. Add, for example, "
                "`survey: {area_deg2: 2415, n_source: 41.3, n_lens: 41.3, sigma_e: 0.26}` (densities per arcmin²)."
            )

    def f_sky(self) -> float:
        """The observed share of the sky."""
        area = number(self._values["area_deg2"], "survey: area_deg2", above=0, most=np.ceil(FULL_SKY_DEG2))
        return min(area / FULL_SKY_DEG2, 1.0)

    def density(self, kind: str, bins: tuple[RedshiftBin, ...]) -> Array:
        """Galaxies per sr in each bin. One density for a whole sample is shared out by the integrals of n(z)."""
        return self._per_bin(f"n_{kind}", _shares(bins)) / ARCMIN**2

    def sigma_e(self, bins: tuple[RedshiftBin, ...]) -> Array:
        """The scatter of one ellipticity component in each bin."""
        return self._per_bin("sigma_e", np.ones(len(bins)))

    def _per_bin(self, key: str, shares: Array) -> Array:
        given = self._values[key]
        values = np.array([number(value, f"survey: {key}", above=0) for value in listed(given)])
        if not isinstance(given, list | tuple):
            return number(given, f"survey: {key}") * shares
        if len(values) != len(shares):
            raise FisherBiasError(f"survey: {key} lists {len(values)} values, but there are {len(shares)} bins.")
        return values


def _shares(bins: tuple[RedshiftBin, ...]) -> Array:
    norms = np.array([each.norm for each in bins])
    return norms / norms.sum()


def _rising(values: Any, where: str, above: float, most: float, limit: str) -> Array:
    check_limit(limit, len(listed(values)) - 1, where)
    edges = np.array([number(value, where, above=above, most=most) for value in listed(values)])
    if len(edges) < 2 or np.any(np.diff(edges) <= 0):
        raise FisherBiasError(f"{where}: got {values!r}, expected two or more rising numbers.")
    return edges
