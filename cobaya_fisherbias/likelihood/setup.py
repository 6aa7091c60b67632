"""From the options of `TwoPoint` to its data set and model. Nothing here needs CAMB."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import Array
from ..cosmology.tables import Cosmology
from ..errors import FisherBiasError, choice, count, listed, number, options
from ..formats.data_files import read_data, read_nz_option
from ..formats.redshift_tables import read_suppression
from ..lensing.effect import Effect
from ..lensing.effects.baryons import BARYON_MODELS, HMcodeFeedback, SuppressionTable
from ..lensing.gaussian import gaussian_variance
from ..lensing.model import TwoPointModel
from ..lensing.reach import choose_k_max
from ..lensing.tracers import noise_of
from ..limits import check_limit, within_memory
from ..survey.dataset import Dataset
from ..survey.description import Noise, Survey
from ..survey.layout import full_layout
from ..survey.picking import wanted_statistics
from .selection import kept_points
from .unused_options import unused_option_notices


@dataclass(frozen=True, eq=False)
class Baryons:
    """The option `baryons`: a named `model`, a simulation's `table`, and scenarios whose modes are marginalised."""

    model: str | None
    table: SuppressionTable | None
    scenarios: tuple[SuppressionTable, ...]
    components: int

    @classmethod
    def from_option(cls, given: Any) -> Baryons:
        block = options(given, ("model", "table", "marginalise", "components"), "baryons")
        scenarios = tuple(read_suppression(path, "baryons: marginalise") for path in listed(block.get("marginalise")))
        if "components" in block and not scenarios:
            raise FisherBiasError("baryons: `components` needs simulations' tables. List them under `marginalise`.")
        return cls(
            choice(block["model"], BARYON_MODELS, "baryons: model") if "model" in block else None,
            read_suppression(block["table"], "baryons: table") if "table" in block else None,
            scenarios,
            count(block.get("components", len(scenarios)), "baryons: components", least=0, most=len(scenarios)),
        )

    def effects(self, hmcode: HMcodeFeedback) -> list[Effect]:
        """These models as effects. `hmcode` is the survey's own table of HMcode's feedback."""
        named = [] if self.model is None else [hmcode if self.model == "hmcode" else BARYON_MODELS[self.model]()]
        return [*named, self.table] if self.table else named


