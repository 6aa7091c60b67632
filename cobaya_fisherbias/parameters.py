"""What is known of a parameter: one record each. Effects declare their own, and the standard ones stand here."""

import math
import re
from dataclasses import KW_ONLY, dataclass
from fnmatch import fnmatchcase
from typing import NamedTuple

from .errors import FisherBiasError, listed, number

# Without a stated range, `explain` searches this many σ of the prior. Nothing further out could be plausible.
_REACH_IN_SIGMA = 10
# Without a prior either, the scale is only guessed, as a share of the value. So the search reaches much further.
_GUESSED_SHARE, _REACH_IN_GUESSES = 0.1, 100


@dataclass(frozen=True)
class Parameter:
    """A parameter of an `Effect`.

    Args:
        name: Its name under `params`. If `per_bin`, the stem of NAME_1, NAME_2, ...
        neutral: The value that it has where the input leaves it out.
        sigma: The width of the prior with which `explain` and `forecast(systematic=...)` use it. The likelihood does
            not apply this prior: a sampled parameter has its own under `params`.
        mean: That prior's centre. By default it is the value that the analysis assumes.
        source: Where the prior comes from, as `explain` reports it.
        range: The lowest and the highest value that `explain` searches. By default ±10 `sigma`.
        reach: In place of `range`, the largest changes down and up from the assumed value.
        typical: The size of a usual change, which sets steps and first guesses. By default `sigma`.
        family: The group under which results list it.
        label: LaTeX for figures, without dollar signs.
        per_bin: Whether each tomographic bin of the effect's tracer has its own.
        entry: The candidate of `explain` that varies it. By default the effect's name.
        amplitude: The name of another parameter, at whose value of zero this one does nothing.
        one_loop: Whether it needs perturbation theory. Such a parameter can give a fit several minima.

    Example:
        >>> Parameter("f_out", neutral=0.0, sigma=0.05, range=(0.0, 0.5), per_bin=True).names(2)
        ['f_out_1', 'f_out_2']
    """

    name: str
    neutral: float = 0.0
    _: KW_ONLY
    sigma: float | None = None
    mean: float | None = None
    source: str = "given by the user"
    range: tuple[float, float] | None = None
    reach: tuple[float, float] | None = None
    typical: float | None = None
    family: str = "other"
    label: str = ""
    per_bin: bool = False
    entry: str | None = None
    amplitude: str | None = None
    one_loop: bool = False

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and self.name.isidentifier()):
            raise FisherBiasError(f"Parameter: got the name {self.name!r}, expected letters, digits and underscores.")
        where = f"Parameter {self.name}"
        number(self.neutral, f"{where}: neutral")
        for key, size in (("sigma", self.sigma), ("typical", self.typical)):
            if size is not None:
                number(size, f"{where}: {key}", above=0)
        if self.mean is not None:
            number(self.mean, f"{where}: mean")
        if self.range is not None and self.reach is not None:
            raise FisherBiasError(f"{where}: got both `range` and `reach`. Keep one.")
        for key, ends, inside in (("range", self.range, self.neutral), ("reach", self.reach, 0.0)):
            if ends is not None:
                _require_around(ends, inside, f"{where}: {key}")

    def names(self, bins: int) -> list[str]:
        """Its names in a survey whose tracer has this many `bins`."""
        return [f"{self.name}_{index}" for index in range(1, bins + 1)] if self.per_bin else [self.name]

    def answers_to(self, name: str) -> bool:
        """Whether `name` is this parameter's, or that of one of its bins."""
        return bool(re.fullmatch(rf"{self.name}_\d+", name)) if self.per_bin else name == self.name

    def label_of(self, name: str) -> str:
        """The LaTeX label under one of its `names`; empty if it has none."""
        return f"{{{self.label}}}_{{{name.rpartition('_')[2]}}}" if self.per_bin and self.label else self.label

    def size(self, assumed: float) -> float:
        """The size of a usual change from the value `assumed`."""
        return self.typical or self.sigma or _GUESSED_SHARE * (abs(assumed) or 1)

    def changes(self, assumed: float) -> tuple[float, float]:
        """The largest changes down and up from the value `assumed` that are searched."""
        if self.range is not None:
            return min(self.range[0] - assumed, 0), max(self.range[1] - assumed, 0)
        if self.reach is not None:
            return self.reach
        if self.sigma is None:
            return -_REACH_IN_GUESSES * self.size(assumed), _REACH_IN_GUESSES * self.size(assumed)
        to_mean = 0.0 if self.mean is None else self.mean - assumed
        return min(to_mean, 0) - _REACH_IN_SIGMA * self.sigma, max(to_mean, 0) + _REACH_IN_SIGMA * self.sigma


