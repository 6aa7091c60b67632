"""The values that the standard parameters can have. Outside them a unit, a factor or a name is wrong."""

from ..errors import FisherBiasError
from ..parameters import standard

# What a mean beyond its limits usually comes from, where the parameter has no hint of its own.
_USUAL_CAUSE = "Is a scale factor missing, or is it another quantity? Correct it, or use --rename {}=OTHER."
# Single samples of a wide chain lie beyond the range of its mean, but not by this many times that range.
_SAMPLE_MARGIN = 10


def is_physical(name: str, mean: float) -> bool:
    """Whether our parameter `name` can have this mean. Any other parameter can have any."""
    limits = standard(name).chain
    return limits is None or limits.low <= mean <= limits.high


def require_physical_mean(label: str, name: str, theirs: str, mean: float) -> None:
    """Refuses the result `label` if its parameter `theirs`, which we call `name`, has an impossible mean."""
    if (limits := standard(name).chain) and not is_physical(name, mean):
        low, high, cause = limits
        raise FisherBiasError(
            f"'{label}': {theirs} has the mean {mean:.4g}, outside the physical range of {name}, {low:g} to {high:g}. "
            + (cause or _USUAL_CAUSE).format(theirs)
        )


def require_physical_samples(label: str, name: str, theirs: str, least: float, most: float) -> None:
    """Refuses the chain `label` if its column `theirs`, which runs from `least` to `most`, has an impossible value."""
    if (limits := standard(name).chain) is None:
        return
    low, high, _ = limits
    margin = _SAMPLE_MARGIN * (high - low)
    if least <= (0 if standard(name).is_positive else low - margin) or most > high + margin:
        raise FisherBiasError(
            f"'{label}': {theirs} runs from {least:.4g} to {most:.4g}, beyond the physical range of {name}. "
            "If such values flag rows that failed, remove those rows."
        )
