"""The command line and `cobaya-run`, as the manual uses them."""

import json
import os
import re
import shlex
import subprocess
import sys
from types import ModuleType

import numpy as np
import pytest
from support import ROOT, TWO_POINT, example, flat, quick, run

import cobaya_fisherbias as fb
import yaml
from cobaya_fisherbias import FisherBiasError
from cobaya_fisherbias.cli import _parser, main

TWO_WORKERS = os.environ | {"FISHERBIAS_WORKERS": "2", "OMP_NUM_THREADS": "2"}
MANUAL = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# Each example's number of points, χ², and the lengths of model / σ and of the model, as release 0.1.0 gave them.
PINNED = {
    "des_y1": (457, 566.0, 90.2, 1.6034e-01),
    "kids1000": (225, 267.5, 39.8, 3.3875e-04),
    "lsst_y10_3x2pt": (825, 0.0, 1348.3, 2.5917e-04),
    "lsst_y1_3x2pt": (525, 0.0, 667.8, 1.5592e-04),
    "lsst_y1_baryons": (300, 520.0, 593.8, 3.4629e-08),
    "lsst_y1_ia": (300, 14.5, 620.7, 3.4989e-08),
    "roman_fourier": (1528, 0.0, 1943.4, 4.9412e-05),
    "roman_real": (1977, 0.0, 1313.3, 1.5893e-01),
}


def written(info, path):
    path.write_text(yaml.safe_dump(info, sort_keys=False))
    return str(path)


def test_the_readmes_command(tmp_path):
    command = re.search(r"bin/fisherbias (explain .*)", (ROOT / "README.md").read_text())[1]
    words = [str(ROOT / word) if word.startswith("yaml/") else word for word in shlex.split(command)]
    done = run("fisherbias", *words, "--json", cwd=tmp_path, env=TWO_WORKERS)
    assert done.returncode == 0, done.stderr
    (candidate,) = json.loads(done.stdout)["candidates"]
    assert candidate["value"]["A_IA"] == pytest.approx(0.05, abs=0.001)
    assert candidate["linear_value"]["A_IA"] == pytest.approx(0.039, abs=0.001)
    assert len(list(tmp_path.rglob("*.png"))) == 1


def test_help_imports_no_science():
    code = "import sys, cobaya_fisherbias.cli as c; c._parser(); print({'numpy', 'cobaya'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "set()\n"


@pytest.mark.parametrize("name", sorted(path.stem for path in (ROOT / "yaml").iterdir()))
def test_every_example_is_served_and_runs(name, tmp_path, request):
    path = fb.init(name, output=tmp_path)
    assert path.read_text() == (ROOT / "yaml" / f"{name}.yaml").read_text()
    with pytest.raises(FisherBiasError, match="exists already"):
        fb.init(name, output=tmp_path)
    files = {"des_y1": "des-y1-sacc/legacy_sacc_data.fits", "kids1000": "kids1000-xipm/*.fits"}
    data = {"data": str(next((request.getfixturevalue("shared") / "data").glob(files[name])))} if name in files else {}
    found = fb.predict(example(name, **data))
    points, chi2, signal_to_noise, length = PINNED[name]
    assert len(found.data) == points
    assert found.chi2 == pytest.approx(chi2, rel=0.003, abs=0.1)
    assert np.linalg.norm(found.theory / found.sigma) == pytest.approx(signal_to_noise, rel=0.003)
    assert np.linalg.norm(found.theory) == pytest.approx(length, rel=0.003, abs=0)


def test_the_manuals_commands_parse_and_its_python_and_yaml_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    written(quick(truth={"A_IA": 0.3}), tmp_path / "analysis.yaml")
    text = "\n".join(page.read_text() for page in MANUAL)
    commands = re.findall(r"^fisherbias ([^#\n]*)", text.replace("\\\n", ""), re.MULTILINE)
    assert len(commands) > 15
    for command in commands:
        _parser().parse_args(shlex.split(command))
    for block in re.findall(r"```yaml\n(.*?)```", text, re.DOTALL):
        assert isinstance(yaml.safe_load(block), dict)
    monkeypatch.setitem(sys.modules, "my_effects", ModuleType("my_effects"))
    for page in MANUAL:
        names = {"__name__": "manual"}
        for block in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL):
            exec(block, vars(sys.modules["my_effects"]) if "(Effect)" in block else names)


