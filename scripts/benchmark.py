"""Time the model, and whole commands from nothing, in units of one bare single-thread CAMB run."""

import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from inputs import FILES, TWO_POINT, case, data_path, example, flat, on_surrogate, planck_chain, published, run_parts
from tabulate import tabulate

import yaml

HERE = Path(__file__).resolve().parent
HAS_DATA = "FISHERBIAS_REFERENCE_DATA" in os.environ
PROGRAMS = {
    "fisherbias": "cobaya_fisherbias.cli:main",
    "cobaya-run": "cobaya.run:run_script",
    "python": "benchmark:in_python",
    "again": "benchmark:in_turn",
}
BARE_CAMB = """
import camb, timeit
p = camb.set_params(H0=67.27, ombh2=0.0223, omch2=0.12, mnu=0, halofit_version="takahashi", WantCls=False)
p.set_matter_power(redshifts=[3, 2, 1, 0.5, 0], kmax=20, nonlinear=True, silent=True)
print(min(timeit.repeat(lambda: camb.get_results(p).get_nonlinear_matter_power_spectrum(), number=1, repeat=3)))
"""
PLANCK = "--reference S8=0.832+-0.013 omegam=0.3153+-0.0073"
OTHER = "--reference S8=0.8+-0.01 omegam=0.3+-0.008"


def in_python():
    """The job `python FUNCTION INPUT`."""
    import cobaya_fisherbias

    getattr(cobaya_fisherbias, sys.argv[1])(sys.argv[2])