def _require_around(ends: object, inside: float, where: str) -> None:
    values = [number(end, where) for end in listed(ends)]
    if len(values) != 2 or values[0] >= values[1] or not values[0] <= inside <= values[1]:
        raise FisherBiasError(f"{where}: got {ends!r}, expected a lower and a higher number around {inside:g}.")


class Limits(NamedTuple):
    """The values from `low` to `high`, and a `hint` for whoever gives another."""

    low: float
    high: float
    hint: str = ""


@dataclass(frozen=True, kw_only=True)
class Standard(Parameter):
    """A parameter of the cosmology, of CAMB, or of one of Cobaya's likelihoods. CAMB itself supplies neutral values.

    `spellings` are its other names in chains, in lower case and without underscores.
    `camb` limits the input of CAMB, and its hint is a usual value. It is far wider than the priors in use, so that it
    cuts no posterior, yet narrow enough to catch a wrong unit or factor.
    `chain` limits the mean of a posterior. It holds the widest priors in use, and excludes factors of 100 and 1e9. Its
    hint is the usual cause, in which {} is the name given.
    The surrogate works in its logarithm if it is `logged`. `bends_over` is the change in it, or in that logarithm, over
    which ln P bends appreciably.
    `role` says whether it sets the `shape` of the power spectrum, is an `extension` of flat ΛCDM, or acts on the `cmb`
    alone. Below `linear_above`, errors take no slope in it. If it `is_positive`, so must all a chain's samples be:
    S8 is a product of those, and a row that flags a failure by 0 or −1 would spoil it.
    """

    spellings: str = ""
    camb: Limits | None = None
    chain: Limits | None = None
    logged: bool = False
    bends_over: float | None = None
    role: str = ""
    linear_above: float = -math.inf
    is_positive: bool = False


