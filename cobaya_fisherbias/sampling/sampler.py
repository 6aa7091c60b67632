"""Nautilus as a Cobaya sampler."""

import re
from collections.abc import Mapping
from typing import Any

from cobaya import mpi
from cobaya.model import LogPosterior
from cobaya.sampler import Sampler

from ..errors import FisherBiasError, count, number
from ..host.camb import camb_of
from ..host.components import on_resume, seed_from
from ..host.errors import stops_run
from ..host.run_infos import is_diverted, read_infos, starting_run
from ..inference.mixture import Mixture
from ..model import Model
from ..output.chain_files import ChainFiles
from ..output.collection import collect
from ..parallel import single_threaded_algebra
from ..surrogate.guarded import GuardedSource
from ..surrogate.theory import Surrogate
from .guides import guide_for
from .nested import NestedRun


@on_resume(new=["n_eff", "n_like_max", "checkpoint_every"], old=["n_live", "n_networks", "guided", "f_live"])
class Nautilus(Sampler):
    """The Cobaya sampler for nested sampling. The options are in `Nautilus.yaml`.

    It writes the weighted samples PREFIX.1.txt, the evidence PREFIX.logZ, and the checkpoint PREFIX.nautilus.hdf5.

    Example:
        sampler:
          cobaya_fisherbias.Nautilus: {n_eff: 5000}
    """

    n_eff: float
    n_live: int
    n_networks: int
    guided: bool | None
    f_live: float | None
    n_like_max: float
    checkpoint_every: float
    supports_periodic_params = True

    @classmethod
    def get_modified_defaults(cls, defaults: Any, input_options: Mapping[str, Any] | None = None) -> Any:
        output, info = starting_run()
        if output:
            ChainFiles(output).protect(info)
        return defaults

    @stops_run
    def run(self) -> None:
        if not self.model.prior.d():
            raise FisherBiasError("No parameter is sampled. Give at least one a `prior`.")
        files = ChainFiles(self.output) if self.output else None
        with single_threaded_algebra():
            camb = camb_of(self.model)
            surrogate = camb.source if isinstance(camb, Surrogate) else None
            nested = NestedRun(
                Model.of_run(self.model),
                self._guide(surrogate),
                fingerprint=surrogate.emulation.model.fingerprint if surrogate else "",
                checkpoint=files.checkpoint if files else None,
                resume_from=files.resume_from if files else None,
                notes=read_infos(self.output) if files else None,
                n_live=count(self.n_live, "n_live", least=50),
                n_networks=count(self.n_networks, "n_networks", least=0),
                seed=seed_from(self),
            )
            self.outcome = outcome = nested.run(
                n_eff=number(self.n_eff, "n_eff", above=0),
                f_live=None if self.f_live is None else number(self.f_live, "f_live", above=0, most=1),
                n_like_max=self.n_like_max,
                interval=number(self.checkpoint_every, "checkpoint_every", above=0),
            )
        parts = zip(outcome.ln_priors, outcome.ln_likelihoods, outcome.derived, strict=True)
        posteriors = (LogPosterior(logpriors=p, loglikes=likes, derived=derived) for p, likes, derived in parts)
        rows = zip(outcome.points, outcome.weights, posteriors, strict=True)
        self.collection = collect(self.model, rows, name="1", kind="nested")
        if files and mpi.is_main_process():
            files.save(self.collection, outcome.summary)
        self.mpi_info(
            "ln Z = %(logZ).3f ± %(logZstd).3f, from %(effective_samples).0f effective samples and %(evaluations)d "
            "evaluations. The theory or a likelihood rejected %(rejected_percent).2g%% of the space explored.",
            outcome.summary | {"rejected_percent": 100 * outcome.summary["rejected_share"]},
        )

    def _guide(self, surrogate: GuardedSource | None) -> Mixture | None:
        """The surrogate's map of the posterior or, if one is asked for and there is none, a new one."""
        if surrogate is not None:
            return None if self.guided is False else surrogate.training.guide
        return guide_for(Model(self.model)) if self.guided else None

    def samples(self, *, to_getdist: bool = False, **kwargs: Any) -> Any:
        """All weighted samples. They have no burn-in, so none is ever skipped."""
        return self.collection.to_getdist(model=self.model) if to_getdist else self.collection

    def products(self, *, to_getdist: bool = False, **kwargs: Any) -> dict[str, Any]:
        """`sample`, `logZ`, `logZstd`, `effective_samples`, `evaluations` and `rejected_share`."""
        return {"sample": self.samples(to_getdist=to_getdist), **self.outcome.summary}

    @classmethod
    def output_files_regexps(
        cls, output: Any, info: Any = None, minimal: bool = False
    ) -> list[tuple[re.Pattern, None]]:
        if output.force and is_diverted(output):
            return []  # the earlier chain stays until the new one replaces it
        own = re.compile(re.escape(output.prefix + output.separator_if_needed(".")) + r"(nautilus\.hdf5|logZ)$")
        return [(own, None), (output.collection_regexp(name=None), None)]
