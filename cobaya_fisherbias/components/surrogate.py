"""A Cobaya theory that stands in for CAMB."""

from pathlib import Path
from typing import Any

import numpy as np
from cobaya.theories.camb import CAMB
from cobaya.theories.camb.camb import CambTransfers

from ..arrays import Array
from ..bridge.analysis import Analysis
from ..bridge.emulation import Emulation
from ..bridge.inputs import is_post_processing
from ..bridge.physical import guard
from ..bridge.standin import Standin, unsupported_products
from ..bridge.training import Training, train
from ..bridge.workers import alone, single_threaded_algebra
from ..errors import FisherBiasError, count, number
from .errors import stops_run

_TRUSTED_ERROR = 0.5  # in χ², as the surrogate itself expects it at one point
_FAR_OUT = 30.0  # in χ² beyond the edge of the posterior


class Surrogate(CAMB):
    """Trained on the run's own posterior when the run starts.

    Where its expected error could matter it runs CAMB itself. It extrapolates only at points that lie far outside
    the posterior, and says so. Under `post` it is exact CAMB throughout.
    """

    output: str | None
    tolerance: float
    max_runs: int
    seed: int
    # Set only in inner models, which use an emulator as it stands.
    standin: Standin | None
    _at_resume_prefer_new = [*CAMB._at_resume_prefer_new, "output", "max_runs"]  # noqa: RUF012

    def set_instance_defaults(self) -> None:
        self.standin = None
        self._transfers: CambTransfers | None = None
        self.training: Training | None = None
        self.exact_runs = self.extrapolations = 0
        self._indices: dict[tuple[str, bytes], Array] = {}

    def get_helper_theories(self) -> dict:
        return {}

    def get_can_support_params(self) -> list[str]:
        return [*super().get_can_support_params(), *CambTransfers(self, "transfers", {}).get_can_support_params()]

    def get_speed(self) -> float:
        return self._measured_speed or self.speed

    def must_provide(self, **requirements: Any) -> None:
        # CAMB's own answer asks for its helper's transfer functions, and there is no helper here.
        super().must_provide(**requirements)

    @stops_run
    def initialize_with_provider(self, provider: Any) -> None:
        super().initialize_with_provider(provider)
        if self.standin is not None and self.training is None:
            return
        guard(self)
        if is_post_processing(provider.model):
            self._become_exact(provider)
            return
        if products := unsupported_products(self):
            raise FisherBiasError(
                f"The surrogate cannot provide {', '.join(products)}. Use `camb` for these likelihoods."
            )
        with single_threaded_algebra():
            self.emulation = Emulation(Analysis(provider.model))
            if not self.emulation.active:
                raise FisherBiasError(
                    "A surrogate would gain nothing here: it needs a power spectrum, a sampled CAMB parameter and no "
                    "other theory code. Use `camb`."
                )
            self.training = train(
                self.emulation,
                tolerance=number(self.tolerance, "tolerance", above=0),
                max_runs=count(self.max_runs, "max_runs"),
                seed=count(self.seed, "seed", least=0),
                file=Path(f"{self.output}.surrogate.npz").expanduser() if self.output else None,
            )
        self.standin = self.emulation.standin
        self._objective = self.emulation.analysis.objective(self.emulation.cheap)
        self.mpi_info(
            "Trained on %d CAMB runs. At fresh ones from the posterior, χ² is off by %.3f (rms).",
            self.training.transfers,
            self.training.scatter,
        )

    def _become_exact(self, provider: Any) -> None:
        """`post` shows a theory only the added likelihoods, whose posterior is not where the chain's points lie."""
        self._transfers = CambTransfers(self, "camb.transfers", {"stop_at_error": self.stop_at_error})
        self._transfers.must_provide(
            CAMB_transfers={"non_linear": self.non_linear_sources, "needs_perts": self.needs_perts}
        )
        provider.requirement_providers["CAMB_transfers"] = self._transfers
        self.mpi_info("Post-processing runs exact CAMB at every row. For a long chain, use `thin`.")

    def _calculate_exactly(self, state: dict, want_derived: bool, values: dict[str, float]) -> bool:
        assert self._transfers is not None
        fast = super().get_can_support_params()
        if not self._transfers.check_cache_and_compute({name: v for name, v in values.items() if name not in fast}):
            return False
        return super().calculate(state, want_derived, **values) is not False

    @stops_run
    def calculate(self, state: dict, want_derived: bool = True, **values: float) -> bool:
        if self._transfers is not None:
            return self._calculate_exactly(state, want_derived, values)
        assert self.standin is not None and self.standin.emulator is not None
        coordinates = self.standin.coordinates(values)[None]
        if np.isnan(coordinates).any():
            return False
        table = self._exact_table() if self._needs_camb(coordinates) else self.standin.emulator(coordinates)[0]
        if table is None:
            return False
        state.update(self.standin.state(table, self.collectors))
        state["derived"] = {name: state["derived_extra"][name] for name in self.output_params}
        return True

    def _point(self) -> Array:
        return np.array([[self.provider.params[name] for name in self.emulation.analysis.names]])

    def _needs_camb(self, coordinates: Array) -> bool:
        if self.training is None:
            return False
        error = self.training.error_scale * self.standin.emulator.uncertainty(coordinates)[0]  # type: ignore[union-attr]
        if error < _TRUSTED_ERROR:
            return False
        beyond_edge = self._objective.evaluate(self._point())[1][0] - self.training.edge
        if beyond_edge < min(4 * error, _FAR_OUT):
            return True
        if not self.extrapolations:
            self.log.warning(
                "Extrapolating at a point outside the posterior, %.3g beyond its edge in χ². "
                "Values there are rough, but carry no weight in a sample. For exact ones use `camb`.",
                beyond_edge,
            )
        self.extrapolations += 1
        return False

    def _exact_table(self) -> Array | None:
        self.exact_runs += 1
        with alone():
            run = self.emulation.exact(self._point(), observe=self.emulation.standin.observe).observed[0]  # type: ignore[union-attr]
        return None if run is None else run[1]

    def _get_z_dependent(self, quantity: str, z: Any, _pool: Any = None) -> Array:
        # Cobaya searches its pool of redshifts on every call, which costs as much as the emulator.
        key = (quantity, np.asarray(z, float).tobytes())
        if key not in self._indices:
            pool = self.collectors[quantity].z_pool or self.z_pool_for_perturbations
            super()._get_z_dependent(quantity, z)
            self._indices[key] = pool.find_indices(z)
        return np.asarray(self.current_state[quantity])[self._indices[key]]

    def close(self, *args: Any) -> None:
        if self.exact_runs or self.extrapolations:
            self.log.info(
                "Outside its trained region this process ran CAMB %d times and extrapolated at %d points of no weight.",
                self.exact_runs,
                self.extrapolations,
            )
