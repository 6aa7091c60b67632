"""Saved files: what they hold, and what a failure leaves."""

import errno
import itertools
import json
import multiprocessing
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from support import flat, quick, toy

import cobaya_fisherbias as fb
import yaml
from cobaya_fisherbias import FisherBiasError
from cobaya_fisherbias.formats.input_files import files_of_model
from cobaya_fisherbias.job import job
from cobaya_fisherbias.output.labels import latex_label
from cobaya_fisherbias.output.saved import Output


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


def contents(folder):
    return {path.name: path.read_bytes() if path.is_file() else None for path in folder.iterdir()}


@pytest.fixture(scope="module")
def result():
    return fb.predict(line(1))


def save(prefix, result, run, suffixes, *, stem="explain", force=True, inputs=()):
    """Saves files that hold the name of their `run`, which is also its fingerprint."""
    with Output(prefix, stem, lambda: run, force=force, inputs=inputs) as files:
        files.save_result(result)
        for suffix in suffixes:
            files.save_text(suffix, run)


def test_results_are_overwritten_only_when_told_to(tmp_path):
    prefix, record = tmp_path / "new folder/run", tmp_path / "new folder/run.fit.json"
    fb.fit(line(1), output=prefix)
    before = contents(prefix.parent)
    assert set(before) == {"run.fit.json", "run.fit.covmat", "run.fit.png"}
    with pytest.raises(FisherBiasError, match="--force"):
        fb.fit(line(2), output=prefix)
    assert contents(prefix.parent) == before
    # The same inputs write again what they return.
    (tmp_path / "new folder/run.fit.covmat").write_text("stale")
    fb.fit(line(1), output=prefix)
    assert contents(prefix.parent) == before
    fb.fit(line(2), output=prefix, force=True)
    assert fb.load_result(record).best_fit["b"] == pytest.approx(2)


