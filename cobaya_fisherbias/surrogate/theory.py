"""A Cobaya theory that stands in for CAMB."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..errors import FisherBiasError
from ..host.camb import filled
from ..host.camb_guard import guard_camb
from ..host.camb_stand_in import StandInCAMB
from ..host.components import is_post_processing, on_resume
from ..host.errors import stops_run
from ..model import Model
from ..parallel import single_threaded_algebra
from .emulation import Emulation
from .guarded import GuardedSource
from .layout import unsupported_products
from .training import train_with


@on_resume(new=["output", "max_runs"])
class Surrogate(StandInCAMB):
    """Trained on the run's own posterior when the run starts. The options are in `Surrogate.yaml`.

    Where its expected error could matter it runs CAMB itself. It extrapolates only at points that lie far outside
    the posterior, and says so. Under `post` it is exact CAMB throughout.

    Example:
        theory:
          cobaya_fisherbias.Surrogate: {extra_args: {halofit_version: takahashi}, output: chains/run}
    """

    output: str | None
    tolerance: float
    max_runs: int
    seed: int

    def set_instance_defaults(self) -> None:
        self.source: GuardedSource | None = None

    @stops_run
    def initialize_with_provider(self, provider: Any) -> None:
        super().initialize_with_provider(provider)
        guard_camb(provider.model)
        if is_post_processing(provider.model):
            # `post` shows a theory only the added likelihoods, whose posterior is not where the chain's points lie.
            self.become_exact()
            self.mpi_info("Post-processing runs exact CAMB at every row. For a long chain, use `thin`.")
            return
        if products := unsupported_products(self):
            raise FisherBiasError(
                f"The surrogate cannot provide {', '.join(products)}. Use `camb` for these likelihoods."
            )
        with single_threaded_algebra():
            emulation = Emulation(Model(provider.model))
            if not emulation.active:
                raise FisherBiasError(
                    "A surrogate would gain nothing here: it needs a power spectrum, a sampled CAMB parameter and no "
                    "other theory code. Use `camb`."
                )
            training = train_with(emulation, vars(self))
        self.source = GuardedSource(emulation, training, self._warn_of_extrapolation)
        self.mpi_info(
            "Trained on %d CAMB runs. At fresh ones from the posterior, χ² is off by %.3f (rms).",
            training.transfers,
            training.scatter,
        )

    def expect(self, points: Sequence[Mapping[str, float]]) -> None:
        if self.source is not None:
            self.source.expect(points)

    @stops_run
    def calculate(self, state: dict, want_derived: bool = True, **values: float) -> bool:
        if self.source is None:
            return self.calculate_exactly(state, want_derived, values)
        if (table := self.source.table(self.provider.params)) is None:
            return False
        state.update(filled(self, self.source.emulation.source.state_of(table)))
        return True

    def _warn_of_extrapolation(self, beyond_edge: float) -> None:
        self.log.warning(
            "Extrapolating at a point outside the posterior, %.3g beyond its edge in χ². "
            "Values there are rough, but carry no weight in a sample. For exact ones use `camb`.",
            beyond_edge,
        )

    def close(self, *args: Any) -> None:
        if self.source and (self.source.exact_runs or self.source.extrapolations):
            self.log.info(
                "Outside its trained region this process ran CAMB %d times and extrapolated at %d points of no weight.",
                self.source.exact_runs,
                self.source.extrapolations,
            )
