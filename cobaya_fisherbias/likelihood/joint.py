"""The likelihoods of an input as one data vector."""

from functools import cached_property
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import numpy as np
from cobaya.model import Model as CobayaModel
from scipy.linalg import block_diag

from ..arrays import Array, read_only
from ..errors import FisherBiasError
from ..formats.data_files import read_vector_for
from ..host.components import dependencies_of
from ..inference.blocks import Block
from ..inputs.surveys import two_points_of
from ..limits import check_limit
from .adapters import data_block, follows_protocol, survey_block


class JointData:
    """Those likelihoods of a Cobaya model that have a vector, end to end. `names` holds all, and `surveys` ours.

    Without `with_others`, only the surveys count as having a vector.
    """

    def __init__(self, model: CobayaModel, *, with_others: bool = True):
        self._with_others = with_others
        self._model, self.names, self.surveys = model, list(model.likelihood), two_points_of(model)

    @property
    def notices(self) -> tuple[str, ...]:
        """What was set aside in reading the data."""
        return tuple(notice for like in self.surveys.values() for notice in like.setup.dataset.notices)

    @property
    def mocks(self) -> list[str]:
        """The surveys whose data are a mock."""
        return [name for name, like in self.surveys.items() if like.setup.is_mock]

    @cached_property
    def _other_blocks(self) -> dict[str, Block]:
        others = {name: like for name, like in self._model.likelihood.items() if name not in self.surveys}
        return {name: block for name, like in others.items() if self._with_others and (block := data_block(like))}

    @cached_property
    def slices(self) -> dict[str, slice]:
        """Where each likelihood that has a vector lies in the joint one. This needs no mock and no covariance."""
        sizes = {name: len(like.setup.dataset.layout) for name, like in self.surveys.items()}
        sizes |= {name: len(block.data) for name, block in self._other_blocks.items()}
        names = [name for name in self.names if name in sizes]
        ends = pairwise(accumulate((sizes[name] for name in names), initial=0))
        return {name: slice(*end) for name, end in zip(names, ends, strict=True)}

    @cached_property
    def size(self) -> int:
        """The length of the joint vector."""
        return max((place.stop for place in self.slices.values()), default=0)

    @cached_property
    def blocks(self) -> dict[str, Block]:
        """Their data and whitening."""
        surveys = {name: survey_block(like) for name, like in self.surveys.items()}
        return {name: (surveys | self._other_blocks)[name] for name in self.slices}

    @cached_property
    def data(self) -> Array:
        """The joint data vector."""
        data = np.concatenate([np.zeros(0), *(block.data for block in self.blocks.values())])
        return read_only(data)

    def covariance(self) -> Array:
        """Its covariance, as one matrix."""
        check_limit("data points with a dense covariance", len(self.data), "covariance")
        return block_diag(np.zeros((0, 0)), *(block.covariance() for block in self.blocks.values()))

    @cached_property
    def opaque(self) -> list[str]:
        """The likelihoods without a vector."""
        return [name for name in self.names if name not in self.slices and name != "one"]

    @property
    def standalone(self) -> list[str]:
        """Those of them that are functions of the parameters alone."""
        return [name for name in self.opaque if not dependencies_of(self._model, self._model.likelihood[name])]

    @property
    def self_made(self) -> list[str]:
        """Other people's likelihoods with a model vector of their own making."""
        return [name for name, like in self._model.likelihood.items() if follows_protocol(like)]

    @cached_property
    def points(self) -> dict[str, Array]:
        """Each entry's `statistic`, `bin1`, `bin2` (from 1), `scale` and `likelihood`.

        Other people's likelihoods have their name as the statistic, and 0 as bins and scale.
        """
        rows: list[tuple] = []
        for name, place in self.slices.items():
            if name in self.surveys:
                rows += [
                    (*row, name)
                    for row in zip(*self.surveys[name].setup.dataset.layout.columns().values(), strict=True)
                ]
            else:
                rows += [(name, 0, 0, 0.0, name)] * (place.stop - place.start)
        keys = ("statistic", "bin1", "bin2", "scale", "likelihood")
        return {key: read_only(np.array([row[i] for row in rows])) for i, key in enumerate(keys)}

    def whiten(self, vectors: Array) -> Array:
        """Joint vectors in units where the noise is independent with unit variance."""
        parts = [block.whiten(vectors[..., self.slices[name]]) for name, block in self.blocks.items()]
        return np.concatenate(parts, axis=-1) if parts else vectors

    def only_survey(self, what: str) -> tuple[str, Any]:
        """The name and the instance of the input's one `TwoPoint`."""
        if len(self.surveys) != 1:
            raise FisherBiasError(
                f"{what} needs exactly one TwoPoint likelihood, and the input has {len(self.surveys)}."
            )
        return next(iter(self.surveys.items()))

    def other_vector(self, given: Any, rest: Array | None = None) -> Array:
        """The joint vector `rest`, by default the data, with `TwoPoint`'s part replaced by a file's or an array."""
        if not isinstance(given, str | Path):
            vector = np.asarray(given, float)
            if vector.shape != self.data.shape or not np.isfinite(vector).all():
                raise FisherBiasError(
                    f"A contaminated vector needs {len(self.data)} finite values; got shape {vector.shape}."
                )
            return vector
        name, like = self.only_survey("A contaminated vector in a file")
        vector = (self.data if rest is None else rest).copy()
        vector[self.slices[name]] = read_vector_for(given, like.setup.whole_layout, like.setup.kept)
        return vector
