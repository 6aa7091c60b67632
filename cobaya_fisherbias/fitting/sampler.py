"""The best fit as a Cobaya sampler."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from cobaya import mpi
from cobaya.sampler import Minimizer

from ..errors import FisherBiasError
from ..host.errors import stops_run
from ..host.run_infos import divert_infos, file_of, read_infos, starting_run
from ..model import Model
from ..output.chain_files import ChainFiles
from ..output.collection import collect, write_collection
from ..parallel import single_threaded_algebra
from ..saving import saved_files
from ..surrogate.emulation import Emulation
from .best_fit import best_fit
from .settings import fit_settings


class BestFit(Minimizer):
    """The Cobaya sampler that finds the best fit. The options are in `BestFit.yaml`.

    It writes PREFIX.fit.* and, like Cobaya's `minimize`, PREFIX.minimum.txt or .bestfit.txt, also beside a chain.

    Example:
        sampler:
          cobaya_fisherbias.BestFit: {maximise: posterior}
    """

    maximise: str
    start: Any
    max_iterations: int
    starts: int | None
    exact: bool
    force: bool

    @classmethod
    def get_modified_defaults(cls, defaults: Any, input_options: Mapping[str, Any] | None = None) -> Any:
        output, _ = starting_run()
        if output:
            if mpi.is_main_process():
                ChainFiles(output).restore_infos()
            divert_infos(output, {})
        return defaults

    def initialize(self) -> None:
        output = self.output
        if output and output.force and output.find_collections() and not file_of(output, "updated.yaml").exists():
            self.mpi_warning(
                "Under --force Cobaya deletes '%s', which the chain beside this fit needs. To get it back, run the "
                "chain's own input without --force: Cobaya writes the file and stops. To overwrite a fit alone, give "
                "BestFit the option `force: true`.",
                file_of(output, "updated.yaml"),
            )

    @stops_run
    def run(self) -> None:
        settings = fit_settings(
            {}, maximise=self.maximise, start=self.start, max_iterations=self.max_iterations, starts=self.starts
        )
        prefix = f"{self.output.folder}/{self.output.prefix}" if self.output else None
        force = self.force or bool(prefix and self.output.force)
        with single_threaded_algebra():
            model = Model(self.model).for_job(None, exact=self.exact)
            with saved_files(model, prefix, "fit", settings, force=force) as files:
                if prefix:
                    point_file = file_of(self.output, "minimum.txt" if self.maximise == "posterior" else "bestfit.txt")
                    files.reserve(point_file)
                self.fit = best_fit(Emulation(model), **settings)
                point = [self.fit.best_fit[name] for name in model.names]
                self.minimum = collect(self.model, [(point, 1.0, self.model.logposterior(point))], name="")
                files.save_result(self.fit)
                if prefix:
                    files.save_as(point_file, partial(write_collection, collection=self.minimum))
                    for ending, content in read_infos(self.output).items():
                        files.save(ending, partial(Path.write_bytes, data=content))
        self.mpi_info("%s\n", self.fit)
        if not self.fit.converged:
            raise FisherBiasError(self.fit.headline())

    def products(self, **kwargs: Any) -> dict[str, Any]:
        """`fit`, our result, and `minimum`, the point as Cobaya's one-row sample."""
        return {"fit": self.fit, "minimum": self.minimum.data.iloc[0]}
