"""One test for each thing that `cobaya_fisherbias.host` assumes of the insides of another library.

They use no survey and no command, so after an upgrade a failure here is the cause of those elsewhere.
"""

import logging
import sys
from contextlib import contextmanager
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import camb as bare_camb
import cobaya
import h5py
import numpy as np
import pytest
from cobaya.likelihood import Likelihood
from cobaya.log import LoggedError, exception_handler
from cobaya.sampler import Sampler
from cobaya.theory import Theory
from fastpt import FASTPT
from support import flat

from cobaya_fisherbias import host
from cobaya_fisherbias.cosmology.grids import RedshiftGrid
from cobaya_fisherbias.cosmology.source import CosmologyRequest
from cobaya_fisherbias.host import camb, camb_guard, classy, components, likelihoods, logs, nautilus, reading, run_infos
from cobaya_fisherbias.host.camb_stand_in import StandInCAMB
from cobaya_fisherbias.host.errors import InputError
from cobaya_fisherbias.host.fast_pt import AlignmentTerms
from cobaya_fisherbias.host.theories import TheorySource

COVERED = set()


def contract(module, *libraries):
    """Marks a test of what `host/MODULE.py` assumes of `libraries`, so that its failure says what to mend."""
    COVERED.add(module)

    @contextmanager
    def explained():
        try:
            yield
        except (Exception, pytest.fail.Exception) as error:
            installed = " or ".join(f"{name} {version(name)}" for name in libraries)
            raise AssertionError(f"{installed} has changed. Mend cobaya_fisherbias/host/{module}.py.") from error

    return explained()


def test_every_module_of_host_has_a_contract():
    assert {path.stem for path in Path(host.__file__).parent.glob("[!_]*.py")} == COVERED


# Cobaya's model.


class Doubling(Theory):
    params = {"a": None, "twice": {"derived": True}}  # noqa: RUF012
    calls = 0

    def calculate(self, state, want_derived=True, **values):
        self.calls += 1
        if values["a"] > 10:
            raise ValueError("too high")
        state["derived"] = {"twice": 2 * values["a"]}


class OfTwice(Likelihood):
    params = {"b": None}  # noqa: RUF012
    type = "toy"

    def get_requirements(self):
        return {"twice": None}

    def logp(self, _derived=None, **values):
        return -self.provider.get_param("twice") - values["b"]


def toy_input(**params):
    return {
        "theory": {"doubling": Doubling},
        "likelihood": {"alone": "lambda c: -c", "of_twice": OfTwice},
        "params": {"a": flat(1), "b": flat(2), "c": flat(3)} | params,
    }


@contract("components", "cobaya")
def test_components_follow_their_dependencies():
    model = cobaya.get_model(toy_input())
    steps = {step.component.get_name(): step for step in components.steps_of(model)}
    assert list(steps).index("doubling") < list(steps).index("of_twice")
    assert {name: step.reads for name, step in steps.items()} == {
        "doubling": {"a"},
        "of_twice": {"a", "b"},
        "alone": {"c"},
    }
    assert components.dependencies_of(model, model.likelihood["of_twice"]) == {model.theory["doubling"]}
    assert model.likelihood["of_twice"] in model.sampled_dependence["a"]
    assert model.likelihood["alone"] not in model.sampled_dependence["a"]


@contract("components", "cobaya")
def test_a_component_reuses_a_result_only_in_the_same_context():
    model = cobaya.get_model(toy_input())
    step = next(step for step in components.steps_of(model) if isinstance(step.component, Doubling))
    for context, calls in (("one", 1), ("one", 1), ("other", 2)):
        assert step.compute({"a": 4.0}, {"a": 4.0}, context)
        assert (step.component.calls, step.component.current_derived) == (calls, {"twice": 8})
    components.forget_results(step.component, keep=1)
    for value in (4.0, 5.0, 4.0):
        step.compute({"a": value}, {"a": value}, "other")
    assert step.component.calls == 5