class Setup:
    """A survey's `dataset` after cuts, its `model` without added effects, and the `k_max` that it needs."""

    def __init__(self, given: Mapping[str, Any]):
        self._statistics = wanted_statistics(given["statistics"])
        self.survey = Survey(given["survey"])
        self.is_mock = given["data"] is None
        default = "gaussian" if self.is_mock else "file"
        self.covariance_kind = choice(given["covariance"] or default, ("file", "gaussian", "full"), "covariance")
        if self.is_mock and self.covariance_kind == "file":
            raise FisherBiasError("covariance: `file` needs `data`. For a mock choose `gaussian` or `full`.")
        for name in ("truth", "noise_seed"):
            if given[name] not in (None, {}) and not self.is_mock:
                raise FisherBiasError(f"`{name}` defines a mock, but `data` names a file. Remove one of the two.")
        for name in ("limber", "lens_is_source", "cross_clustering", "point_mass"):
            if not isinstance(given[name], bool):
                raise FisherBiasError(f"{name}: got {given[name]!r}, expected true or false.")
        whole, mask = self._whole(given)
        kept, notices = kept_points(whole, given)
        self.whole_layout, self.kept = whole.layout, mask & kept
        with within_memory(f"{whole.origin}: the covariance"):
            self.dataset = replace(whole.select(self.kept), notices=whole.notices + notices)
        layout = self.dataset.layout
        sums_over_ell = layout.real or layout.has_window.any()
        if self.covariance_kind == "full" or (self.covariance_kind == "gaussian" and sums_over_ell):
            check_limit("data points with a dense covariance", len(layout), whole.origin)
        self.dataset.check()
        if given["point_mass"] and "gamma_t" not in self.dataset.layout.statistic:
            raise FisherBiasError("point_mass: it applies to gamma_t, and the data hold none. Remove the option.")
        self.model = TwoPointModel(
            self.dataset,
            limber=given["limber"],
            lens_is_source=given["lens_is_source"],
            accuracy=number(given["accuracy"], "accuracy", above=0.49, most=8),
            z_max=None if given["z_max"] is None else number(given["z_max"], "z_max", above=0, most=10),
        )
        given_k_max = given["k_max"] is not None
        self.k_max = number(given["k_max"], "k_max", above=0.99, most=1000) if given_k_max else self._needed_k_max()

    @cached_property
    def noise(self) -> Noise:
        """The noise of the tracers in use."""
        return noise_of(list(self.model.tracers.values()), self.survey)

    def _whole(self, given: Mapping[str, Any]) -> tuple[Dataset, Array]:
        """The data set before any cut, and the file's own mask."""
        nz = read_nz_option(given["nz"], given["data"])
        if given["lens_is_source"] and "source" in nz:
            nz.setdefault("lens", nz["source"])
        excluded = _pairs(given["ggl_exclude"])
        windows = None if given["windows"] is None else choice(given["windows"], ("average", "as_given"), "windows")
        if self.is_mock:
            dataset = self._mock(nz, excluded, given)
            mask = np.ones(len(dataset.layout), bool)
        else:
            if given["cross_clustering"]:
                raise FisherBiasError("cross_clustering: it shapes a mock. A file's cross-bin points are always used.")
            own = self.covariance_kind == "file"
            dataset, mask = read_data(
                given["data"], nz, excluded, with_covariance=own, statistics=self._statistics, windows=windows
            )
        _check_samples(dataset, excluded, lens_is_source=given["lens_is_source"])
        dataset = replace(dataset, notices=dataset.notices + unused_option_notices(given, self.survey, dataset))
        if not self.is_mock and (scales := self.survey.scales(preset=False)):
            dataset = replace(dataset, layout=dataset.layout.with_edges(scales, f"{dataset.origin}: survey"))
        return dataset, mask

    def _mock(self, nz: Mapping[str, Any], excluded: set[tuple[int, int]], given: Mapping[str, Any]) -> Dataset:
        sources = nz.get("source") or self.survey.bins("source")
        lenses = nz.get("lens") or (sources if given["lens_is_source"] else self.survey.bins("lens"))
        scales = self.survey.scales()
        if scales is None or not (sources or lenses):
            raise FisherBiasError(
                "TwoPoint needs a file under `data`, or a mock's redshift bins and scales. The simplest is "
                "`survey: {preset: lsst_y1}`; otherwise give `nz` or `survey: {source: ...}`, and `ell` or `theta`."
            )
        layout = full_layout(
            scales, len(sources), len(lenses), ggl_exclude=excluded, cross_clustering=given["cross_clustering"]
        )
        return Dataset("the mock", layout, sources, lenses)

    def _needed_k_max(self) -> float:
        def variance(cosmology: Cosmology, values: Mapping[str, float]) -> Array:
            if self.dataset.covariance:
                given = np.sum([part.diagonal() for part in self.dataset.covariance.values()], axis=0)
                # A faulty variance is reported, by its row, when the covariance is factored.
                return np.where(given > 0, given, np.inf)
            spectra = self.model.all_spectra(cosmology, values)
            return gaussian_variance(self.model.transform, spectra, self.noise)

        return choose_k_max(self.model, variance)


def _check_samples(dataset: Dataset, excluded: set[tuple[int, int]], *, lens_is_source: bool) -> None:
    """Refuse `ggl_exclude` and `lens_is_source` if they do not fit the data's bins."""
    for lens, source in excluded:
        if lens >= len(dataset.lenses) or source >= len(dataset.sources):
            raise FisherBiasError(
                f"ggl_exclude: got [{lens}, {source}], but there are {len(dataset.lenses)} lens and "
                f"{len(dataset.sources)} source bins, and here they count from 0."
            )
    if lens_is_source and dataset.lenses and dataset.sources:
        means = [[each.mean for each in bins] for bins in (dataset.lenses, dataset.sources)]
        if len(means[0]) != len(means[1]) or not np.allclose(means[0], means[1], atol=1e-3):
            raise FisherBiasError(f"lens_is_source: the lens and source n(z) of {dataset.origin} differ. Remove it.")


def _pairs(given: Any) -> set[tuple[int, int]]:
    pairs = [[count(index, "ggl_exclude", least=0) for index in listed(pair)] for pair in listed(given)]
    if any(len(pair) != 2 for pair in pairs):
        raise FisherBiasError(f"ggl_exclude: got {given!r}, expected [lens, source] pairs such as [[7, 0], [7, 1]].")
    return {(lens, source) for lens, source in pairs}
