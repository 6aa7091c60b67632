"""The Fisher forecast as a Cobaya theory."""

from typing import Any

from cobaya.theory import Theory

from ..arrays import Array
from ..bridge.analysis import Analysis
from ..bridge.boltzmann import share_transfers
from ..bridge.forecasting import Linearisation, forecast_inputs
from ..bridge.saving import saved_files
from ..bridge.workers import single_threaded_algebra
from ..errors import choice
from ..results.forecast import Forecast
from .errors import stops_run


class _NoParameters(list[str]):
    """Cobaya refuses a theory whose list of inputs has no length. This one is rightly the same at every point."""

    def __len__(self) -> int:
        return 1


class Fisher(Theory):
    """Provides `forecast`, `fisher_matrix`, and the derived parameters `sigma_NAME` and `bias_NAME`."""

    output: str | None
    force: bool
    true_values: Any
    contaminated: str | None
    step_scale: float
    _at_resume_prefer_new = [*Theory._at_resume_prefer_new, "output", "force"]  # noqa: RUF012

    def initialize(self) -> None:
        self.output_params_prefix = ("sigma_", "bias_")

    def initialize_with_params(self) -> None:
        self.input_params = _NoParameters()

    @stops_run
    def initialize_with_provider(self, provider: Any) -> None:
        super().initialize_with_provider(provider)
        if hasattr(self, "_forecast"):
            return
        share_transfers(provider.model)
        with single_threaded_algebra():
            analysis = Analysis(provider.model)
            for name in self.output_params:
                choice(name.split("_", 1)[1], (*analysis.names, *analysis.derived_names), name)
            settings = {name: getattr(self, name) for name in ("true_values", "contaminated", "step_scale")}
            inputs = forecast_inputs(analysis, **settings)
            with saved_files(analysis, self.output, "forecast", inputs, force=self.force) as files:
                self._forecast = Linearisation(analysis, **settings).forecast()
                files.save_result(self._forecast)
        self.mpi_info("%s\n", self._forecast)

    def calculate(self, state: dict, want_derived: bool = True, **values: float) -> None:
        kinds = [name.split("_", 1) for name in self.output_params]
        state["derived"] = {f"{kind}_{name}": getattr(self._forecast, kind)[name] for kind, name in kinds}

    def get_forecast(self) -> Forecast:
        """Errors, biases and covariance."""
        return self._forecast

    def get_fisher_matrix(self) -> Array:
        """The likelihood's Fisher matrix, in the order of the sampled parameters."""
        return self._forecast.fisher["matrix"]
