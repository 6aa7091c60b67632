"""The values that the standard parameters can have. Outside them a unit, a factor or a name is wrong."""

from typing import NamedTuple

from ..errors import FisherBiasError


class Range(NamedTuple):
    """Bounds on a posterior's mean, and the usual `cause` of a mean beyond them, in which {} is the given name."""

    low: float
    high: float
    cause: str = "Is a scale factor missing, or is it another quantity? Correct it, or use --rename {}=OTHER."


# These hold the means of the widest priors in use, and exclude the usual slips: factors of 100 and of 1e9.
RANGES = {
    "omegam": Range(0, 2),
    "omegab": Range(0, 1),
    "ombh2": Range(0, 0.2, "If it is 100 Ωb h², divide {} by 100, or put MontePython's log.param beside the chain."),
    "omch2": Range(0, 1),
    "ommh2": Range(0, 1.2),
    "sigma8": Range(0, 4),
    "S8": Range(0, 4),
    "s8omegamp5": Range(0, 3),
    "H0": Range(10, 200, "If it is H0/100, use --rename {}=h."),
    "h": Range(0.1, 2, "If it is in km/s/Mpc, use --rename {}=H0."),
    "ns": Range(0.2, 2),
    "As": Range(1e-11, 1e-7, "If it is 1e9 As, use --rename {0}=As_1e9; if ln(1e10 As), --rename {0}=logA."),
    "As_1e9": Range(0.01, 100, "If it is As itself, use --rename {}=As."),
    "logA": Range(0.1, 7, "It must be ln(1e10 As). If it is As itself, use --rename {}=As."),
    "w": Range(-10, 0.5, "If it is a weight, use --rename {}=weight."),
    "wa": Range(-20, 20),
    # Some analyses continue the neutrino mass below zero.
    "mnu": Range(-2, 10, "It must be in eV. Correct it, or use --rename {}=OTHER."),
    "omk": Range(-1, 1),
    "tau": Range(0, 1),
}
# Single samples of a wide chain lie beyond the range of its mean, but not by this many times that range.
_SAMPLE_MARGIN = 10
# S8 is a product of these, so a row that flags a failure by 0 or −1 in one of them would spoil the comparison.
_ALWAYS_POSITIVE = ("omegam", "sigma8", "S8")


def is_physical(name: str, mean: float) -> bool:
    """Whether our parameter `name` can have this mean. Any other parameter can have any."""
    return name not in RANGES or RANGES[name].low <= mean <= RANGES[name].high


def require_physical_mean(label: str, name: str, theirs: str, mean: float) -> None:
    """Refuses the result `label` if its parameter `theirs`, which we call `name`, has an impossible mean."""
    if not is_physical(name, mean):
        low, high, cause = RANGES[name]
        raise FisherBiasError(
            f"'{label}': {theirs} has the mean {mean:.4g}, outside the physical range of {name}, {low:g} to {high:g}. "
            + cause.format(theirs)
        )


def require_physical_samples(label: str, name: str, theirs: str, least: float, most: float) -> None:
    """Refuses the chain `label` if its column `theirs`, which runs from `least` to `most`, has an impossible value."""
    if name not in RANGES:
        return
    low, high, _ = RANGES[name]
    margin = _SAMPLE_MARGIN * (high - low)
    if least <= (0 if name in _ALWAYS_POSITIVE else low - margin) or most > high + margin:
        raise FisherBiasError(
            f"'{label}': {theirs} runs from {least:.4g} to {most:.4g}, beyond the physical range of {name}. "
            "If such values flag rows that failed, remove those rows."
        )
