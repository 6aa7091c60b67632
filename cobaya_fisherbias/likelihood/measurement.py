"""The data vector and covariance of `TwoPoint`: read from a file, or computed once at the true point."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Array
from ..cosmology.tables import Cosmology
from ..errors import FisherBiasError, choice, count, options
from ..lensing.effect import Effect
from ..lensing.effects.baryons import BARYON_EFFECTS
from ..lensing.gaussian import gaussian_covariance
from ..lensing.marginalise import marginalising_covariance, point_mass_templates, principal_components
from ..lensing.model import TwoPointModel
from ..limits import check_limit, check_memory, within_memory
from ..survey.covariance import Covariance, Whitener, total
from .setup import Baryons, Setup


@dataclass(frozen=True, eq=False)
class Point:
    """All that a survey's vector depends on: its `model` and effects, a `cosmology`, and `values` by plain name."""

    model: TwoPointModel
    cosmology: Cosmology
    values: Mapping[str, float]

    def vector(self) -> Array:
        """The model's points."""
        return self.model.vector(self.cosmology, self.values)

    def all_spectra(self) -> Array:
        """The spectra of every two bins, shape (bins, bins, ℓ)."""
        return self.model.all_spectra(self.cosmology, self.values)


@dataclass(frozen=True, eq=False)
class Measurement:
    """`parts` add up to the measured covariance. `whiten` also holds what is `marginalised`, and the `inflation`
    of a simulated covariance. With `simulations` set, the likelihood is Sellentin and Heavens's, not Gaussian.
    """

    data: Array
    parts: dict[str, Covariance]
    marginalised: list[Covariance]
    inflation: float
    whiten: Whitener
    simulations: int | None

    def covariance(self) -> Covariance:
        """The covariance that the fit uses."""
        return total([*self.parts.values(), *self.marginalised]).scaled(self.inflation)

    def log_likelihood(self, model: Array) -> Array:
        """−χ²/2, or −N/2 ln(1 + χ²/(N − 1)) for a covariance from N simulations, of vectors (..., points)."""
        residual = self.whiten(model - self.data)
        chi2 = np.vecdot(residual, residual)
        if self.simulations is None:
            return -chi2 / 2
        return -self.simulations / 2 * np.log1p(chi2 * self.inflation / (self.simulations - 1))


def measure(setup: Setup, given: Mapping[str, Any], baryons: Baryons, true_point: Callable[[], Point]) -> Measurement:
    """`true_point` runs CAMB, and is called only if something must be computed."""
    size = len(setup.dataset.layout)
    where = f"{setup.dataset.origin}: the covariance of {size} points"
    _check_size(setup, bool(given["point_mass"]) + bool(baryons.components), where)
    with within_memory(where):
        return _measure(setup, given, baryons, true_point)


def _check_size(setup: Setup, n_marginalised: int, where: str) -> None:
    """Refuse a covariance that is too large, before it is computed."""
    size = len(setup.dataset.layout)
    if n_marginalised or setup.covariance_kind == "full":
        check_limit("data points with a dense covariance", size, where)
    n_dense_terms = n_marginalised + 2 * (setup.covariance_kind == "full")
    if setup.dataset.covariance:
        own = sum(block.size for part in setup.dataset.covariance.values() for _, block in part.blocks)
    elif setup.model.transform.fine_weights is None:
        own = int(np.sum(np.bincount(setup.model.transform.row) ** 2))
    else:
        own = size**2
    # Further terms need their sum beside them. The Cholesky factor takes half a matrix.
    check_memory(own + (n_dense_terms + 1.5) * size**2 if n_dense_terms else 1.5 * own, where)


def _measure(setup: Setup, given: Mapping[str, Any], baryons: Baryons, true_point: Callable[[], Point]) -> Measurement:
    dataset = setup.dataset
    inflation, simulations = simulation_factor(given["simulations"], len(dataset.layout))
    parts = dataset.covariance or _computed_covariance(setup, true_point())
    where = f"{dataset.origin}, with `covariance: {setup.covariance_kind}`"
    whiten = Whitener(total(parts.values()), where, dataset.layout.label)
    data = dataset.data
    if data is None:
        data = true_point().vector()
        if given["noise_seed"] is not None:
            generator = np.random.default_rng(count(given["noise_seed"], "noise_seed", least=0))
            data = data + whiten.colour(generator.standard_normal(len(data)))
    templates = []
    if given["point_mass"]:
        templates.append(point_mass_templates(true_point().model, true_point().cosmology, true_point().values))
    if baryons.components:
        templates.append(principal_components(_changes(true_point(), baryons.scenarios), whiten, baryons.components))
    marginalised = [marginalising_covariance(each, whiten) for each in templates]
    if marginalised:
        del whiten  # its factor is as large as the next
        whiten = Whitener(total([*parts.values(), *marginalised]), where, dataset.layout.label)
    return Measurement(data, parts, marginalised, inflation, whiten.scaled(inflation), simulations)


def _changes(point: Point, scenarios: Sequence[Effect]) -> Array:
    """What each scenario does to the vector without baryons, shape (scenarios, points)."""
    others = [each for each in point.model.added if not isinstance(each, BARYON_EFFECTS)]
    values = {**point.values, "baryon_amplitude": 1.0}
    plain, *changed = (
        point.model.with_effects([*added, *others]).vector(point.cosmology, values)
        for added in ([], *([table] for table in scenarios))
    )
    return np.array(changed) - plain


def _computed_covariance(setup: Setup, point: Point) -> dict[str, Covariance]:
    spectra = point.all_spectra()
    parts = {"gaussian": gaussian_covariance(setup.model.transform, spectra, setup.noise)}
    if setup.covariance_kind == "full":
        from ..lensing.halo_model import HaloCovariance  # pyccl is slow to import

        halos = HaloCovariance(point.model, point.cosmology, point.values, setup.noise.f_sky)
        parts |= {"super_sample": halos.super_sample(), "connected": halos.connected()}
    return parts


def simulation_factor(given: Any, size: int) -> tuple[float, int | None]:
    """The factor on a covariance from N simulations that gives the right Fisher matrix, and N if it is a t-likelihood.

    Hartlap et al. 2007 (arXiv:astro-ph/0608064); Sellentin & Heavens 2016 (arXiv:1511.05969).
    """
    if given in (None, {}):
        return 1.0, None
    block = options(given, ("number", "correction"), "simulations", required=("number",))
    n = count(block["number"], "simulations: number")
    if n <= size + 2:
        raise FisherBiasError(
            f"simulations: {n} cannot fix the covariance of {size} points. More than {size + 2} are needed."
        )
    kinds = ("sellentin_heavens", "hartlap")
    if choice(block.get("correction", kinds[0]), kinds, "simulations: correction") == "hartlap":
        return (n - 1) / (n - size - 2), None
    return (n - 1) * (n + 2) / (n * (n - size)), n