_THETA = Limits(0.001, 0.1, "about 0.0104, without the factor 100")
_BOOST = Limits(0.1, 20, "1 to 3")
# fmt: off
_TABLE = (
    Standard("omegam", label=r"\Omega_\mathrm{m}", spellings="om omm omegam0", chain=Limits(0, 2), logged=True,
             is_positive=True),
    Standard("omegab", label=r"\Omega_\mathrm{b}", spellings="omb", chain=Limits(0, 1), role="shape"),
    Standard("ombh2", label=r"\Omega_\mathrm{b} h^2", spellings="omegabh2", logged=True, bends_over=1.5, role="shape",
             camb=Limits(0, 0.2, "about 0.0223, without the factor 100"),
             chain=Limits(0, 0.2, "If it is 100 Ωb h², divide {} by 100, or put MontePython's log.param beside the "
                                  "chain.")),
    Standard("omch2", label=r"\Omega_\mathrm{c} h^2", spellings="omegach2", logged=True, bends_over=1.2,
             camb=Limits(0, 3, "about 0.12"), chain=Limits(0, 1)),
    Standard("ommh2", spellings="omegamh2", chain=Limits(0, 1.2)),
    Standard("sigma8", label=r"\sigma_8", spellings="sigma8input", logged=True, bends_over=2.0,
             camb=Limits(0.01, 5, "about 0.81"), chain=Limits(0, 4), is_positive=True),
    Standard("S8", label="S_8", spellings="s8input", chain=Limits(0, 4), is_positive=True),
    Standard("s8omegamp5", chain=Limits(0, 3)),
    Standard("H0", label="H_0", spellings="hubble", logged=True, bends_over=1.5, role="shape",
             camb=Limits(5, 500, "about 70, in km/s/Mpc"),
             chain=Limits(10, 200, "If it is H0/100, use --rename {}=h.")),
    Standard("h", role="shape", chain=Limits(0.1, 2, "If it is in km/s/Mpc, use --rename {}=H0.")),
    Standard("cosmomc_theta", camb=_THETA, logged=True, bends_over=0.2, role="shape"),
    Standard("thetastar", camb=_THETA, logged=True, bends_over=0.2, role="shape"),
    Standard("theta_MC_100", role="shape"),
    Standard("ns", label=r"n_\mathrm{s}", bends_over=1.0, role="shape",
             camb=Limits(0, 2, "about 0.965"), chain=Limits(0.2, 2)),
    Standard("nrun", camb=Limits(-1, 1, "about 0"), role="extension"),
    Standard("nrunrun", camb=Limits(-1, 1, "about 0"), role="extension"),
    Standard("As", label=r"A_\mathrm{s}", logged=True, bends_over=4.0,
             camb=Limits(1e-12, 1e-6, "about 2.1e-9, the factor 1e-9 included"),
             chain=Limits(1e-11, 1e-7, "If it is 1e9 As, use --rename {0}=As_1e9; if ln(1e10 As), --rename {0}=logA.")),
    Standard("As_1e9", label=r"10^9 A_\mathrm{s}", chain=Limits(0.01, 100, "If it is As itself, use --rename {}=As.")),
    Standard("logA", label=r"\ln(10^{10} A_\mathrm{s})", spellings="log1e10as ln10^{10}as lnas1e10",
             chain=Limits(0.1, 7, "It must be ln(1e10 As). If it is As itself, use --rename {}=As.")),
    Standard("w", -1.0, label="w_0", spellings="w0 w0fld", typical=0.2, reach=(-1, 0.6), bends_over=1.5,
             role="extension", camb=Limits(-20, 1, "about −1"),
             chain=Limits(-10, 0.5, "If it is a weight, use --rename {}=weight.")),
    Standard("wa", label="w_a", spellings="wafld", typical=0.2, reach=(-1, 0.6), bends_over=4.0, role="extension",
             camb=Limits(-30, 30, "about 0"), chain=Limits(-20, 20)),
    # Some analyses continue the neutrino mass below zero. Neutrinos under 0.03 eV are still relativistic while
    # structure grows: the slope then falls to 40% within 0.01 eV, and would describe no part of any survey's posterior.
    Standard("mnu", label=r"\Sigma m_\nu", typical=0.1, range=(0, 2), bends_over=1.0, role="extension",
             camb=Limits(0, 20, "about 0.06, in eV"), linear_above=0.03,
             chain=Limits(-2, 10, "It must be in eV. Correct it, or use --rename {}=OTHER.")),
    Standard("nnu", camb=Limits(0, 20, "about 3.044"), role="extension"),
    Standard("omk", label=r"\Omega_k", spellings="omegak", typical=0.02, reach=(-0.15, 0.15), bends_over=0.5,
             role="extension", camb=Limits(-2, 2, "about 0"), chain=Limits(-1, 1)),
    Standard("tau", spellings="taureio", role="cmb", camb=Limits(0, 1, "about 0.055"), chain=Limits(0, 1)),
    *(Standard(name, role="cmb") for name in ("zrei", "r", "nt", "Alens")),
    Standard("TCMB", camb=Limits(1, 10, "about 2.7255, in K")),
    Standard("YHe", camb=Limits(0, 1, "about 0.245")),
    Standard("rdrag", logged=True),
    Standard("age", logged=True),
    Standard("HMCode_logT_AGN", 7.8, label=r"\log T_\mathrm{AGN}", family="baryons", entry="baryonic_feedback",
             mean=7.8, sigma=0.3, range=(7.0, 8.8), source="the BAHAMAS simulations span 7.6 to 8.0 (arXiv:2009.01858)",
             bends_over=1.5, camb=Limits(5, 11, "about 7.8, as log10 of the temperature in K")),
    Standard("log10T_heat_hmcode", 7.8, label=r"\log T_\mathrm{AGN}", family="baryons", typical=0.3, range=(7.0, 8.8)),
    # At these two neutral values HMcode-2016 fits simulations without baryons (Mead et al. 2016, arXiv:1602.02154).
    Standard("HMCode_A_baryon", 3.13, family="baryons", typical=0.5, range=(1.0, 5.0), bends_over=4.0,
             camb=Limits(0, 20, "about 3.13")),
    Standard("HMCode_eta_baryon", 0.603, family="baryons", typical=0.06, reach=(-0.54, 0.54),
             camb=Limits(-2, 3, "about 0.603")),
    Standard("kmax", camb=Limits(0, 1e4, "about 10, in 1/Mpc")),
    Standard("AccuracyBoost", camb=_BOOST),
    Standard("lAccuracyBoost", camb=_BOOST),
)
# fmt: on
STANDARD = {parameter.name: parameter for parameter in _TABLE}
# The parameters of Cobaya's DES likelihood, and those of ours that have the same meaning.
_DES_PATTERNS = {"DES_AIA": "A_IA", "DES_alphaIA": "eta_IA", "DES_Dz*": "dz_1", "DES_m[0-9]": "m_1"}


def standard(name: str) -> Standard:
    """The table's record of `name`, or one that knows nothing of it."""
    return STANDARD.get(name, _UNKNOWN)


def slope_notice(name: str, floor: float) -> str:
    """What a result says where a parameter lies below its `linear_above`."""
    return f"The slope in {name} is taken at {floor}: below that the model is far from linear."


def equivalent_name(name: str) -> str:
    """For a parameter of Cobaya's DES likelihood, one of ours of the same kind. Any other name stays."""
    return next((ours for pattern, ours in _DES_PATTERNS.items() if fnmatchcase(name, pattern)), name)


_UNKNOWN = Standard("unknown")