@contract("components", "cobaya")
def test_a_failure_is_false_unless_errors_are_raised():
    model = cobaya.get_model(toy_input())
    assert model.loglike([11, 0, 0])[0] == -np.inf
    with components.raising_errors(model), pytest.raises(ValueError, match="too high"):
        model.loglike([11, 0, 0])
    assert components.evaluate_alone(model, model.likelihood["alone"], {"a": 11, "b": 0, "c": 3}) == -3


@contract("components", "cobaya")
def test_what_a_model_knows_of_its_parameters():
    model = cobaya.get_model(
        toy_input(
            a="lambda middle: middle + 1",
            middle={"value": "lambda x: 2 * x", "drop": True},
            x=flat(1) | {"drop": True, "periodic": True},
            last={"derived": "lambda first, b: first + b"},
            first={"derived": "lambda twice: -twice"},
        )
    )
    inputs, derived = components.input_functions(model), components.derived_functions(model)
    assert [(each.name, each.arguments, each.function(5)) for each in inputs] == [
        ("middle", ["x"], 10),
        ("a", ["middle"], 6),
    ]
    assert [(each.name, each.arguments) for each in derived] == [("first", ["twice"]), ("last", ["first", "b"])]
    assert components.periodic_parameters(model) == [model.prior.params.index("x")]
    assert components.chi2_sums(model) == {"chi2__toy": [1]}


@contract("components", "cobaya")
def test_a_theory_may_have_no_parameters():
    class Constant(Theory):
        def initialize_with_params(self):
            self.input_params = components.NoParameters()

        def calculate(self, state, want_derived=True, **values):
            state["derived"] = {"twice": 7}

        def get_can_provide_params(self):
            return ["twice"]

    info = {"theory": {"constant": Constant}, "likelihood": {"of_twice": OfTwice}, "params": {"b": flat(2)}}
    assert cobaya.get_model(info).loglike([1])[0] == -8


@contract("components", "cobaya")
def test_post_processing_is_recognised():
    seen = []

    class Watching(Likelihood):
        params = {"c": None}  # noqa: RUF012

        def initialize_with_provider(self, provider):
            seen.append(components.is_post_processing(provider.model))

        def logp(self, _derived=None, **values):
            return 0.0

    info = {"likelihood": {"alone": "lambda c: -c"}, "params": {"c": flat(3)}}
    cobaya.get_model(info | {"likelihood": {"one": None, "watching": Watching}})
    updated, sampler = cobaya.run(info | {"sampler": {"evaluate": {"N": 3}}})
    added = {"post": {"suffix": "more", "add": {"likelihood": {"watching": Watching}}}}
    cobaya.post(updated | added, sampler.products()["sample"])
    assert seen == [False, True]


# Cobaya's runs.


@components.on_resume(new=["length"], old=["width"])
class Idle(Sampler):
    length: int = 1
    width: int = 1
    depth: int = 1
    file_base_name = "idle"

    def run(self):
        self.drawn = components.seed_from(self)

    @classmethod
    def output_files_regexps(cls, output, info=None, minimal=False):
        return [(output.collection_regexp(name=None), None)]


class Diverting(Idle):
    @classmethod
    def get_modified_defaults(cls, defaults, input_options=None):
        output, info = run_infos.starting_run()
        if output:
            cls.started_with = info
            run_infos.divert_infos(output, {})
        return defaults


def run_of(kind, prefix=None, *, resume=False, **options):
    info = {"likelihood": {"alone": "lambda c: -c"}, "params": {"c": flat(3)}, "output": prefix and str(prefix)}
    return cobaya.run(info | {"sampler": {f"{__name__}.{kind.__name__}": options}}, resume=resume)[1]


@contract("components", "cobaya")
def test_a_samplers_seed_decides_its_draws():
    assert run_of(Idle, seed=1).drawn == run_of(Idle, seed=1).drawn != run_of(Idle, seed=2).drawn