def measure(info, command, folder):
    """Seconds, GB of the largest process, transfer functions computed, and the share of processor time outside CAMB."""
    program, *words = command.split()
    path, log = folder / "job.yaml", folder / "log"
    path.write_text(yaml.safe_dump(info, sort_keys=False))
    log.write_text("")
    words.insert(program != "cobaya-run", str(path))
    start = time.perf_counter()
    with (folder / "printed").open("w") as printed:
        job = subprocess.Popen(
            [sys.executable, HERE / "probe.py", log, PROGRAMS[program], *words],
            cwd=folder,
            stdout=printed,
            stderr=printed,
        )
        _, status, usage = os.wait4(job.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        raise SystemExit(f"{command} failed:\n{(folder / 'printed').read_text()}")
    if program == "again":
        seconds = float((folder / "seconds").read_text())
    spent = defaultdict(list)
    for kind, value in map(str.split, log.read_text().splitlines()):
        spent[kind].append(float(value))
    outside = 1 - sum(map(sum, spent.values())) / (usage.ru_utime + usage.ru_stime)
    return seconds, usage.ru_maxrss / 1e6, len(spent["transfer"]), outside


def report(jobs):
    one_thread = os.environ | {"OMP_NUM_THREADS": "1"}
    unit, rows = float(subprocess.check_output([sys.executable, "-c", BARE_CAMB], env=one_thread)), []
    with tempfile.TemporaryDirectory() as folder:
        for name, info, command in jobs:
            seconds, memory, transfers, outside = measure(info, command, Path(folder))
            rows.append(
                [
                    name,
                    " ".join(command.split()[:2]).removesuffix(" -o"),
                    f"{seconds:.1f}",
                    f"{seconds / unit:.1f}",
                    transfers,
                    f"{outside:.0%}",
                    f"{memory:.2f}",
                ]
            )
            print(*rows[-1], file=sys.stderr, flush=True)
    print(f"One CAMB run takes {unit:.2f} s.\n")
    print(
        tabulate(
            rows,
            ["input", "job", "seconds", "in CAMB runs", "runs made", "outside CAMB", "GB"],
            "github",
            disable_numparse=True,
        )
    )


def roman(name="roman_fourier", **options):
    return (published if HAS_DATA else example)(name, **options)


def model():
    """One likelihood evaluation."""
    subprocess.run([sys.executable, HERE / "benchmark_model.py"], check=True)


def commands():
    """Each command, and a forecast and a fit through each interface."""
    start = {"omegam": 0.3225, "As_1e9": 1.95, "ns": 0.98, "H0": 70.0, "A_IA": 0.68}
    with_fisher = roman() | {"theory": roman()["theory"] | {"cobaya_fisherbias.Fisher": None}}
    with_fit = roman() | {"sampler": {"cobaya_fisherbias.BestFit": {"start": start}}}
    jobs = [
        ("README", example("lsst_y1_ia"), "fisherbias explain --systematic A_IA -o readme"),
        ("Roman", roman(), "fisherbias forecast"),
        ("Roman", with_fisher, "cobaya-run -o forecast"),
        ("Roman", roman(), "python forecast"),
        ("Roman, from 3σ away", with_fit, "fisherbias fit"),
        ("Roman, from 3σ away", with_fit, "cobaya-run -o fit"),
        ("Roman, all systematics, best fits", roman(), f"fisherbias explain {PLANCK} --best-fits -o roman"),
        ("Roman, another reference", roman(), f"fisherbias explain {OTHER} --best-fits -o roman"),
        ("Roman", roman(), "fisherbias explore"),
        ("Roman, full covariance", roman(covariance="full"), "fisherbias predict"),
        ("Roman, real space, full covariance", roman("roman_real", covariance="full"), "fisherbias predict"),
    ]
    if HAS_DATA:
        kids, chain = published("kids1000"), data_path("chains-getdist-des-planck/Planck18TTTEEE")
        jobs += [
            ("KiDS-1000, best fits", kids, f"fisherbias explain --reference {planck_chain()} --best-fits -o kids"),
            ("KiDS-1000, another reference", kids, f"fisherbias explain --reference {chain} --best-fits -o kids"),
        ]
    report(jobs)


def explanations():
    """The whole catalogue against Planck, from posteriors."""
    jobs = [("Roman", roman(), "fisherbias explain --reference planck2018 -o roman")]
    if HAS_DATA:
        command = f"fisherbias explain --reference {planck_chain()}"
        jobs += [(name, case(name), f"{command} -o {name}") for name in ("kids1000", "decade_ngc", "des_y3")]
        jobs.append(("kids1000", case("kids1000"), "fisherbias sample -o chain"))
        jobs.append(("kids1000, from that chain", case("kids1000"), f"{command} --observed chain.sample.txt -o chain"))
    report(jobs)


def tomographic(bins, scales):
    """A harmonic 3x2pt mock with four nuisance parameters a bin."""
    survey = {"preset": "roman", "source": {"bins": bins}, "ell": {"bins": scales}}
    info = example("roman_fourier", survey=survey, ggl_exclude=None, cuts=None)
    info["params"] = {name: given for name, given in info["params"].items() if not name.startswith(("b_", "dz_", "m_"))}
    for stem, centre, sigma in (("b", 1.5, 1), ("dz", 0, 0.002), ("m", 0, 0.005), ("stretch", 1, 0.02)):
        prior = {"prior": {"dist": "norm", "loc": centre, "scale": sigma}, "ref": centre}
        info["params"] |= {f"{stem}_{i}": dict(prior) for i in range(1, bins + 1)}
    return info


def sizes():
    """Forecasts of small, large and unusual analyses."""
    tatt = {"A2_IA": flat(-5, 0.5, 5), "eta2_IA": flat(-5, 0, 5), "bias_ta": flat(0, 1, 2)}
    jobs = [
        ("3 bins", tomographic(3, 15)),
        ("20 bins, 9,450 points, 87 parameters", tomographic(20, 15)),
        ("24 bins, 18,000 points, 103 parameters", tomographic(24, 20)),
        ("LSST Y10, w0, wa and neutrinos", example("lsst_y10_3x2pt")),
        ("Roman, real space, TATT", example("roman_real", tatt)),
    ]
    if HAS_DATA:
        windows = example("lsst_y1_ia") | {"likelihood": {TWO_POINT: {"data": data_path("hsc-y1-cl-sacc/*.sacc")}}}
        jobs += [("HSC Y1 bandpowers", windows), ("DES Y1", example("des_y1", data=data_path(FILES["des_y1"])))]
    report([(name, info, "fisherbias forecast") for name, info in jobs])


def in_turn():
    """The job `again forecast INPUT`: a forecast, and then others of changed surveys. The slowest of those is timed."""
    import cobaya_fisherbias

    info = yaml.safe_load(Path(sys.argv[2]).read_text())
    cobaya_fisherbias.forecast(info)
    survey, seconds = info["likelihood"][TWO_POINT]["survey"], []
    for change in (
        {"area_deg2": 9000},
        {"n_source": 18, "source": {"z0": 0.1}},
        {"source": {"bins": 7}, "ell": {"bins": 12}},
    ):
        info["likelihood"][TWO_POINT]["survey"] = survey | change
        start = time.perf_counter()
        cobaya_fisherbias.forecast(info)
        seconds.append(time.perf_counter() - start)
    Path("seconds").write_text(str(max(seconds)))


def with_s8_prior(info):
    """The input with a Gaussian prior on the derived S8, as a likelihood."""
    prior = {"external": "lambda _self: -0.5 * ((_self.provider.get_param('sigma8') * "}
    prior["external"] += "(_self.provider.get_param('omegam') / 0.3) ** 0.5 - 0.832) / 0.013) ** 2"
    return info | {"likelihood": info["likelihood"] | {"S8": prior | {"requires": ["sigma8", "omegam"]}}}


def fits():
    """Fits of published data, and further forecasts in one process."""
    jobs = [("LSST Y10, another area, depth or binning", example("lsst_y10_3x2pt"), "again forecast")]
    if HAS_DATA:
        jobs += [
            ("Roman", roman(), "fisherbias fit"),
            ("KiDS-1000", published("kids1000"), "fisherbias fit"),
            ("KiDS-1000, with a prior on S8", with_s8_prior(published("kids1000")), "fisherbias fit"),
            ("DECADE, TATT", case("decade_ngc"), "fisherbias fit"),
        ]
    report(jobs)


def sampling():
    """Posteriors from nothing, with 5,000 effective samples; `validate` takes 10,000."""
    jobs = [(name, example(name), f"fisherbias validate -o {name}") for name in ("lsst_y1_ia", "lsst_y1_baryons")]
    jobs += [("Roman", roman(), "fisherbias sample"), ("Roman", on_surrogate(roman(), "posterior", 5000), "cobaya-run")]
    if HAS_DATA:
        jobs += [
            ("KiDS-1000", published("kids1000"), "fisherbias sample"),
            ("DES Y3, TATT", case("des_y3"), "fisherbias sample"),
        ]
    report(jobs)


if __name__ == "__main__":
    run_parts(__doc__, [model, commands, sizes, fits, sampling, explanations])
