"""Shared fixtures. Tests that need published data read them from FISHERBIAS_REFERENCE_DATA."""

import os

# The tests run side by side, one a core. Those on parallel work ask for workers themselves.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("FISHERBIAS_WORKERS", "1")

from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def camb_accuracy(monkeypatch):
    """Undo what pyccl does to CAMB's process-wide accuracy, so that it cannot reach later tests."""
    import camb

    monkeypatch.setattr(camb.config, "AccuracyTarget", camb.config.AccuracyTarget)


@pytest.fixture(autouse=True)
def own_progress():
    """A line on the progress of earlier tests must not fall due in this one's output."""
    from cobaya_fisherbias.progress import Reporter, reporting_to

    with reporting_to(Reporter()):
        yield


@pytest.fixture(autouse=True)
def no_earlier_runs():
    """Each test's jobs start from nothing, whichever tests ran before it in this process."""
    from cobaya_fisherbias.surrogate.memory import forget

    forget()


@pytest.fixture(scope="session")
def shared():
    folder = os.environ.get("FISHERBIAS_REFERENCE_DATA")
    if not folder:
        pytest.skip("FISHERBIAS_REFERENCE_DATA does not name a folder of reference data")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def case(shared):
    """Loads a reference input, with options of its likelihoods replaced."""
    from cobaya_fisherbias.inputs.loading import load_input

    def load(name, **options):
        info = load_input(shared / "cases" / f"{name}.yaml")
        for like in info["likelihood"].values():
            like.update(options)
            for key in ("data", "cuts"):
                if isinstance(like.get(key), str):
                    like[key] = str(shared / like[key])
        return info

    return load
