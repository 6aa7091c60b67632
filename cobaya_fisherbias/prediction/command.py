"""`predict`: the model at the fiducial point."""

from pathlib import Path
from typing import Any

import numpy as np

from ..errors import FisherBiasError
from ..inputs.loading import Source
from ..job import Prefix, job
from ..model import Model
from ..output.saved import Output
from ..survey.covariance import total
from .result import Prediction


def predict(
    source: Source | Model,
    *,
    save: str | Path | bool | None = None,
    exact: bool = False,
    output: Prefix = None,
    force: bool = False,
) -> Prediction:
    """Evaluate the model at the refs and compare it with the data.

    Args:
        source: An input file, a Cobaya dictionary, or a `Model`.
        save: Writes a SACC mock with the covariance: a mock's own data, `truth` included, or the model in place of a
            file's data. It is a path (.fits or .hdf5), or True for PREFIX.predict.fits.
        exact: This command always uses CAMB alone.
        output: The prefix of the files to save, in place of the input's own. False saves nothing.
        force: Overwrite results from other inputs.

    Returns:
        `theory`, `data` and `sigma`, each of shape (points,), with `points`, `chi2` and the `derived` parameters.

    Example:
        >>> predict("lsst_y1_ia.yaml", save="mock.fits").chi2  # doctest: +SKIP
    """
    with job(source, output, force, exact=exact) as run:
        model, files = run.model, run.output("predict")
        path = None
        if save not in (None, False):
            name, like = model.joint.only_survey("--save")
            # `force: true` in the input speaks for the prefix alone, so only the argument counts here.
            path = _reserve_mock(files, save, overwrite=force)
        model.require(model.centre, "the refs")
        outputs = model.evaluate(model.centre[None])
        chi2 = dict(zip(model.joint.names, model.chi2_by_likelihood(outputs)[0], strict=True))
        derived = dict(zip(model.output_names, outputs.derived[0], strict=True))
        result = Prediction(
            chi2=sum(chi2.values()),
            chi2_by_likelihood=chi2,
            theory=outputs.vectors[0],
            data=model.data,
            sigma=np.concatenate([np.zeros(0), *(block.sigma for block in model.joint.blocks.values())]),
            points={key: column.tolist() for key, column in model.joint.points.items()},
            derived={name: derived[name] for name in model.derived_names},
            notices=model.joint.notices,
        )
        files.save_result(result)
        if files.base and len(model.joint.surveys) == 1:
            from .figures import plot_prediction

            files.save("png", lambda figure: plot_prediction(figure, result))
        if path:
            from ..formats.sacc_files import write_sacc

            values = (result.data if like.setup.is_mock else result.theory)[model.joint.slices[name]]
            covariance = total(like.measurement.parts.values())
            files.save_as(path, lambda aside: write_sacc(aside, like.setup.dataset, values, covariance))
        return result


def _reserve_mock(files: Output, save: Any, *, overwrite: bool) -> Path:
    """Where the mock goes: among the prefix's files if `save` is True, and otherwise to the path `save`."""
    if save is True and files.base:
        files.reserve(path := files.path("fits"))
        return path
    if not isinstance(save, str | Path) or not Path(save).name:
        raise FisherBiasError("--save needs a file name, as in `--save mock.fits`, or an output prefix.")
    path = Path(save).expanduser()
    if files.base and path.resolve() == files.path("fits").resolve():
        return _reserve_mock(files, True, overwrite=overwrite)
    files.reserve_elsewhere(path, overwrite=overwrite)
    return path
