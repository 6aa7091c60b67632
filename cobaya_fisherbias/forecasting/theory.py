"""The Fisher forecast as a Cobaya theory."""

from typing import Any

from cobaya.theory import Theory

from ..arrays import Array
from ..errors import choice
from ..host.camb import share_transfers
from ..host.components import NoParameters, on_resume
from ..host.errors import stops_run
from ..model import Model
from ..parallel import single_threaded_algebra
from ..saving import saved_files
from .linearisation import Linearisation
from .result import Forecast
from .settings import forecast_inputs


@on_resume(new=["output", "force"])
class Fisher(Theory):
    """Provides `forecast`, `fisher_matrix`, and the derived parameters `sigma_NAME` and `bias_NAME`.

    The options are in `Fisher.yaml`.

    Example:
        theory:
          camb:
          cobaya_fisherbias.Fisher: {output: chains/run}
    """

    output: str | None
    force: bool
    exact: bool
    true_values: Any
    contaminated: str | None
    step_scale: float
    systematic: Any

    def initialize(self) -> None:
        self.output_params_prefix = ("sigma_", "bias_")
        self._forecast: Forecast | None = None

    def initialize_with_params(self) -> None:
        self.input_params = NoParameters()

    @stops_run
    def initialize_with_provider(self, provider: Any) -> None:
        super().initialize_with_provider(provider)
        if self._forecast is not None:
            return
        share_transfers(provider.model)
        with single_threaded_algebra():
            model = Model(provider.model).for_job(None, exact=self.exact)
            for name in self.output_params:
                choice(name.split("_", 1)[1], (*model.names, *model.derived_names), name)
            settings = {
                name: getattr(self, name) for name in ("true_values", "contaminated", "step_scale", "systematic")
            }
            inputs = forecast_inputs(model, **settings)
            with saved_files(model, self.output, "forecast", inputs, force=self.force) as files:
                self._forecast = Linearisation(model, **settings).forecast()
                files.save_result(self._forecast)
        self.mpi_info("%s\n", self._forecast)

    def calculate(self, state: dict, want_derived: bool = True, **values: float) -> None:
        kinds = [name.split("_", 1) for name in self.output_params]
        state["derived"] = {f"{kind}_{name}": getattr(self._forecast, kind)[name] for kind, name in kinds}

    def get_forecast(self) -> Forecast:
        """Errors, biases and covariance."""
        assert self._forecast is not None
        return self._forecast

    def get_fisher_matrix(self) -> Array:
        """The likelihood's Fisher matrix, in the order of the sampled parameters."""
        return self.get_forecast().fisher["matrix"]
