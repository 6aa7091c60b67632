"""`predict`: the model at the fiducial point."""

from pathlib import Path
from typing import Any

import numpy as np

from ..bridge.inputs import Source
from ..errors import FisherBiasError
from ..formats.saved import Output
from ..results.fit import Prediction
from ..survey.covariance import total
from .job import Prefix, job


def predict(
    source: Source, *, save: str | Path | bool | None = None, output: Prefix = None, force: bool = False
) -> Prediction:
    """Evaluate the model at the refs and compare it with the data.

    `save` writes a SACC mock with the covariance: a mock's own data, `truth` included, or the model in place of a
    file's data. It is a path (.fits or .hdf5), or True for PREFIX.predict.fits.
    """
    with job(source, output, force) as run:
        analysis, files = run.analysis, run.output("predict")
        path = None
        if save not in (None, False):
            name, like = analysis.only_two_point("--save")
            # `force: true` in the input speaks for the prefix alone, so only the argument counts here.
            path = _reserve_mock(files, save, overwrite=force)
        pipeline = analysis.exact
        pipeline.require(pipeline.centre, "the refs")
        outputs = pipeline(pipeline.centre[None])
        chi2 = dict(zip(analysis.model.likelihood, analysis.chi2_by_likelihood(outputs)[0], strict=True))
        derived = dict(zip(pipeline.derived_names, outputs.derived[0], strict=True))
        result = Prediction(
            chi2=sum(chi2.values()),
            chi2_by_likelihood=chi2,
            theory=outputs.vectors[0],
            data=analysis.data,
            sigma=np.concatenate([np.zeros(0), *(block.sigma for block in analysis.blocks.values())]),
            points={key: column.tolist() for key, column in analysis.points.items()},
            derived={name: derived[name] for name in analysis.derived_names},
            notices=analysis.notices,
        )
        files.save_result(result)
        if files.base and len(analysis.two_points) == 1:
            from ..report.vectors import plot_prediction

            files.save("png", lambda figure: plot_prediction(figure, result))
        if path:
            from ..formats.sacc_files import write_sacc

            values = (result.data if like.setup.is_mock else result.theory)[analysis.slices[name]]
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
