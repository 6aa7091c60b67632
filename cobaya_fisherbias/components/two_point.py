"""The likelihood of cosmic shear, galaxy-galaxy lensing and clustering."""

from collections import deque
from functools import cache, cached_property
from typing import Any

import numpy as np
from cobaya.likelihood import Likelihood

from ..arrays import Array
from ..bridge import boltzmann
from ..bridge.checks import check_model
from ..bridge.measurement import Measurement, Point, measure
from ..bridge.physical import guard_camb
from ..bridge.setup import Baryons, Setup
from ..bridge.surveys import ParameterNames, SurveyLikelihood, read_prefix
from ..bridge.truth import Shared, hmcode_feedback, mock_truth, true_point
from ..errors import FisherBiasError
from ..lensing.baryons import CCLFeedback
from ..lensing.cosmology import Cosmology
from ..lensing.model import Suppression
from ..lensing.nuisance import ALIGNMENTS, needs_one_loop
from ..survey.covariance import total
from .errors import stops_run


class TwoPoint(Likelihood, SurveyLikelihood):
    """Two-point statistics of a mock or a data file. The options are in `TwoPoint.yaml`."""

    # Set only in inner models, which need the model vector and not the likelihood.
    shared: Shared | None
    baryons: Any
    truth: Any
    k_max: float | None
    input_params_prefix: str | None

    def set_instance_defaults(self) -> None:
        self.shared = self.input_params_prefix = None
        self._linear = False

    @stops_run
    def initialize(self) -> None:
        self.setup = self.shared.setup if self.shared else Setup(vars(self))
        self.baryon_models = Baryons.from_option(self.baryons)
        self.true_baryons = Baryons.from_option(self.truth.get("baryons") if isinstance(self.truth, dict) else None)
        self.prefix = read_prefix(self.input_params_prefix)
        own = {name: value for name, value in self.setup.model.nuisance.neutral.items() if name not in ALIGNMENTS}
        alignments = ALIGNMENTS if self.setup.model.nuisance.groups["m"] else {}
        self.names = ParameterNames(self.prefix, own, alignments | self.baryon_models.defaults)
        self.neutral = self.names.neutral
        self._cosmologies: deque[tuple[Any, Cosmology]] = deque(maxlen=4)
        self._state = self.shared or Shared(
            self.setup, cache(lambda: hmcode_feedback(self.provider.model, self.get_name()))
        )
        for notice in () if self.shared else self.setup.dataset.notices:
            self.log.warning("%s", notice)

    def shared_state(self) -> Shared:
        """What inner models take over from this one."""
        return self._state

    def parameter_for(self, plain_name: str) -> str:
        """The name that sets this survey's parameter in this input, such as `des_m_1` for `m_1`."""
        return self.names.parameter_for(plain_name, self.input_params)

    def get_can_support_params(self) -> list[str]:
        # A calibration that lacks its prefix is taken too, so that the error can name the prefix.
        return [*self.neutral, *self.names.own]

    def get_allow_agnostic(self) -> bool:
        return False

    def initialize_with_params(self) -> None:
        self.parameters = self.names.read_from(self.input_params)
        one_loop = any(map(needs_one_loop, self.parameters))
        beyond_limber = self.setup.model.projection.non_limber is not None
        self._linear = one_loop or beyond_limber or self.setup.covariance_kind == "full" or self._state.linear

    def get_requirements(self) -> dict[str, Any]:
        return boltzmann.requirements(self.setup.model.grid, self.setup.k_max, linear=self._linear)

    @stops_run
    def initialize_with_provider(self, provider: Any) -> None:
        super().initialize_with_provider(provider)
        if self.k_max is None:
            boltzmann.extend_for_feedback(provider.model, self.get_requirements()["Pk_grid"])
        if self.shared:
            return
        check_model(provider.model)
        mock_truth(provider.model)
        self._require_biases()
        guard_camb(provider.model)

    def _require_biases(self) -> None:
        used = self.setup.dataset.layout.tracers(len(self.setup.model.projection.sources))
        for tracer, plain in enumerate(self.setup.model.nuisance.groups["b"], len(self.setup.model.projection.sources)):
            if plain not in self.parameters and tracer in used:
                name = self.parameter_for(plain)
                raise FisherBiasError(
                    f"Each lens bin needs its bias, and {name} is missing. Add `{name}: {{prior: {{min: 0.5, max: 4}}, "
                    "ref: 1.5}` under `params`, or leave the lenses out with `probes: [shear]`."
                )

    @cached_property
    def measurement(self) -> Measurement:
        """The data and their covariance."""
        truth = cache(lambda: true_point(self.provider.model, self.get_name()))
        return measure(self.setup, vars(self), self.baryon_models, truth)

    @cached_property
    def _suppressions(self) -> list[Suppression]:
        model, table = self.baryon_models.model, self.baryon_models.table
        named: list[Suppression] = (
            [] if model is None else [self._state.hmcode() if model == "hmcode" else CCLFeedback(model)]
        )
        return [*named, table] if table else named

    def _cosmology(self) -> Cosmology:
        # The theory hands out the same arrays for as long as its parameters stay the same.
        power = self.provider.get_Pk_grid()[2]
        for seen, cosmology in self._cosmologies:
            if seen is power:
                return cosmology
        cosmology = boltzmann.read_cosmology(self.provider, self.setup.model.grid, linear=self._linear)
        self._cosmologies.appendleft((power, cosmology))
        return cosmology

    @stops_run
    def calculate(self, state: dict, want_derived: bool = True, **given: float) -> bool:
        values = {plain: given[name] for plain, name in self.parameters.items()}
        state["point"] = point = Point(self._cosmology(), values, self._suppressions)
        state["vector"] = self.setup.model.vector(point.cosmology, values, point.baryons)
        if not np.isfinite(state["vector"]).all():
            return False
        state["logp"] = 0.0 if self.shared else self.measurement.log_likelihood(state["vector"])
        return True

    def get_model_vector(self) -> Array:
        """The model at the point last evaluated, in the data's order, after cuts."""
        return self.current_state["vector"]

    def get_data_vector(self) -> Array:
        """The data, after cuts."""
        return self.measurement.data

    def get_covariance(self) -> Array:
        """The covariance that the fit uses."""
        measurement = self.measurement
        return measurement.inflation * total([*measurement.parts.values(), *measurement.marginalised]).dense()
