"""The hash that tells whether two runs had the same inputs."""

import importlib
import os
import subprocess
import sys

import numpy as np
import pytest
from support import flat

import cobaya_fisherbias as fb
from cobaya_fisherbias.inputs.fingerprint import digest

IMPORTS = "import dataclasses, functools, numpy as np, scipy.interpolate, scipy.special, scipy.stats\n"
# Each defines `f`, whose behaviour depends on what takes the place of N.
PROGRAMS = {
    "constant": "f = lambda x: N * x",
    "attribute name": "f = lambda x: np.logN(x)",
    "global": "scale = N\nf = lambda x: scale * x",
    "global of an inner function": "scale = N\nf = lambda xs: [scale * x for x in xs]",
    "global array's shape": "a = np.ones(20).reshape(N, -1)\nf = lambda: a",
    "global with odd keys": "table = {(0, 1): {'a', 'b', 'c', N}}\nf = lambda: table",
    "recursive helper": "def g(n): return g(n - 1) if n else N\nf = lambda n: g(n)",
    "closure": "f = (lambda g: lambda x: g(x))(np.logN)",
    "default": "def f(x, scale=N): return scale * x",
    "keyword default": "def f(x, *, scale=N): return scale * x",
    "function attribute": "def f(): return f.scale\nf.scale = N",
    "partial": "f = functools.partial(scipy.special.jv, N)",
    "cached": "f = functools.cache(lambda x: N * x)",
    "vectorized": "f = np.vectorize(lambda x: N * x)",
    "bound method": "class C:\n def m(self): return self.a\nc = C()\nc.a = N\nf = c.m",
    "callable object": "class C:\n def __call__(self): return N\nf = C()",
    "inherited property": "class B:\n p = property(lambda self: N)\nclass C(B): pass\nf = C()",
    "dataclass": "@dataclasses.dataclass\nclass C:\n origin: int\nf = C(N)",
    "spline": "s = scipy.interpolate.CubicSpline([0, 1], [0, N])\nf = lambda x: s(x)",
    "distribution": "from scipy.stats import norm\nf = lambda x: norm.logpdf(x, N)",
    "frozen distribution": "f = scipy.stats.multivariate_normal([0, N]).logpdf",
    "astropy's cosmology": "from astropy.cosmology import Planck18 as p\nf = lambda: p.H(N)",
    "generator": "rng = np.random.default_rng(N)\nf = lambda: rng.normal()",
}


def defined(program, number):
    namespace = {"__name__": "__main__"}
    exec(IMPORTS + program.replace("N", str(number)), namespace)
    return namespace["f"]


@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_the_hash_changes_with_what_a_function_does_and_only_then(program):
    first, again, other = (digest({"function": defined(program, number)}) for number in (2, 2, 10))
    assert first == again != other


def test_the_hash_is_the_same_in_every_process():
    code = (
        "from cobaya_fisherbias.inputs.fingerprint import digest\n"
        f"for program in {list(PROGRAMS.values())}:\n"
        f"    exec({IMPORTS!r} + program.replace('N', '2'), names := {{'__name__': '__main__'}})\n"
        "    print(digest(names['f']))"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": "7"}, text=True)
    assert printed.split() == [digest(defined(program, 2)) for program in PROGRAMS.values()]


@pytest.mark.parametrize(
    "program",
    ["f = lambda: eval('scale')", "g = (i for i in [1])\nf = lambda: next(g)"],
)
def test_what_cannot_be_seen_through_matches_nothing(program):
    function = defined(program, 2)
    assert digest(function) != digest(function)


def test_the_file_that_a_function_names_counts(tmp_path):
    path, hashes = tmp_path / "table.txt", []
    for text in "112":
        path.write_text(text)
        hashes.append(digest(lambda: np.loadtxt(path)))
    assert hashes[0] == hashes[1] != hashes[2]


def test_an_open_archive_counts_by_its_arrays(tmp_path):
    hashes = []
    for number in (1, 1, 2):
        np.savez(tmp_path / "table.npz", x=[number])
        with np.load(tmp_path / "table.npz") as archive:
            hashes.append(digest(lambda: archive["x"]))
    assert hashes[0] == hashes[1] != hashes[2]


@pytest.mark.parametrize("reading", ["os.getenv('SCALE')", "os.environ['SCA' + 'le'.upper()]"])
def test_the_environment_counts_for_code_that_reads_it(monkeypatch, reading):
    function, hashes = defined(f"import os\nf = lambda: {reading}", 2), []
    for text in "112":
        monkeypatch.setenv("SCALE", text)
        hashes.append(digest(function))
    assert hashes[0] == hashes[1] != hashes[2]


def test_an_edit_of_a_likelihood_that_the_input_only_names_counts(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "edited_scale.py").write_text("SCALE = 1")
    (tmp_path / "edited_likelihood.py").write_text(
        "from cobaya.likelihood import Likelihood\n"
        "class Mine(Likelihood):\n"
        "    params = {'a': None}\n"
        "    def logp(self, a, _derived=None):\n"
        "        from edited_scale import SCALE\n"
        "        return -SCALE * a**2\n"
    )
    info = {"likelihood": {"edited_likelihood.Mine": None}, "params": {"a": flat(0)}, "output": str(tmp_path / "run")}
    fb.predict(info)
    fb.predict(info)
    importlib.import_module("edited_scale").SCALE = 2  # χ² at the ref stays zero
    with pytest.raises(fb.FisherBiasError, match="other inputs"):
        fb.predict(info)


def test_typed_numbers_keep_the_hash_that_names_their_files():
    assert digest([("S8", "omegam"), np.array([0.8, 0.3]), np.eye(2)]) == "fdae35680d1cb487b1b9280a"
