"""A Nautilus run on a `Model`, with checkpoints that a kill cannot damage."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from time import monotonic
from typing import Any

import h5py
import nautilus
import numpy as np
from cobaya import mpi
from scipy.special import logsumexp

from .. import __version__
from ..arrays import Array
from ..errors import FisherBiasError
from ..formats.checkpoint_notes import add_notes
from ..formats.files import written_aside
from ..host.components import periodic_parameters
from ..host.nautilus import (
    best_points,
    checkpoint_image,
    cube_sampler,
    enlarge_batches,
    is_exploring,
    kept_points,
    share_of_volume,
)
from ..inference.adaptation import covering
from ..inference.mixture import Mixture
from ..model import Model
from ..parallel import Workers, alone, call_resident
from ..progress import progress

FORMAT_VERSION = 2  # its guide may have several parts, and `ends`
_LATE_BATCH = 600  # points a worker, once exploration is over. Each batch pays for the guide's map, and for waiting.
_PRIOR_REACH = 6.0  # in σ: beyond it a Gaussian prior holds a part in 1e9
_PRIOR_DRAWS = 100_000
# In ln L. Two surrogates, each right to 0.05 in χ², differ by 0.035 (rms); this is four times as much.
_ROUNDING, _BETWEEN_SURROGATES = 1e-5, 0.15
# A guide is given up once this many points leave a smaller share of effective ones than this: a few of them then carry
# the weight, and more points would take longer to make up for that than a new start. So many guides are tried.
_ENOUGH_TO_JUDGE, _STUCK, _MOST_GUIDES = 10_000, 0.01, 4
# If this share of the first so many points is effective, Nautilus's own bounds would cost more than they gain.
_EFFICIENT, _FIRST_POINTS = 0.08, 1200


@dataclass(frozen=True, eq=False)
class Outcome:
    """Weighted `points`, with the terms of their log-posterior and the input's `derived` parameters, one row each."""

    points: Array
    weights: Array
    ln_priors: Array
    ln_likelihoods: Array
    derived: Array
    summary: dict[str, float]


