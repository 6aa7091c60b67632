"""What it takes for a theory to pass for Cobaya's CAMB."""

from collections.abc import Mapping, Sequence
from typing import Any

from cobaya.theories.camb.camb import CAMB, CambTransfers

from .camb import remember_redshifts


class StandInCAMB(CAMB):
    """Takes CAMB's options and requests, and has no helper for transfer functions: a subclass fills in its states."""

    _is_abstract = True
    _transfers: CambTransfers | None = None

    def initialize(self) -> None:
        super().initialize()
        remember_redshifts(self)

    def get_helper_theories(self) -> dict:
        return {}

    def get_can_support_params(self) -> list[str]:
        return [*super().get_can_support_params(), *CambTransfers(self, "transfers", {}).get_can_support_params()]

    def get_speed(self) -> float:
        return self._measured_speed or self.speed

    def must_provide(self, **requirements: Any) -> None:
        # CAMB's own answer asks for its helper's transfer functions.
        super().must_provide(**requirements)

    def expect(self, points: Sequence[Mapping[str, float]]) -> None:
        """Be told the model's inputs at the next points, as a `CosmologySource` is."""

    def become_exact(self) -> None:
        """Get a helper after all, so that `calculate_exactly` can run."""
        self._transfers = CambTransfers(self, "camb.transfers", {"stop_at_error": self.stop_at_error})
        self._transfers.must_provide(
            CAMB_transfers={"non_linear": self.non_linear_sources, "needs_perts": self.needs_perts}
        )
        self.provider.requirement_providers["CAMB_transfers"] = self._transfers

    def calculate_exactly(self, state: dict, want_derived: bool, values: dict[str, float]) -> bool:
        """CAMB's own `calculate`."""
        assert self._transfers is not None
        fast = super().get_can_support_params()
        if not self._transfers.check_cache_and_compute({name: v for name, v in values.items() if name not in fast}):
            return False
        return super().calculate(state, want_derived, **values) is not False