def test_json_holds_the_promised_keys_and_nothing_is_written_without_a_prefix(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    path = written(quick(truth={"A_IA": 0.2}), tmp_path / "my input.yaml")
    keys = {"predict": "chi2 theory data sigma", "forecast": "sigma bias covariance", "fit": "best_fit chi2 converged"}
    for command, expected in keys.items():
        assert main([command, path, "--json"]) == 0
        assert set(expected.split()) <= set(json.loads(capsys.readouterr().out))
    assert main(["explain", path, "--systematic", "A_IA", "--shift", "ns=-0.01", "As_1e9=-0.02", "--json"]) == 0
    assert {"name", "family", "value", "error", "linear_value", "tension_left_sigma"} <= set(
        json.loads(capsys.readouterr().out)["candidates"][0]
    )
    assert [file.name for file in tmp_path.iterdir()] == ["my input.yaml"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"likelihood: [", "not valid YAML"),
        (b"just words", "not a Cobaya input"),
        (b"likelihod: {}", "Did you mean 'likelihood'"),
        (b"\xff\xfe", "UTF-8"),
    ],
)
def test_a_bad_input_file_gives_one_line_and_no_traceback(tmp_path, capsys, content, message):
    (path := tmp_path / "bad.yaml").write_bytes(content)
    assert main(["fit", str(path)]) == 1
    printed = capsys.readouterr()
    assert message in printed.err
    assert not printed.out


@pytest.mark.parametrize(
    "words",
    [
        "forecast in.yaml --contaminated a/v.txt --contaminated b/v.txt",
        "forecast in.yaml --contaminated a/v.txt b/v.txt",
        "explore in.yaml --chain a --chain b",
        "fit in.yaml -o a --output b",
        "predict in.yaml --save --save mock.fits",
        "validate in.yaml --seed 0 --seed 1",
        "fit in.yaml --start a=1 --start a=2",
    ],
)
def test_a_second_value_for_an_option_with_one_is_refused(words):
    with pytest.raises(SystemExit, match="2"):
        main(words.split())


def test_options_with_many_values_keep_them_all():
    words = "explain in.yaml --contaminated a/v b/v --contaminated c/v --reference a=1+-1 --reference b=2+-1"
    found = _parser().parse_args(words.split())
    assert (found.contaminated, found.reference) == (["a/v", "b/v", "c/v"], ["a=1+-1", "b=2+-1"])
    assert _parser().parse_args(["explore", "x", "--correlation", "0.1", "--correlation", "0.2"]).correlations == [
        0.1,
        0.2,
    ]


@pytest.mark.parametrize(
    ("fault", "message"), [(MemoryError(), "Out of memory"), (PermissionError(13, "Denied", "in.yaml"), "in.yaml")]
)
def test_a_failure_of_the_system_gives_one_line(monkeypatch, capsys, fault, message):
    def fail(**settings):
        raise fault

    monkeypatch.setattr("cobaya_fisherbias.fitting.command.fit", fail)
    assert main(["fit", "in.yaml"]) == 1
    assert message in capsys.readouterr().err


def test_the_files_of_this_run_are_listed(tmp_path, capsys):
    path = written({"likelihood": {"toy": "lambda a: -a**2"}, "params": {"a": flat(0)}}, tmp_path / "in.yaml")
    assert main(["predict", path, "-o", f"{tmp_path}/run"]) == 0
    assert capsys.readouterr().out.endswith(f"Saved: {tmp_path}/run.predict.json\n")
    assert main(["predict", path]) == 0
    assert "Saved" not in capsys.readouterr().out


def test_an_input_saved_on_windows(tmp_path):
    (path := tmp_path / "windows.yaml").write_bytes(
        b"\xef\xbb\xbf" + yaml.safe_dump(quick(truth={"m_1": 0.1})).replace("\n", "\r\n").encode()
    )
    assert fb.predict(path).chi2 == pytest.approx(fb.predict(quick(truth={"m_1": 0.1})).chi2)


def test_cobaya_run_forecasts_fits_and_reports_mistakes(tmp_path):
    info = quick(truth={"A_IA": 0.2})
    expected = fb.fit(info)
    info["theory"]["cobaya_fisherbias.Fisher"] = {"output": str(tmp_path / "run")}
    done = run(
        "cobaya-run", written(info | {"sampler": {"evaluate": None}}, tmp_path / "a.yaml"), "-o", tmp_path / "run"
    )
    assert "Fisher forecast of 2 parameters" in done.stdout, done.stdout + done.stderr
    assert np.sqrt(np.loadtxt(tmp_path / "run.forecast.covmat")[1, 1]) == pytest.approx(
        fb.load_result(tmp_path / "run.forecast.json").sigma["ns"]
    )
    info["sampler"] = {"cobaya_fisherbias.BestFit": {"start": {"ns": 1.05}}}
    done = run("cobaya-run", written(info, tmp_path / "b.yaml"), "-o", tmp_path / "best")
    assert done.returncode == 0, done.stdout + done.stderr
    assert np.loadtxt(tmp_path / "best.minimum.txt")[3] == pytest.approx(
        expected.best_fit["ns"], abs=0.02 * expected.sigma["ns"]
    )
    info["likelihood"][TWO_POINT]["covariance"] = "gauss"
    done = run("cobaya-run", written(info, tmp_path / "c.yaml"), cwd=tmp_path)
    assert done.returncode == 1
    assert "Did you mean 'gaussian'" in done.stdout
    assert "Traceback" not in done.stdout + done.stderr