class NestedRun:
    """Nautilus explores the unit cube, which the priors' quantiles or a `guide` map to the parameters.

    Its likelihood is the posterior over that map's density, so the evidence and the samples do not depend on the map.
    It continues the checkpoint `resume_from`, and saves its state to `checkpoint`, together with `notes`.
    A model on a surrogate has a `fingerprint`, which vouches for a checkpoint although its values differ a little.
    """

    def __init__(
        self,
        model: Model,
        guide: Mixture | None,
        *,
        seed: int,
        fingerprint: str = "",
        checkpoint: Path | None = None,
        resume_from: Path | None = None,
        notes: Mapping[str, bytes] | None = None,
        n_live: int = 1000,
        n_networks: int = 2,
    ):
        self.model, self.guide, self._checkpoint = model, guide, checkpoint
        self._resume_from, self._notes = resume_from, notes or {}
        self._settings: dict[str, Any] = {"n_live": n_live, "n_networks": n_networks, "seed": seed}
        self._prior, self._fingerprint = model.cobaya.prior, fingerprint
        self._size, self._priors = len(model.names), len(self._prior)
        # Mocks and covariances are made on first use; that must happen before the workers start.
        model.joint.blocks  # noqa: B018
        if resume_from:
            self._check_checkpoint()

    @property
    def _dimensions(self) -> int:
        return self.guide.dimensions if self.guide else self._size

    def _parameters(self, unit: Array) -> tuple[Array, Array | None]:
        if self.guide:
            points, _, ln_density = self.guide.draw(unit[:, : self.guide.dimensions])
            return self.guide.wrap(points), ln_density
        inside = np.clip(unit, 1e-15, 1 - 1e-15)
        return np.column_stack([pdf.ppf(u) for pdf, u in zip(self._prior.pdf, inside.T, strict=False)]), None

    def evaluate(self, unit: Array) -> tuple[Array, Array]:
        """Nautilus's log-likelihood and our blob, for a batch of the unit cube."""
        points, ln_density = self._parameters(unit)
        model, ln_priors = self.model, np.array([self._prior.logps(point) for point in points])
        ln_likelihoods = np.full((len(points), len(model.joint.names)), np.nan)
        derived = np.full((len(points), len(model.output_names)), np.nan)
        if (allowed := np.isfinite(ln_priors).all(axis=1)).any():
            with alone():
                outputs = model.evaluate(points[allowed], tolerant=bool(self.guide))
                if self.guide and (has_failed := np.isnan(outputs.chi2).any(axis=1)).any():
                    # A guide's tails reach where no prior does. Any other value that our model refuses is an error.
                    failed = points[allowed][has_failed]
                    model.evaluate(failed[np.abs(model.prior.residuals(failed)).max(axis=1) < _PRIOR_REACH])
            ln_likelihoods[allowed], derived[allowed] = -model.chi2_by_likelihood(outputs) / 2, outputs.derived
        # Without a guide, the map's density is that of the one-dimensional priors.
        ln_weights = ln_priors[:, 1:].sum(axis=1) if ln_density is None else ln_priors.sum(axis=1) - ln_density
        values = ln_weights + ln_likelihoods.sum(axis=1)
        # A chain holds the input's own derived parameters, which come first.
        own = len(model.solver.model.parameterization.derived_params())
        return np.where(np.isfinite(values), values, -np.inf), np.hstack([ln_priors, ln_likelihoods, derived[:, :own]])

    def _check_checkpoint(self) -> None:
        """Refuse a checkpoint whose points this model does not reproduce: its data or priors have changed."""
        try:
            with h5py.File(self._resume_from) as file:
                saved = {name: np.array(item) for name, item in file["fisherbias"].items()}
                fingerprint, release = file["fisherbias"].attrs["fingerprint"], file["fisherbias"].attrs.get("release")
        except (OSError, KeyError) as error:
            raise FisherBiasError(
                f"'{self._resume_from}' is not a checkpoint of this sampler. Start anew with --force."
            ) from error
        saved_guide = Mixture.from_arrays(saved)
        self.guide = self.guide and (saved_guide or self.guide)
        if self.guide is not saved_guide:
            same = False  # its points were mapped in another way
        elif not (fingerprint and self._fingerprint):
            same = fingerprint == self._fingerprint and self._reproduces(saved, _ROUNDING)
        elif release == __version__:
            # A surrogate trained anew differs within its tolerance, and is vouched for by the fingerprint.
            same = fingerprint == self._fingerprint
        else:
            # Fingerprints of different releases never agree.
            same = self._reproduces(saved, _BETWEEN_SURROGATES)
        if not same:
            raise FisherBiasError(
                f"'{self._resume_from}' was made with other data, priors or settings, so it cannot be resumed. "
                "Choose another output prefix, or start anew with --force."
            )

    def _reproduces(self, saved: Mapping[str, Array], tolerance: float) -> bool:
        """Whether this model gives the checkpoint's log-likelihoods at its best points."""
        if saved["probes"].shape[1] != max(self._dimensions, 2):
            return False
        return np.allclose(self.evaluate(saved["probes"])[0], saved["values"], rtol=1e-9, atol=tolerance)

    def _save(self, sampler: nautilus.Sampler) -> None:
        if self._checkpoint is None:
            return
        arrays = dict(zip(("probes", "values"), best_points(sampler, 3), strict=True))
        if self.guide:
            arrays |= self.guide.arrays
        with written_aside(self._checkpoint) as aside:
            image = checkpoint_image(sampler, aside)
            with h5py.File(image, "r+") as file:
                group = file.create_group("fisherbias")
                group.attrs.update(format_version=FORMAT_VERSION, fingerprint=self._fingerprint, release=__version__)
                group.update(arrays)
            add_notes(image, self._notes)
            aside.write_bytes(image.getbuffer())

    def run(
        self, *, n_eff: float, f_live: float | None = None, n_like_max: float = np.inf, interval: float = 60
    ) -> Outcome:
        """Sample on all cores or ranks until `n_eff` is reached, saving a checkpoint every `interval` seconds."""
        self._spent = 0  # on guides that were given up
        for _ in range(_MOST_GUIDES):
            outcome: Any = None
            with Workers(self.evaluate) as workers:
                if not mpi.is_main_process():
                    workers.serve()
                else:
                    try:
                        outcome = self._sample(workers, n_eff, f_live, n_like_max - self._spent, interval)
                    except FisherBiasError as error:
                        outcome = FisherBiasError(str(error))  # raised below, on every rank
            if isinstance(outcome := mpi.share_mpi(outcome), Exception):
                raise outcome
            if isinstance(outcome, Outcome):
                return outcome
            self.guide, self._resume_from = Mixture.from_arrays(outcome), None
        raise FisherBiasError(
            "Guided sampling keeps finding parts of the posterior that its map has missed. Start from the whole "
            "prior, with --unguided or `guided: false`."
        )

    def _sample(
        self, workers: Workers, n_eff: float, f_live: float | None, n_like_max: float, interval: float
    ) -> Outcome | dict[str, Array]:
        """The outcome or, if the guide proves to miss a part of the posterior, the arrays of a better one."""

        def batch(unit: Array) -> tuple[Array, Array]:
            values, blobs = zip(*workers.map(call_resident, np.array_split(unit, workers.size)), strict=True)
            return np.concatenate(values), np.concatenate(blobs)

        periodic = [] if self.guide else periodic_parameters(self.model.cobaya)
        quick = not self.model.is_heavy and (self.guide or self.model.solver.theories.steps)
        sampler = cube_sampler(
            batch,
            self._dimensions,
            n_batch=(200 if quick else 50) * workers.size,
            periodic=np.array(periodic) if periodic else None,
            pool=(None, workers if workers.size > 1 else None),
            filepath=self._resume_from,
            **self._settings,
        )
        goal = {"f_live": f_live or (0.3 if self.guide else 0.01), "n_eff": n_eff, "discard_exploration": True}
        saved_at, done = monotonic(), False
        with progress("Nautilus") as bar:
            while not done and sampler.n_like < n_like_max:
                done = sampler.run(n_like_max=sampler.n_like + 1, **goal)
                if is_exploring(sampler) and sampler.n_like > 20 * sampler.n_live and not np.isfinite(sampler.log_z):
                    raise FisherBiasError(
                        f"The likelihood is zero at all {sampler.n_like} points tried. Check the priors."
                    )
                if self.guide and not f_live and _needs_no_bounds(sampler):
                    goal["f_live"] = 1
                if self.guide and not is_exploring(sampler):
                    enlarge_batches(sampler, _LATE_BATCH * workers.size)
                if self.guide and not done and _is_stuck(sampler):
                    self._spent += sampler.n_like
                    unit, ln_weights = sampler.posterior()[:2]
                    points = self.guide.draw(unit[:, : self.guide.dimensions])[0]
                    return covering(self.guide, points, np.exp(ln_weights)).arrays
                bar.update(sampler.n_like - bar.n)
                if done or monotonic() - saved_at > interval or sampler.n_like >= n_like_max:
                    self._save(sampler)
                    saved_at = monotonic()
        if not done:
            raise FisherBiasError(
                f"Stopped unfinished after {sampler.n_like + self._spent} evaluations. Raise `n_like_max`"
                f"{' and resume' * bool(self._checkpoint)}."
            )
        return self._outcome(sampler)

    def _outcome(self, sampler: nautilus.Sampler) -> Outcome:
        unit, ln_weights, _, blobs = sampler.posterior(return_blobs=True)
        keep = ln_weights > ln_weights.max() - 30
        rejected = share_of_volume(
            sampler, lambda values, blob: np.isinf(values) & np.isfinite(blob[:, : self._priors]).all(axis=1)
        )
        ln_norm, norm_error = self._external_norm()
        summary = {
            "logZ": float(sampler.log_z - ln_norm),
            "logZstd": float(np.hypot(sampler.n_eff**-0.5, norm_error)),
            "effective_samples": float(sampler.n_eff),
            "evaluations": int(sampler.n_like + self._spent),
            "rejected_share": rejected,
        }
        ln_priors, ln_likelihoods, derived = np.hsplit(
            blobs[keep], np.cumsum([self._priors, len(self.model.joint.names)])
        )
        points = self._parameters(unit[keep])[0]
        return Outcome(points, np.exp(ln_weights[keep]), ln_priors, ln_likelihoods, derived, summary)

    def _external_norm(self) -> tuple[float, float]:
        """ln of the external priors' mean over the one-dimensional ones, which normalises them, and its error."""
        prior = self._prior
        if not prior.external:
            return 0.0, 0.0
        points = prior.sample(
            _PRIOR_DRAWS, ignore_external=True, random_state=np.random.default_rng(self._settings["seed"])
        )
        to_input = self.model.cobaya.parameterization.to_input
        values = np.array([sum(prior.logps_external(to_input(point))) for point in points])
        inverse_size = np.exp(logsumexp(2 * values) - 2 * logsumexp(values))
        if inverse_size < 1 / 1000:
            return logsumexp(values) - np.log(len(values)), float(np.sqrt(max(inverse_size - 1 / len(values), 0)))

        # The external priors are much narrower than the others, so their own integral needs nested sampling.
        def external(unit: Array) -> Array:
            points = np.column_stack([pdf.ppf(u) for pdf, u in zip(prior.pdf, unit.T, strict=False)])
            return np.array([sum(prior.logps_external(to_input(point))) for point in points])

        sampler = cube_sampler(external, self._size, **self._settings)
        sampler.run(discard_exploration=True)
        return sampler.log_z, sampler.n_eff**-0.5


def _needs_no_bounds(sampler: nautilus.Sampler) -> bool:
    is_early = is_exploring(sampler) and _FIRST_POINTS <= sampler.n_like < 2 * _FIRST_POINTS + sampler.n_batch
    return is_early and sampler.n_eff > _EFFICIENT * sampler.n_like


def _is_stuck(sampler: nautilus.Sampler) -> bool:
    kept = kept_points(sampler)
    return not is_exploring(sampler) and kept > _ENOUGH_TO_JUDGE and sampler.n_eff < _STUCK * kept