@contract("components", "cobaya")
def test_a_resumed_run_takes_each_option_from_where_we_say(tmp_path):
    run_of(Idle, tmp_path / "run", length=2, width=2)
    (tmp_path / "run.1.txt").write_text("1 2 3\n")
    resumed = run_of(Idle, tmp_path / "run", resume=True, length=3, width=3)
    assert (resumed.length, resumed.width) == (3, 2)


@contract("run_infos", "cobaya")
def test_a_sampler_can_divert_the_info_files_before_they_are_written(tmp_path):
    output = run_of(Diverting, tmp_path / "run").output
    assert Diverting.started_with["params"]["c"] == flat(3)
    assert run_infos.is_diverted(output)
    assert b"lambda c" in run_infos.read_infos(output)["updated.yaml"]
    assert not list(tmp_path.glob("*.yaml"))


@contract("errors", "cobaya")
def test_our_error_stops_a_run_whose_hook_is_cobayas(monkeypatch):
    def refusing(c):
        raise InputError(logging.getLogger("toy"), "refused")

    monkeypatch.setattr(sys, "excepthook", sys.__excepthook__)
    info = {"likelihood": {"refusing": refusing}, "params": {"c": flat(3)}, "sampler": {"evaluate": None}}
    with pytest.raises(LoggedError, match="refused"):
        cobaya.run(info)
    assert sys.excepthook is exception_handler


@contract("logs", "cobaya")
def test_cobayas_routine_warning_is_the_one_that_we_hide(caplog, capsys):
    info = toy_input() | {"prior": {"tilt": "lambda a: -a"}}
    cobaya.model.Model(
        *(cobaya.input.update_info(info)[block] for block in ("params", "likelihood", "prior", "theory"))
    )
    assert [record.name for record in caplog.records if record.levelno == logging.WARNING] == ["prior"]
    capsys.readouterr()
    with logs.quietly():
        logging.root.handle(next(record for record in caplog.records if record.name == "prior"))
    assert not capsys.readouterr().err


@contract("likelihoods", "cobaya")
@pytest.mark.parametrize(
    ("module", "name", "defined_in"),
    [
        ("base_classes.bao", "BAO", {"logp": "BAO", "theory_fun": "BAO"}),
        ("base_classes.sn", "SN", {"logp": "SN", "alpha_beta_logp": "SN"}),
        ("sn.pantheonplus", "PantheonPlus", {"logp": "SN", "alpha_beta_logp": "PantheonPlus"}),
        ("sn.pantheonplusshoes", "PantheonPlusShoes", {"logp": "SN", "alpha_beta_logp": "PantheonPlusShoes"}),
        ("base_classes.des", "DES", {"logp": "DES", "chi_squared": "DES"}),
    ],
)
def test_cobayas_likelihoods_define_their_methods_where_we_look(module, name, defined_in):
    """`test_adapters.py` checks that their vectors give their χ²."""
    kind = getattr(import_module(f"cobaya.likelihoods.{module}"), name)
    for method, owner in ({"calculate": "Likelihood"} | defined_in).items():
        assert likelihoods._defined_in(getattr(kind, method)) == owner


# CAMB and its wrapper.

Z = np.array([0.0, 0.5, 1.0, 2.0])
POINT = {"H0": 67.0, "ombh2": 0.022, "omch2": 0.12, "As": 2e-9}
POWER = {"Pk_grid": {"z": Z, "k_max": 2.0, "nonlinear": True}, "Hubble": {"z": Z}}


class Asking(Likelihood):
    wanted: dict = POWER

    def get_requirements(self):
        return self.wanted

    def logp(self, _derived=None, **values):
        return 0.0


