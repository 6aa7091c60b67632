"""`Tracer`: one kind of measurement of the sky in tomographic bins, with its kernel and its noise."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ..arrays import Array
from ..survey.description import Noise, Survey
from ..survey.redshifts import RedshiftBin
from .effect import RadialBins


def shear_factor(ell: Array) -> Array:
    """√((ℓ − 1) ℓ (ℓ + 1)(ℓ + 2))/(ℓ + ½)², Limber's prefactor for a spin-2 field."""
    return np.sqrt((ell - 1) * ell * (ell + 1) * (ell + 2)) / (ell + 0.5) ** 2


def convergence_factor(ell: Array) -> Array:
    """ℓ(ℓ + 1)/(ℓ + ½)², Limber's prefactor for the convergence."""
    return ell * (ell + 1) / (ell + 0.5) ** 2


@dataclass(frozen=True, eq=False)
class Tracer(ABC):
    """A sample's redshift `bins`.

    `kind` is its name in layouts and effects, and `noise_keys` are the keys of `survey` that its noise needs.
    `fields` are those that it can have a kernel for.
    """

    bins: tuple[RedshiftBin, ...]
    kind: ClassVar[str]
    fields: ClassVar[tuple[str, ...]]
    noise_keys: ClassVar[tuple[str, ...]]
    # The relative error allowed in ∫n² dz on the redshift nodes, and the error at which the bin is refused.
    tolerance: ClassVar[tuple[float, float]]

    @abstractmethod
    def kernel(self, bins: RadialBins) -> Array:
        """Its response to matter before any effect, in 1/Mpc, shape (rows, nodes)."""

    @abstractmethod
    def prefactor(self, ell: Array) -> Array:
        """The factor on each spectrum that it takes part in, in Limber's approximation."""

    @abstractmethod
    def noise(self, survey: Survey) -> Array:
        """Each bin's noise power in sr."""


class Shear(Tracer):
    """The shapes of source galaxies: the kernel is that of lensing, and the noise σe²/n."""

    kind = "source"
    fields = ("matter", "ta", "tt")
    noise_keys = ("n_source", "sigma_e")
    tolerance = (2e-3, np.inf)  # the integral enters only the alignments

    def kernel(self, bins: RadialBins) -> Array:
        return bins.convergence()

    def prefactor(self, ell: Array) -> Array:
        return shear_factor(ell)

    def noise(self, survey: Survey) -> Array:
        return survey.sigma_e(self.bins) ** 2 / survey.density(self.kind, self.bins)


class Counts(Tracer):
    """The positions of lens galaxies: the kernel is dn/dχ, and the noise 1/n."""

    kind = "lens"
    fields = ("matter", "mag", "b2", "bs", "b3nl")
    noise_keys = ("n_lens",)
    tolerance = (2e-4, 1e-2)  # the integral is the amplitude of clustering

    def kernel(self, bins: RadialBins) -> Array:
        return bins.density

    def prefactor(self, ell: Array) -> Array:
        return np.ones(len(ell))

    def noise(self, survey: Survey) -> Array:
        return 1 / survey.density(self.kind, self.bins)


# Bins are numbered through the tracers in this order.
TRACERS = (Shear, Counts)


def noise_of(tracers: Sequence[Tracer], survey: Survey) -> Noise:
    """The noise of all bins of these tracers."""
    survey.require(["area_deg2", *(key for tracer in tracers for key in tracer.noise_keys)])
    return Noise(survey.f_sky(), np.concatenate([tracer.noise(survey) for tracer in tracers]))
