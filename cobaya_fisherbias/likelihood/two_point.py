"""The likelihood of cosmic shear, galaxy-galaxy lensing and clustering."""

from functools import cache, cached_property
from typing import Any

import numpy as np
from cobaya.likelihood import Likelihood

from ..arrays import Array
from ..cosmology.source import CosmologyRequest
from ..errors import FisherBiasError
from ..host.camb_guard import guard_camb
from ..host.errors import stops_run
from ..host.reading import TheoryReader, requirements
from ..inputs.checks import check_model
from ..inputs.surveys import ParameterNames, SurveyLikelihood, read_prefix
from ..lensing.effects.baryons import HMcodeFeedback
from ..lensing.effects.galaxy_bias import linear_biases
from ..lensing.model import TwoPointModel
from .effect_option import read_effects
from .measurement import Measurement, measure
from .setup import Baryons, Setup
from .solver import Solver
from .truth import TruePoints, mock_truth


class TwoPoint(Likelihood, SurveyLikelihood):
    """The Cobaya likelihood of two-point statistics, for a mock or a data file. The options are in `TwoPoint.yaml`.

    It runs on any theory that provides P(k, z) and distances.

    Example:
        likelihood:
          cobaya_fisherbias.TwoPoint: {survey: {preset: lsst_y1}, probes: [shear], truth: {A_IA: 0.5}}
    """

    baryons: Any
    effects: Any
    truth: Any
    k_max: float | None
    input_params_prefix: str | None

    def set_instance_defaults(self) -> None:
        self.input_params_prefix = None
        self.parameters = {}

    @stops_run
    def initialize(self) -> None:
        self.setup = Setup(vars(self))
        self.baryon_models = Baryons.from_option(self.baryons)
        self.true_baryons = Baryons.from_option(self.truth.get("baryons") if isinstance(self.truth, dict) else None)
        self.own_effects = read_effects(self.effects)
        self.hmcode = HMcodeFeedback(lambda: self.true_points.hmcode_table(self.get_name()))
        self.survey_model = self.model_with(self.baryon_models)
        self.prefix = read_prefix(self.input_params_prefix)
        self.names = ParameterNames.of(self.prefix, self.survey_model.parameters)
        self.neutral = self.names.neutral
        for notice in self.setup.dataset.notices:
            self.log.warning("%s", notice)

    def model_with(self, baryons: Baryons) -> TwoPointModel:
        """The survey's model with these baryons, and the user's effects."""
        return self.setup.model.with_effects([*baryons.effects(self.hmcode), *self.own_effects])

    def get_can_support_params(self) -> list[str]:
        # A calibration that lacks its prefix is taken too, so that the error can name the prefix.
        return [*self.neutral, *self.names.own]

    def get_allow_agnostic(self) -> bool:
        return False

    def initialize_with_params(self) -> None:
        self.parameters = self.names.read_from(self.input_params)

    @property
    def request(self) -> CosmologyRequest:
        """What the survey needs of a cosmology."""
        linear = self.survey_model.needs_linear_power(self.parameters) or self.setup.covariance_kind == "full"
        return CosmologyRequest(self.setup.model.grid, self.setup.k_max, linear, may_extend=self.k_max is None)

    def get_requirements(self) -> dict[str, Any]:
        return requirements(self.request)

    @stops_run
    def initialize_with_provider(self, provider: Any) -> None:
        super().initialize_with_provider(provider)
        self._reader = TheoryReader(provider, self.request)
        check_model(provider.model)
        mock_truth(provider.model)
        self._require_biases()
        guard_camb(provider.model)

    def _require_biases(self) -> None:
        plain_names = linear_biases(len(self.setup.model.bins("lens")))
        for index in self.setup.dataset.layout.bins_in_use("lens"):
            if plain_names[index] not in self.parameters:
                name = self.prefix + plain_names[index]
                raise FisherBiasError(
                    f"Each lens bin needs its bias, and {name} is missing. Add `{name}: {{prior: {{min: 0.5, max: 4}}, "
                    "ref: 1.5}` under `params`, or leave the lenses out with `probes: [shear]`."
                )

    @cached_property
    def true_points(self) -> TruePoints:
        """Where mocks and covariances are computed. A `Model` that has built this likelihood sets its own."""
        return TruePoints(self.provider.model, Solver.on_copy_of(self.provider.model))

    @cached_property
    def measurement(self) -> Measurement:
        """The data and their covariance."""
        truth = cache(lambda: self.true_points.of(self.get_name()))
        return measure(self.setup, vars(self), self.baryon_models, truth)

    @stops_run
    def calculate(self, state: dict, want_derived: bool = True, **given: float) -> bool:
        values = {plain: given[name] for plain, name in self.parameters.items()}
        state["vector"] = self.survey_model.vector(self._reader.cosmology(), values)
        if not np.isfinite(state["vector"]).all():
            return False
        state["logp"] = float(self.measurement.log_likelihood(state["vector"]))
        return True

    def get_model_vector(self) -> Array:
        """The model at the point last evaluated, shape (points,), in the data's order, after cuts."""
        return self.current_state["vector"]

    def get_data_vector(self) -> Array:
        """The data, shape (points,), after cuts."""
        return self.measurement.data

    def get_covariance(self) -> Array:
        """The covariance that the fit uses, shape (points, points)."""
        return self.measurement.covariance().dense()