def camb_model(wanted=POWER, kind="camb", **extra_args):
    theory = {"camb": {"extra_args": extra_args} | ({} if kind == "camb" else {"external": kind})}
    params = {name: flat(value, value / 2) for name, value in POINT.items()} | {"sigma8": None}
    if "Pk_grid" not in wanted:
        del params["sigma8"], params["As"]
    return cobaya.get_model(
        {"theory": theory, "likelihood": {"asking": {"external": Asking, "wanted": wanted}}, "params": params}
    )


def power_at(model, **changes):
    model.loglike(POINT | changes)
    return model.provider.get_Pk_grid()[2]


@contract("camb", "cobaya", "camb")
def test_the_wrapper_keeps_cambs_settings_where_we_read_them():
    given = {"halofit_version": "takahashi", "nrun": 0.01, "nnu": 3.2}
    model = camb_model(**given)
    theory = camb.camb_of(model)
    assert camb.fixed_arguments(theory).items() >= given.items()
    assert camb.halofit_version(theory) == "takahashi"
    assert camb.halofit_version(camb.camb_of(camb_model())) == bare_camb.nonlinear.halofit_default
    assert set(camb.camb_inputs(theory)) == set(POINT)
    assert camb.power_reach(theory) == 2
    assert camb.product_redshifts(theory, camb.power_key(nonlinear=True)).tolist() == Z.tolist()
    assert {key if isinstance(key, str) else key[0] for key in camb.product_keys(theory)} == set(POWER)
    assert Path(camb.camb_location(theory)) == Path(bare_camb.__file__).parent


@contract("camb", "cobaya", "camb")
def test_cambs_defaults_stand_in_its_signatures():
    defaults = camb.camb_defaults(camb_model(nnu=3.2))
    assert defaults.items() >= {"mnu": 0.06, "omk": 0, "w": -1, "wa": 0, "nrun": 0, "HMCode_logT_AGN": 7.8}.items()
    assert "nnu" not in defaults


@contract("camb", "cobaya")
def test_the_helper_knows_whether_it_needs_perturbations():
    for wanted, expected in ((POWER, False), ({"Hubble": {"z": Z}}, True)):
        assert any(map(camb.is_background_only, camb.camb_components(camb_model(wanted)))) == expected


@contract("camb", "camb")
@pytest.mark.parametrize("halofit", ["takahashi", "mead2016", "mead2020", "mead2020_feedback"])
def test_each_non_linear_model_reads_the_parameters_that_we_say(halofit):
    results = camb.bare_results(h=0.7, omegam=0.3, omegab=0.05, omegak=0, sigma8=0.8, z=Z, k_max=10)

    def power(**values):
        results.Params.NonLinearModel.set_params(halofit_version=halofit, **values)
        results.power_spectra_from_transfer()
        return results.get_linear_matter_power_spectrum(nonlinear=True)[2]

    for name, value in {"HMCode_logT_AGN": 8.2, "HMCode_A_baryon": 2.5, "HMCode_eta_baryon": 0.7}.items():
        assert np.array_equal(power(), power(**{name: value})) == (halofit not in camb.HMCODE_VERSIONS[name])
    assert results.get_sigma8_0() == pytest.approx(0.8, rel=1e-6)


@contract("camb", "cobaya")
def test_a_state_can_be_taken_apart_and_installed():
    model = camb_model()
    theory, first = camb.camb_of(model), power_at(model)
    products, sigma8 = camb.products_of(theory), theory.get_param("sigma8")
    assert not np.array_equal(power_at(model, H0=72), first)
    derived = {key[1]: value for key, value in products.items() if key[0] == "derived"}
    camb.install_state(theory, camb.state_from(theory, products.__getitem__, derived), POINT)
    assert np.array_equal(theory.get_Pk_grid()[2], first)
    assert (theory.get_param("sigma8"), theory.get_Hubble(0.0)) == pytest.approx((sigma8, 67))


@contract("camb", "cobaya")
def test_derived_parameters_can_be_asked_for_later():
    model = camb_model(mnu=0)
    camb.record_derived(theory := camb.camb_of(model), ["omegam"])
    model.loglike(POINT)
    assert camb.extra_derived(theory, ["omegam"]) == pytest.approx({"omegam": 0.142 / 0.67**2})


