"""A candidate explanation, and what is known of the parameters that it may move."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..errors import FisherBiasError, listed, number
from ..lensing.baryons import LOG_T_NODES

# By name: the family, a typical size, and the range that is searched, about the assumed value unless absolute.
_KNOWN: list[tuple[str, str, float, tuple[float, float], bool]] = [
    (r"A2?_IA|bias_ta|DES_AIA", "intrinsic_alignment", 1.0, (-8, 8), False),
    (r"eta2?_IA|DES_alphaIA", "intrinsic_alignment", 2.0, (-10, 10), False),
    (r"HMCode_logT_AGN", "baryons", 0.3, (LOG_T_NODES[0], LOG_T_NODES[-1]), True),
    (r"HMCode_A_baryon", "baryons", 0.5, (1.0, 5.0), True),
    (r"baryon_(amplitude|fbar)", "baryons", 0.4, (-2, 4), False),
    (r"baryon_\w+|HMCode_eta_baryon", "baryons", 0.0, (0, 0), False),
    (r"dz(_lens)?_\d+|DES_Dz\w+", "photo_z", 0.02, (-0.2, 0.2), False),
    (r"stretch(_lens)?_\d+", "photo_z", 0.1, (-0.6, 0.6), False),
    (r"m_\d+|DES_m\d", "shear_calibration", 0.02, (-0.5, 0.5), False),
    (r"mag_\d+", "magnification", 1.5, (-10, 10), False),
    (r"(b|b2|bs|b3nl)_\d+", "galaxy_bias", 0.5, (-5, 5), False),
    (r"mnu", "other", 0.1, (0, 2), True),
    (r"w|wa", "other", 0.2, (-1, 0.6), False),
    (r"omk", "other", 0.02, (-0.15, 0.15), False),
]


@dataclass(frozen=True, eq=False)
class Term:
    """One amplitude: a common change of `parameters`, or the strength of a `vector` or a `function`.

    Its prior is `mean` ± `sigma`; without a `mean` it is centred on the assumed value. An offset to a fitted
    parameter is centred on zero, unless `mean_is_offset`.

    `adds_feedback` names the likelihoods to which the term adds HMcode's feedback. No value of such a term is the
    assumed one. `replaces` holds the values that switch off the feedback that those likelihoods had.
    """

    name: str
    parameters: tuple[str, ...] = ()
    sigma: float | None = None
    mean: float | None = None
    vector: Any = None
    function: Callable[..., Any] | None = None
    start: float = 0.0
    adds_feedback: tuple[str, ...] = ()
    replaces: Mapping[str, float] = field(default_factory=dict)
    mean_is_offset: bool = False

    def without_prior(self) -> "Term":
        return replace(self, sigma=None, mean=None)


class Systematic:
    """A candidate explanation. Give exactly one of:

    - `parameters`: names of the model's parameters, each free, or all moving together if `coherent`;
    - `vector`: a contaminated data vector (file or array); amplitude 1 is that vector, and 0 the fiducial model;
    - `function(theory, points, amplitude)`, which returns the contaminated vector, and `theory` at amplitude 0.
      `points` holds the arrays `statistic`, `bin1`, `bin2` and `scale`.

    The prior is `mean` ± `sigma`, about the assumed value if there is no `mean`. `a + b` combines two candidates.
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
        self.family = family or "+".join(dict.fromkeys(describe(p, 0.0)[0] for p in names)) or "other"

    def __add__(self, other: "Systematic") -> "Systematic":
        family = "+".join(dict.fromkeys([*self.family.split("+"), *other.family.split("+")]))
        source = "; ".join(dict.fromkeys([self.source, other.source]))
        return Systematic(f"{self.name}+{other.name}", terms=self.terms + other.terms, family=family, source=source)

    def with_priors(self, priors: Mapping[str, tuple[float, float]]) -> "Systematic":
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


def describe(name: str, assumed: float) -> tuple[str, float, tuple[float, float]]:
    """A parameter's family, the size of a typical change, and the range of changes that is searched.

    `name` carries no survey's prefix, and `assumed` is the value that the analysis gives it.
    """
    size = 0.1 * abs(assumed) or 0.1
    for pattern, family, typical, (low, high), absolute in _KNOWN:
        if re.fullmatch(pattern, name):
            if not typical:
                return family, size, (-9 * size, 9 * size)
            return family, typical, (min(low - assumed, 0), max(high - assumed, 0)) if absolute else (low, high)
    return "other", size, (-100 * size, 100 * size)
