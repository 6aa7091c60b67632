"""The option `statistics`, which picks from a file that holds several."""

from collections.abc import Collection, Sequence
from typing import Any

from ..errors import FisherBiasError, listed, suggest
from .statistics import STATISTICS

# Statistics that published files hold, and for which there is no model.
UNMODELLED = {
    "cosebis": "COSEBIs",
    "bandpowers": "band powers",
    "cmb_lensing": "CMB lensing",
    "shear_cmb": "shear with CMB lensing",
    "clustering_cmb": "galaxy positions with CMB lensing",
}


def wanted_statistics(given: Any) -> tuple[str, ...]:
    """The names that the option lists; empty if it is not set, which means all that can be modelled."""
    names = listed(given)
    if given is not None and not (names and all(isinstance(name, str) for name in names)):
        raise FisherBiasError(f"statistics: got {given!r}, expected names such as [xi_plus, xi_minus].")
    for name in names:
        if name in UNMODELLED:
            raise FisherBiasError(
                f"statistics: '{name}' ({UNMODELLED[name]}) is not modelled. "
                "Use correlation functions or angular power spectra."
            )
    return tuple(names)


def require_held(wanted: Sequence[str], held: Collection[str], where: str) -> None:
    """Refuse a wanted name that is not among those that the data hold."""
    for name in wanted:
        if name not in held:
            raise FisherBiasError(f"statistics: {where} holds no '{name}'. {suggest(name, dict.fromkeys(held))}")


def require_one_space(statistics: Collection[str], where: str) -> None:
    """Refuse correlation functions beside spectra."""
    names = list(dict.fromkeys(statistics))
    real = [name for name in names if name in STATISTICS and STATISTICS[name].real]
    if 0 < len(real) < len(names):
        raise FisherBiasError(
            f"{where}: it mixes real-space and harmonic statistics ({', '.join(names)}). "
            f"Pick those of one space, as with `statistics: [{', '.join(real)}]`."
        )


def set_aside_notice(descriptions: Sequence[str], n_modelled: int, where: str) -> tuple[str, ...]:
    """The notice on what a file holds that has no model. If that is all it holds, the file is refused."""
    listing = "; ".join(descriptions)
    if descriptions and not n_modelled:
        raise FisherBiasError(
            f"{where}: all that it holds is not modelled, and was set aside: {listing}. "
            "Use a file of correlation functions or angular power spectra of galaxies."
        )
    return (f"{where}: not modelled, and set aside: {listing}.",) if descriptions else ()
