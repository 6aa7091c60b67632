"""One Cobaya model, seen as data, a prior and pipelines."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import numpy as np
from cobaya.conventions import get_chi2_name
from cobaya.model import Model
from cobaya.tools import deepcopy_where_possible

from .. import __version__
from ..arrays import Array
from ..errors import FisherBiasError, choice
from ..formats.data_files import read_vector_for
from ..inference.curvature import Cost
from ..inference.least_squares import Objective
from ..inference.prior import Prior
from .adapters import Block, data_block
from .boltzmann import camb_of, fixed_arguments
from .checks import check_model
from .fingerprint import digest
from .inputs import (
    Info,
    Source,
    build_model,
    fiducial_point,
    inner_info,
    load_input,
    with_exact_camb,
    without_fisher,
)
from .logs import quietly
from .pipeline import Outputs, Pipeline
from .priors import read_prior
from .surveys import inherited_from, two_points_of
from .truth import mock_truth, neutral_values, refuse_fixed_argument

# Always recorded, so that results can be compared with chains in any convention.
_STANDARD = ("omegam", "H0", "ombh2", "omch2")


class Analysis:
    """Never evaluates the model it is given, which may be in the middle of a run."""

    def __init__(self, model: Model):
        check_model(model)
        self.model, self.info = model, inner_info(model)
        self.fiducial = fiducial_point(model)
        self.names = tuple(self.fiducial)
        self.neutral = neutral_values(model)
        derived = [name for name in model.parameterization.derived_params() if name in self.info["params"]]
        # Cobaya adds the sum of χ² over each type of likelihood as if it were a parameter.
        self.derived_names = tuple(name for name in derived if not name.startswith(get_chi2_name("")))
        self.two_points = two_points_of(model)
        if (camb := camb_of(model)) is not None:
            self._record(
                [*_STANDARD, *(["sigma8"] if any(key[0] == "Pk_grid" for key in camb.collectors) else [])], camb
            )
        self.labels = {name: given["latex"] for name, given in self.info["params"].items() if "latex" in given}

    @classmethod
    def from_input(cls, source: Source) -> "Analysis":
        """From an input file or dictionary, with exact CAMB whatever its theory block says."""
        with quietly():
            return cls(build_model(with_exact_camb(without_fisher(load_input(source)))))

    def _record(self, names: Sequence[str], camb: Any) -> None:
        """Make CAMB's standard quantities, and every input that varies, derived parameters of the inner models."""
        params, parameterization = self.info["params"], self.model.parameterization
        for name in names:
            if name not in params and name not in fixed_arguments(camb):
                params[name] = {"derived": True}
        for name in parameterization.input_params():
            if name not in self.fiducial and name not in parameterization.constant_params() and name.isidentifier():
                params[name]["derived"] = True

    def plain_name(self, name: str) -> str:
        """A parameter's name without its survey's prefix. Any other name is returned as it is."""
        for like in self.two_points.values():
            if like.prefix and name in like.neutral and name not in like.names.shareable:
                return name.removeprefix(like.prefix)
        return name

    @property
    def notices(self) -> tuple[str, ...]:
        """What was set aside in reading the data."""
        return tuple(notice for like in self.two_points.values() for notice in like.setup.dataset.notices)

    @cached_property
    def blocks(self) -> dict[str, Block]:
        """The likelihoods that have a vector."""
        return {name: block for name, like in self.model.likelihood.items() if (block := data_block(like))}

    @cached_property
    def slices(self) -> dict[str, slice]:
        """Where each of them lies in the joint vector."""
        ends = pairwise(accumulate((len(block.data) for block in self.blocks.values()), initial=0))
        return {name: slice(*end) for name, end in zip(self.blocks, ends, strict=True)}

    @cached_property
    def data(self) -> Array:
        """The joint data vector."""
        return np.concatenate([np.zeros(0), *(block.data for block in self.blocks.values())])

    @cached_property
    def opaque(self) -> list[str]:
        """The likelihoods without a vector."""
        return [name for name in self.model.likelihood if name not in self.blocks and name != "one"]

    @cached_property
    def points(self) -> dict[str, Array]:
        """Each entry's `statistic`, `bin1`, `bin2` (from 1), `scale` and `likelihood`.

        Other people's likelihoods have their name as the statistic, and 0 as bins and scale.
        """
        rows: list[tuple] = []
        for name, block in self.blocks.items():
            if name in self.two_points:
                layout = self.two_points[name].setup.dataset.layout
                rows += zip(layout.statistic, layout.first + 1, layout.second + 1, layout.scale, strict=True)
            else:
                rows += [(name, 0, 0, 0.0)] * len(block.data)
        keys = ("statistic", "bin1", "bin2", "scale")
        columns = {key: np.array([row[i] for row in rows]) for i, key in enumerate(keys)}
        owners = [name for name, block in self.blocks.items() for _ in block.data]
        return {**columns, "likelihood": np.array(owners)}

    def whiten(self, vectors: Array) -> Array:
        """Joint vectors in units where the noise is independent with unit variance."""
        parts = [block.whiten(vectors[..., self.slices[name]]) for name, block in self.blocks.items()]
        return np.concatenate(parts, axis=-1) if parts else vectors

    def chi2_by_likelihood(self, outputs: Outputs) -> Array:
        """−2 ln L, shape (points, likelihoods), as Cobaya reports it."""
        chi2 = outputs.chi2.copy()
        for column, name in enumerate(self.model.likelihood):
            if name in self.two_points:
                log_likelihood = self.two_points[name].measurement.log_likelihood
                chi2[:, column] = [-2 * log_likelihood(vector) for vector in outputs.vectors[:, self.slices[name]]]
        return chi2

    @cached_property
    def truth(self) -> tuple[dict[str, float], dict[str, Any]]:
        """The mocks' true parameter values and other settings."""
        return mock_truth(self.model)

    @cached_property
    def prior(self) -> Prior:
        """The run's priors."""
        return read_prior(self.model, lambda: self.exact.model)

    def pipeline(
        self,
        free: Sequence[str] = (),
        *,
        standin: Any = None,
        options: Mapping[str, Any] | None = None,
        linear: bool = False,
    ) -> Pipeline:
        """A new inner model, on a surrogate if `standin` is given, with `options` replaced, by likelihood."""
        info = deepcopy_where_possible(self.info)
        for name in free:
            refuse_fixed_argument(self.model, name, "parameter")
            choice(name, [*info["params"], *(each for each in self.neutral if each not in info["params"])], "parameter")
        constants = self.model.parameterization.constant_params()
        for name, shared in inherited_from(self.model).items():
            if name in free:
                info["params"][name] = {"value": constants.get(shared, f"lambda {shared}: {shared}"), "derived": False}
        for name in self.two_points:
            given = info["likelihood"][name]
            given.update((options or {}).get(name, {}), shared=replace(given["shared"], linear=linear))
        if standin is not None:
            ((_, camb),) = info["theory"].items()
            info["theory"] = {"cobaya_fisherbias.Surrogate": {**camb, "standin": standin}}
        return Pipeline(info, self.fiducial, free, self.neutral, len(self.data))

    @cached_property
    def exact(self) -> Pipeline:
        """The run's own pipeline."""
        return self.pipeline()

    def opaque_costs(self, pipeline: Pipeline, evaluate: Callable[[Array], Outputs] | None = None) -> tuple[Cost, ...]:
        """−2 ln L of the likelihoods without a vector."""
        columns = [list(self.model.likelihood).index(name) for name in self.opaque]
        if not columns:
            return ()
        run = evaluate or pipeline
        return (
            Cost(
                lambda points: run(points).chi2[:, columns].sum(axis=1), np.flatnonzero(pipeline.reaches(self.opaque))
            ),
        )

    def objective(self, pipeline: Pipeline, prior: Prior | None = None) -> Objective:
        """−2 ln(posterior) of the run's data."""
        return Objective(
            lambda points: (
                self.whiten(pipeline(points, tolerant=True).vectors - self.data) if self.blocks else points[:, :0]
            ),
            prior or self.prior,
            self.opaque_costs(pipeline),
            noisy=pipeline.is_noisy,
        )

    def require_effect(self, jacobian: Array, names: Sequence[str]) -> None:
        """Refuse parameters on which neither a likelihood nor an external prior depends."""
        in_prior = {self.names[i] for cost in self.prior.costs if len(cost.indices) > 1 for i in cost.indices}
        if idle := [
            name for name, column in zip(names, jacobian.T, strict=True) if not column.any() and name not in in_prior
        ]:
            raise no_effect(idle)

    @property
    def bounds(self) -> dict[str, tuple[float | None, float | None]]:
        """The priors' hard bounds; None where there is none."""
        ends = np.where(np.isfinite([self.prior.lower, self.prior.upper]), [self.prior.lower, self.prior.upper], None)  # type: ignore[call-overload]
        return {name: (low, high) for name, low, high in zip(self.names, *ends, strict=True)}

    def only_two_point(self, what: str) -> tuple[str, Any]:
        """The name and the instance of the input's one `TwoPoint`."""
        if len(self.two_points) != 1:
            raise FisherBiasError(
                f"{what} needs exactly one TwoPoint likelihood, and the input has {len(self.two_points)}."
            )
        return next(iter(self.two_points.items()))

    def other_vector(self, given: Any, rest: Array | None = None) -> Array:
        """The joint vector `rest`, by default the data, with `TwoPoint`'s part replaced by a file's or an array."""
        if not isinstance(given, str | Path):
            vector = np.asarray(given, float)
            if vector.shape != self.data.shape or not np.isfinite(vector).all():
                raise FisherBiasError(
                    f"A contaminated vector needs {len(self.data)} finite values; got shape {vector.shape}."
                )
            return vector
        name, like = self.only_two_point("A contaminated vector in a file")
        vector = (self.data if rest is None else rest).copy()
        vector[self.slices[name]] = read_vector_for(given, like.setup.whole_layout, like.setup.kept)
        return vector

    @cached_property
    def fingerprint(self) -> str:
        """Changes with anything that changes a result: input, data, and the versions of CAMB and of this package."""
        read = {
            name: (like.setup.dataset, like.baryon_models, like.true_baryons) for name, like in self.two_points.items()
        }
        others = [name for name in self.model.likelihood if name not in self.two_points]
        # What other likelihoods read from disk shows only in their values.
        values = [f"{value:.7g}" for value in self.exact(self.exact.centre[None]).chi2[0]] if others else []
        info: Info = {block: given for block, given in self.info.items() if block != "packages_path"}
        return digest([__version__, info, read, values, getattr(camb_of(self.model), "get_version", str)()])


def no_effect(names: Sequence[str]) -> FisherBiasError:
    """The error for parameters that change nothing."""
    return FisherBiasError(
        f"{', '.join(names)} {'has' if len(names) == 1 else 'have'} no effect on any likelihood. "
        "Is the probe or bin cut away, or is an amplitude that it multiplies zero? Remove the parameter or switch its "
        "model on."
    )