@contract("camb", "cobaya")
def test_remembered_redshifts_give_the_wrappers_own_values():
    model = camb_model()
    theory = camb.camb_of(model)
    model.loglike(POINT)
    expected = theory.get_Hubble(Z[[2, 1]])
    camb.remember_redshifts(theory)
    assert np.array_equal(theory.get_Hubble(Z[[2, 1]]), expected)
    assert theory._get_z_dependent._indices
    with pytest.raises(LoggedError, match="not computed"):
        theory.get_Hubble(0.7)


@contract("camb", "cobaya", "camb")
def test_shared_transfers_give_each_model_its_own_power():
    expected = [power_at(camb_model(), H0=69.5, As=amplitude) for amplitude in (2e-9, 2.5e-9)]
    one, other = camb_model(), camb_model()
    for model, amplitude, power in zip((one, other), (2e-9, 2.5e-9), expected, strict=True):
        camb.share_transfers(model)
        assert power_at(model, H0=69.5, As=amplitude) == pytest.approx(power, rel=1e-12)
    assert camb.current_results(one) is camb.current_results(other)


@contract("camb_guard", "cobaya")
def test_a_check_comes_before_camb_and_fails_the_point():
    model = camb_model()
    camb_guard.guard_camb(model)
    assert model.loglike(POINT)[0] == 0
    with components.raising_errors(model), pytest.raises(Exception, match="physical range"):
        model.loglike(POINT | {"H0": 0.7})
    assert model.loglike(POINT | {"H0": 0.7})[0] == -np.inf


@contract("camb_stand_in", "cobaya")
def test_a_stand_in_takes_cambs_requests_and_can_become_exact():
    class Exact(StandInCAMB):
        def initialize_with_provider(self, provider):
            super().initialize_with_provider(provider)
            self.become_exact()

        def calculate(self, state, want_derived=True, **values):
            return self.calculate_exactly(state, want_derived, values)

    model = camb_model(kind=Exact)
    assert len(model.theory) == 1
    assert np.array_equal(power_at(model), power_at(camb_model()))


@contract("theories", "cobaya", "camb")
def test_camb_takes_and_forgets_a_parameter_that_its_model_leaves_out():
    source = TheorySource(camb_model(), {})
    for extras in ({"w": -0.8, "nrun": 0.02}, {}):
        assert source.move_to(POINT | extras)
        assert source.camb.get_Pk_grid()[2] == pytest.approx(power_at(camb_model(**extras)), rel=1e-9)
    assert {"H0", "w"} <= source.slow_names and not {"As", "nrun"} & source.slow_names


@pytest.mark.parametrize("code", ["camb", "classy"])
def test_a_theory_takes_requests_after_its_model_is_built(code):
    pytest.importorskip(code)
    request = CosmologyRequest(RedshiftGrid(2.0, 20), k_max=5.0, linear=False, may_extend=False)
    densities = {"camb": ("ombh2", "omch2"), "classy": ("omega_b", "omega_cdm")}[code]
    settings = {"camb": {"mnu": 0}, "classy": {"non_linear": "halofit"}}[code]
    with contract("reading", "cobaya", code):
        like = {"external": Asking, "wanted": reading.requirements(request)}
        params = {"H0": flat(70, 10)} | dict(zip(densities, (0.0245, 0.1225), strict=True))
        model = cobaya.get_model(
            {"theory": {code: {"extra_args": settings}}, "likelihood": {"a": like}, "params": params}
        )
        reader = reading.TheoryReader(model.provider, request)
        reader.provide_linear_power()
        model.loglike([70])
        found = reader.cosmology()
        assert (found.h, found.omegam, found.omegab, found.omegak) == pytest.approx((0.7, 0.3, 0.05, 0), abs=1e-6)
        assert found.ln_power.shape == found.ln_linear.shape and found is reader.cosmology()