@pytest.mark.parametrize(
    ("fault", "seen"),
    [(OSError(errno.ENOSPC, "No space left on device"), FisherBiasError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_a_failure_at_any_step_of_saving_leaves_the_earlier_files(tmp_path, monkeypatch, result, fault, seen):
    save(tmp_path / "run", result, "old", ["md", "tex"])
    before = contents(tmp_path)
    for failing in itertools.count():
        steps = itertools.count()

        def failing_once(real, steps=steps, failing=failing):
            def call(*arguments):
                real(*arguments)
                if next(steps) == failing:
                    raise fault

            return call

        with monkeypatch.context() as patch:
            patch.setattr(os, "replace", failing_once(os.replace))
            patch.setattr(os, "fsync", failing_once(os.fsync))
            try:
                save(tmp_path / "run", result, "new", ["md", "png"])
                break
            except seen:
                assert contents(tmp_path) == before
    assert failing > 8
    assert set(contents(tmp_path)) == {"run.explain.json", "run.explain.md", "run.explain.png"}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_killed_run_mixes_no_files_and_leaves_no_lock(tmp_path, result):
    save(tmp_path / "run", result, "old", ["md", "tex"])
    before = contents(tmp_path)

    def killed_at(step):
        steps, replace = itertools.count(), os.replace
        os.replace = lambda *paths: os._exit(9) if next(steps) == step else replace(*paths)
        save(tmp_path / "run", result, "new", ["md", "png"])

    for step in range(7):
        (process := multiprocessing.get_context("fork").Process(target=killed_at, args=(step,))).start()
        process.join()
        assert process.exitcode == 9
        assert len({path.read_text() for path in tmp_path.glob("run.*") if path.suffix != ".json"}) <= 1
        with pytest.raises(FisherBiasError, match="other inputs"):
            save(tmp_path / "run", result, "third", [], force=False)
        assert contents(tmp_path) == before


def test_a_figure_that_fails_leaves_the_earlier_files(tmp_path, monkeypatch):
    fb.fit(line(1), output=tmp_path / "run")
    before = contents(tmp_path)
    monkeypatch.setattr(Figure, "savefig", lambda *arguments, **options: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        fb.fit(line(2), output=tmp_path / "run", force=True)
    assert contents(tmp_path) == before


def test_two_runs_on_one_prefix_are_kept_apart(tmp_path, result):
    with job(line(1), tmp_path / "run", False) as first:
        first.output("predict").save_result(result)
        with pytest.raises(FisherBiasError, match="Another run"):
            fb.predict(line(2), output=tmp_path / "run", force=True)
        fb.predict(line(2), output=tmp_path / "other")
    assert fb.load_result(tmp_path / "run.predict.json").chi2 == 1


@pytest.mark.parametrize("record", ["lists its files", "lists none", "is lost"])
def test_force_removes_the_earlier_runs_files_and_no_others(tmp_path, result, record):
    prefix, path = tmp_path / "run", tmp_path / "run.explain.json"
    save(prefix, result, "other", ["png"], stem="explain-vs_planck")
    for name in ("run.explain.notes.md", "run.explain.pdf", "run.explain.surrogate.npz", "run.1.txt"):
        (tmp_path / name).write_text("mine")
    others = contents(tmp_path)
    save(prefix, result, "old", ["md", "png", "ranking.png"])
    if record == "lists none":
        path.write_text(
            json.dumps({key: value for key, value in json.loads(path.read_text()).items() if key != "files"})
        )
    elif record == "is lost":
        path.unlink()
    with pytest.raises(FisherBiasError, match="--force"):
        save(prefix, result, "new", ["md"], force=False)
    save(prefix, result, "new", ["md"])
    assert contents(tmp_path) == others | {"run.explain.md": b"new", "run.explain.json": path.read_bytes()}


def test_the_same_inputs_neither_delete_a_mock_nor_overwrite_a_users_file(tmp_path, result):
    save(tmp_path / "run", result, "same", ["fits"], stem="predict")
    save(tmp_path / "run", result, "same", [], stem="predict", force=False)
    assert (tmp_path / "run.predict.fits").exists()
    (tmp_path / "run.predict.png").write_text("mine")
    with pytest.raises(FisherBiasError, match="no record"):
        save(tmp_path / "run", result, "same", ["png"], stem="predict", force=False)
    save(tmp_path / "run", result, "other", [], stem="predict")
    assert set(contents(tmp_path)) == {"run.predict.json", "run.predict.png"}


def test_no_input_is_overwritten_or_removed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fb.predict(quick(k_max=3), save=True, output="run")
    info = quick(data="run.predict.fits", mask="mask.txt", k_max=3, survey=None) | {"force": True}
    np.savetxt("mask.txt", np.ones(len(fb.load_result("run.predict.json").data)))
    Path("input.yaml").write_text(yaml.safe_dump(info))
    Path("soft.fits").symlink_to("run.predict.fits")
    Path("hard.fits").hardlink_to("run.predict.fits")
    Path("unrelated.fits").write_text("mine")
    before = contents(tmp_path)
    for target in (True, tmp_path / "run.predict.fits", "soft.fits", "hard.fits", "mask.txt", "./input.yaml"):
        with pytest.raises(FisherBiasError, match="is an input"):
            fb.predict("input.yaml", save=target, output="run", force=True)
    with pytest.raises(FisherBiasError, match="exists already"):
        fb.predict("input.yaml", save="unrelated.fits")
    with pytest.raises(FisherBiasError, match="not a regular file"):
        fb.predict("input.yaml", save=tmp_path, force=True)
    with pytest.raises(FisherBiasError, match="prefix's own files"):
        fb.predict("input.yaml", save="run.predict.png", output="run", force=True)
    assert contents(tmp_path) == before
    fb.predict("input.yaml", save="unrelated.fits", output="run", force=True)
    assert Path("unrelated.fits").read_bytes().startswith(b"SIMPLE")
    assert Path("run.predict.fits").read_bytes() == before["run.predict.fits"]


def test_the_files_that_an_input_names_through_others_are_found(tmp_path):
    (tmp_path / "more").mkdir()
    texts = {
        "a.dataset": "data_file = the vector.txt  # ours\nINCLUDE(more/b.dataset)",
        "more/b.dataset": "cov_file = 'cov'\nINCLUDE(../a.dataset)",
        **dict.fromkeys(("the vector.txt", "more/cov", "nz.fits", "more/bao.txt"), ""),
    }
    for name, text in (texts | {"unused.txt": ""}).items():
        (tmp_path / name).write_text(text)
    likelihoods = {
        "ours": {"data": tmp_path / "a.dataset", "nz": {"source": f"{tmp_path}/nz.fits[NZ]"}},
        "theirs": {"path": str(tmp_path / "more"), "measurements_file": "bao.txt"},
    }
    found = files_of_model({"likelihood": likelihoods})
    assert {path.resolve() for path in found} == {(tmp_path / name).resolve() for name in texts}


def test_an_edited_function_is_another_input(tmp_path):
    def explained(shape, **options):
        def tilt(theory, points, amplitude):
            return theory + amplitude * shape(np.array([1.0, 10.0]))

        systematic = fb.Systematic("tilt", function=tilt, sigma=1)
        return fb.explain(line(0), shift={"b": 0.5}, systematic=systematic, output=tmp_path / "run", **options)

    explained(np.log)
    with pytest.raises(FisherBiasError, match="other inputs"):
        explained(np.log10)
    found = explained(np.log10, force=True)
    saved = fb.load_result(tmp_path / "run.explain-shift.json")
    assert saved["tilt"].value == found["tilt"].value == pytest.approx({"tilt": 0.5}, rel=1e-3)


@pytest.mark.parametrize(
    ("name", "latex", "label"),
    [
        ("ns", r"n_\textrm{s}", r"n_\mathrm{s}"),
        ("ns", r"$\alpha$", r"\alpha"),
        ("ns", r"\mymacro{s}", r"n_\mathrm{s}"),
        ("a_b", "a_b_c", r"\mathrm{a\_b}"),
        ("Ωm", " ", r"\mathrm{Ωm}"),
        ("x", 3, "3"),
    ],
)
def test_labels_that_matplotlib_cannot_parse(name, latex, label):
    assert latex_label(name, {name: latex}) == label


@given(st.text("aΩ_-$ {\\", min_size=1, max_size=5), st.text("ab_^{}$\\%#& \n", max_size=6))
def test_any_name_and_label_can_be_drawn(name, latex):
    figure = Figure(figsize=(1, 1))
    figure.text(0, 0, rf"true $\Delta {latex_label(name, {name: latex})}$")
    figure.draw_without_rendering()


def test_a_forecast_with_odd_labels_is_drawn(tmp_path):
    params = {"a": flat(0) | {"latex": r"n_\textrm{s}"}, "Ω_b_": flat(0) | {"latex": r"$\SI{1}{km}$ [50%]"}}
    found = fb.forecast(toy(lambda a, Ω_b_: [a, Ω_b_], [0, 0], params), output=tmp_path / "run")
    assert found.labels["a"] == r"n_\textrm{s}"
    assert (tmp_path / "run.forecast.png").read_bytes().startswith(b"\x89PNG")


def test_the_working_directory_as_a_prefix_hides_no_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fb.fit(line(1), output=".")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["fit.covmat", "fit.json", "fit.png"]
