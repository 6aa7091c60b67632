"""Saved files: what they hold, and what a failure leaves."""

import errno
import json
import pickle
from pathlib import Path

import pytest
from support import flat, toy

import cobaya_fisherbias as fb
from cobaya_fisherbias import FisherBiasError


def test_results_are_immutable_and_survive_saving(tmp_path):
    info = toy(
        lambda a, b, psi: [a, a + b + psi, b - psi],
        [0, 1, 0],
        {"a": flat(0), "b": flat(0) | {"latex": r"\beta"}, "psi": 0},
    )
    results = {
        "predict": fb.predict,
        "forecast": fb.forecast,
        "fit": fb.fit,
        "explain": lambda *a, **k: fb.explain(*a, systematic="psi", **k),
    }
    for name, command in results.items():
        result = command(info, output=tmp_path / "toy")
        saved = fb.load_result(path := tmp_path / f"toy.{name}.json")
        assert saved.to_dict() == result.to_dict() == pickle.loads(pickle.dumps(result)).to_dict()
        assert str(saved) == str(result)
        assert "<table>" in result._repr_html_()
        with pytest.raises(AttributeError):
            result.notices = ()
    with pytest.raises(TypeError):
        result.shift["a"] = 0
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    with pytest.raises(FisherBiasError, match="format version 99"):
        fb.load_result(path)


def line(slope):
    return toy(lambda a, b: [a, a + b], [0, slope], {"a": flat(0), "b": flat(0)})


def test_results_are_overwritten_only_when_told_to(tmp_path):
    prefix, record = tmp_path / "new folder/run", tmp_path / "new folder/run.fit.json"
    fb.fit(line(1), output=prefix)
    before = {path: path.stat().st_mtime_ns for path in prefix.parent.iterdir()}
    fb.fit(line(1), output=prefix)
    with pytest.raises(FisherBiasError, match="--force"):
        fb.fit(line(2), output=prefix)
    assert {path: path.stat().st_mtime_ns for path in prefix.parent.iterdir()} == before
    fb.fit(line(2), output=prefix, force=True)
    assert fb.load_result(record).best_fit["b"] == pytest.approx(2)


@pytest.mark.parametrize(
    ("fault", "seen"),
    [(OSError(errno.ENOSPC, "No space left on device"), FisherBiasError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_a_full_disk_or_an_interruption_leaves_earlier_results_whole(tmp_path, monkeypatch, fault, seen):
    fb.fit(line(1), output=tmp_path / "run")
    before, write = {path: path.read_bytes() for path in tmp_path.iterdir()}, Path.write_text

    def half(path, text, **options):
        write(path, text[:50], **options)
        raise fault

    monkeypatch.setattr(Path, "write_text", half)
    with pytest.raises(seen):
        fb.fit(line(2), output=tmp_path / "run", force=True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
