"""A candidate explanation."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..errors import FisherBiasError, listed, number
from ..lensing.effects import known_parameter
from ..likelihood.terms import Term


class Systematic:
    """A candidate for `explain`, or something for `forecast` to marginalise over. `a + b` combines two.

    Give exactly one of `parameters`, `vector` and `function`. For a change of the physics, write an `Effect`.

    Args:
        name: What results call it.
        parameters: Names of the model's parameters, each free, or all moving together if `coherent`.
        vector: A contaminated data vector, as a file or an array (points,). Amplitude 1 is that vector, and 0 the
            fiducial model.
        function: `function(theory, points, amplitude)` returns the contaminated vector (points,), and `theory` at
            amplitude 0. `points` holds the arrays `statistic`, `bin1`, `bin2` and `scale`.
        sigma: The width of its Gaussian prior.
        mean: That prior's centre. By default the assumed value.
        family: The group under which results list it.
        source: Where the prior comes from.

    Example:
        >>> Systematic("common_shift", parameters=["dz_1", "dz_2"], coherent=True, sigma=0.01)
        Systematic('common_shift')
    """

    def __init__(
        self,
        name: str,
        *,
        parameters: str | Sequence[str] | None = None,
        coherent: bool = False,
        vector: Any = None,
        function: Callable[..., Any] | None = None,
        sigma: float | None = None,
        mean: float | None = None,
        family: str | None = None,
        source: str = "given by the user",
        terms: Sequence[Term] = (),
    ):
        names = tuple(listed(parameters))
        if sum([bool(names), vector is not None, function is not None, bool(terms)]) != 1:
            raise FisherBiasError(f"Systematic '{name}': give exactly one of parameters, vector and function.")
        sigma = None if sigma is None else number(sigma, f"Systematic '{name}': sigma", above=0)
        mean = None if mean is None else number(mean, f"Systematic '{name}': mean")
        if names:
            terms = [Term(name, names, sigma, mean)] if coherent else [Term(p, (p,), sigma, mean) for p in names]
        self.terms = tuple(terms) or (Term(name, (), sigma, mean, vector, function),)
        self.name, self.source = str(name), source
        self.family = family or "+".join(dict.fromkeys(known_parameter(p).family for p in names)) or "other"

    def __add__(self, other: Systematic) -> Systematic:
        family = "+".join(dict.fromkeys([*self.family.split("+"), *other.family.split("+")]))
        source = "; ".join(dict.fromkeys([self.source, other.source]))
        return Systematic(f"{self.name}+{other.name}", terms=self.terms + other.terms, family=family, source=source)

    def with_priors(self, priors: Mapping[str, tuple[float, float]]) -> Systematic:
        """The same, with the (mean, σ) given under a term's name or the candidate's."""
        given = [priors.get(term.name, priors.get(self.name)) for term in self.terms]
        terms = [
            t if g is None else replace(t, mean=g[0], sigma=g[1], mean_is_offset=True)
            for t, g in zip(self.terms, given, strict=True)
        ]
        source = "given by the user" if all(given) else self.source
        return Systematic(self.name, terms=terms, family=self.family, source=source)

    def __repr__(self) -> str:
        return f"Systematic({self.name!r})"