COVERED.add("reading")  # its test names the library only when it runs


@contract("classy", "cobaya", "classy")
def test_class_has_its_own_table_where_it_reaches_and_the_linear_one_beyond():
    pytest.importorskip("classy")
    wanted = {"Pk_grid": {"z": [0, 3], "k_max": 2.0, "nonlinear": [True, False]}}
    info = {"likelihood": {"a": {"external": Asking, "wanted": wanted}}, "params": {"A_s": flat(2e-9, 1.9e-9)}}
    native, ours = (
        cobaya.get_model(info | {"theory": {"classy": {"extra_args": {"non_linear": "halofit"}}}}) for _ in "12"
    )
    for model in (native, ours):
        classy.lengthen_table(model.theory["classy"], 3.5, {})
    classy.continue_non_linear(ours.theory["classy"])
    assert native.loglike([2e-9])[0] == ours.loglike([2e-9])[0] == 0
    assert ours.provider.get_Pk_grid()[2] == pytest.approx(native.provider.get_Pk_grid()[2], rel=1e-12)
    assert (native.loglike([5e-10])[0], ours.loglike([5e-10])[0]) == (-np.inf, 0)
    k, z, power = ours.provider.get_Pk_grid()
    linear = ours.provider.get_Pk_grid(nonlinear=False)[2]
    own = ours.theory["classy"].classy.get_pk_all(k, z)
    assert own[z.argmax()] == pytest.approx(linear[z.argmax()], rel=1e-10)
    assert (power / own).max() > 1.1


# Nautilus and FAST-PT.


@contract("nautilus", "nautilus-sampler")
def test_nautilus_keeps_its_shells_and_checkpoint_as_we_read_them(tmp_path):
    def likelihood(points):
        return -50 * (points[:, 0] - 0.5) ** 2, points[:, 0]

    file = tmp_path / "run.hdf5"
    settings = {"n_live": 200, "n_networks": 0, "seed": 0, "filepath": file}
    sampler = nautilus.cube_sampler(likelihood, 1, **settings)
    assert nautilus.is_exploring(sampler)
    sampler.run(n_eff=500)
    assert not nautilus.is_exploring(sampler) and not file.exists()
    points, values = nautilus.best_points(sampler, 5)
    assert np.array_equal(values, likelihood(points)[0]) and values.min() > -0.001
    assert nautilus.share_of_volume(sampler, lambda _, blobs: blobs < 0.5) == pytest.approx(0.5, abs=0.1)
    image = nautilus.checkpoint_image(sampler, file)
    assert not file.exists()
    file.write_bytes(image.getvalue())
    assert h5py.is_hdf5(file)
    assert nautilus.cube_sampler(likelihood, 1, **settings).log_z == sampler.log_z
    kept = nautilus.kept_points(sampler)
    nautilus.enlarge_batches(sampler, 333)
    sampler.run(n_eff=1e9, n_like_max=sampler.n_like + 1)
    assert nautilus.kept_points(sampler) == kept + 333


@contract("fast_pt", "fast-pt")
def test_our_sums_give_fast_pts_own_terms():
    k = np.geomspace(1e-4, 1e2, 200)
    power = 2e4 * (k / 0.02) / (1 + (k / 0.02) ** 1.8) ** 2
    solver = FASTPT(k, low_extrap=-5, high_extrap=3, n_pad=100)
    ours = AlignmentTerms(solver, 0.75)(power)
    names = {"IA_ta": "a00e c00e a0e0e a0b0b", "IA_tt": "ae2e2 ab2b2", "IA_mix": "a0e2 b0e2 d0ee2 d0bb2"}
    for method, terms in names.items():
        for name, theirs in zip(terms.split(), getattr(solver, method)(power, C_window=0.75), strict=True):
            assert np.abs(ours[name] - theirs).max() < 1e-7 * np.abs(theirs).max(), name
