"""Other people's likelihoods as vectors, against Cobaya's own log-likelihoods on small files."""

from typing import ClassVar

import numpy as np
import pytest
from cobaya import get_model
from cobaya.likelihood import Likelihood
from cobaya.likelihoods.base_classes import BAO, SN
from cobaya.likelihoods.sn.union3 import Union3
from cobaya.theory import Theory
from hypothesis import given
from hypothesis import strategies as st
from support import Toy, evaluated, flat, toy

import cobaya_fisherbias as fb
from cobaya_fisherbias import FisherBiasError
from cobaya_fisherbias.inference.blocks import FreeOffsets, with_offset_restored

SIZE = 12
Z = np.geomspace(0.005, 1.2, SIZE)
PARAMS = {"hubble": flat(70, 20), "q": flat(0.3, 0.25)}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Cobaya looks for its downloads even where a likelihood is given files of its own."""
    for kind in (BAO, SN):
        monkeypatch.setattr(kind, "install_options", {})
    return tmp_path


def distance(z, hubble=70.0, q=0.3):
    return 3e5 / hubble * z / (1 + q * z) / (1 + z)


class Expansion(Theory):
    params: ClassVar = {"hubble": None, "q": None}

    def get_can_provide_params(self):
        return ["rdrag"]

    def calculate(self, state, want_derived=True, **values):
        state["values"], state["derived"] = values, {"rdrag": 147.0}

    def get_angular_diameter_distance(self, z):
        return distance(np.atleast_1d(z), **self.current_state["values"])


def random_covariance(size, seed=0):
    modes = 0.05 * np.random.default_rng(seed).standard_normal((size, 3))
    return modes @ modes.T + np.diag(np.linspace(0.05, 0.2, size) ** 2)


def supernovae(folder, name, **options):
    """An input for one of Cobaya's supernova likelihoods. The table holds the columns of every one of them."""
    covariance, moduli = random_covariance(SIZE), 5 * np.log10((1 + Z) ** 2 * distance(Z)) + 25
    magnitudes = np.random.default_rng(1).multivariate_normal(moduli - 19.3, covariance)
    first_two, mass = np.arange(SIZE) < 2, 9 + 2 * (np.arange(SIZE) % 2)
    columns = {"zcmb": Z, "zhd": Z, "zhel": 1.001 * Z, "is_calibrator": first_two, "ceph_dist": moduli + 0.1}
    columns |= dict.fromkeys(["mb", "m_b_corr", "mu"], magnitudes) | {"3rdvar": mass}
    errors = "dz dmb dx1 dcolor muerr muerr_final muerr_vpec muerr_sys idsurvey probia_beams x1 color"
    columns |= dict.fromkeys([*errors.split(), "cov_m_s", "cov_m_c", "cov_s_c"], np.full(SIZE, 1e-3))
    separator, rows = "," if "des" in str(name) else " ", slice(2 if name == "sn.desdovekie" else 0, None)
    table = np.column_stack(list(columns.values()))[rows]
    np.savetxt(folder / "table.txt", table, delimiter=separator, header=separator.join(columns), comments="#")
    np.savetxt(folder / "cov.txt", covariance.ravel())
    np.savez(folder / "cov.npz", [SIZE - 2], np.linalg.inv(covariance[2:, 2:])[np.triu_indices(SIZE - 2)])
    matrix = "cov.npz" if name == "sn.desdovekie" else "cov.txt"
    lines = ["data_file = table.txt", "has_mag_covmat = T", f"mag_covmat_file = {matrix}"]
    (folder / "sn.dataset").write_text("\n".join([*lines, "stretch_covmat_file = cov.txt"]))
    like = {"dataset_file": str(folder / "sn.dataset"), **options}
    return {
        "theory": {"expansion": Expansion},
        "likelihood": {name: like} if isinstance(name, str) else {"mine": {"external": name, **like}},
        "params": PARAMS | ({"Mb": flat(-19.3, 1)} if options.get("use_abs_mag") else {}),
    }


def bao(folder, kind=BAO, redshifts=(0.3, 0.6, 1.0), **options):
    rows = [f"{z} {1.01 * (1 + z) * distance(z) / 147} 0.2 DM_over_rs" for z in redshifts]
    (folder / "bao.txt").write_text("\n".join(rows))
    like = {"external": kind, "path": str(folder), "measurements_file": "bao.txt", **options}
    return {"theory": {"expansion": Expansion}, "likelihood": {"bao": like}, "params": PARAMS}


def assert_cobayas_chi2(info):
    analysis, model = evaluated(info)[0], get_model(info)
    steps = np.random.default_rng(2).uniform(-0.2, 0.2, (5, len(analysis.names)))
    points = analysis.centre + steps * analysis.prior.width
    ours = np.sum(analysis.whiten(analysis.evaluate(points).vectors - analysis.data) ** 2, axis=1)
    theirs = np.array([-2 * model.loglike(point)[0] for point in points])
    assert np.ptp(theirs) > 1
    assert np.diff(ours) == pytest.approx(np.diff(theirs), abs=1e-6)


@pytest.mark.parametrize("use_abs_mag", [False, True])
@pytest.mark.parametrize(
    ("name", "points", "dataset"),
    [
        ("sn.union3", SIZE, {}),
        ("sn.desy5", SIZE, {}),
        ("sn.desdovekie", SIZE - 2, {}),
        ("sn.pantheonplus", SIZE - 2, {}),
        ("sn.pantheonplusshoes", SIZE, {}),
        ("sn.pantheon", SIZE, {}),
        ("sn.pantheon", SIZE, {"twoscriptmfit": "T"}),
    ],
)
def test_supernovae_are_vectors_with_cobayas_chi2(folder, name, points, dataset, use_abs_mag):
    info = supernovae(folder, name, use_abs_mag=use_abs_mag, dataset_params=dataset)
    assert_cobayas_chi2(info)
    prediction = fb.predict(info)
    assert len(prediction.theory) == points
    # The data were drawn about this model, with an absolute magnitude that the model must not leave in the residuals.
    assert 0.3 < np.std((prediction.data - prediction.theory) / prediction.sigma) < 2
    assert np.abs(prediction.data - prediction.theory).max() < 0.6


@given(seed=st.integers(0, 1000), restored=st.booleans())
def test_errors_are_the_scatter_of_the_residuals_after_a_free_offset(seed, restored):
    covariance, ones = random_covariance(6, seed), np.ones((6, 1))
    # An offset with a very wide prior is a free one.
    marginalised = np.linalg.inv(covariance + 1e6)
    precision = with_offset_restored(marginalised) if restored else np.linalg.inv(covariance)
    offsets = FreeOffsets(np.zeros(6), precision, ones)
    response = np.column_stack([offsets.fitted(model) for model in np.eye(6)])
    block = offsets.block()
    assert block.sigma**2 == pytest.approx((response @ covariance @ response.T).diagonal(), rel=1e-5)
    assert block.whiten(np.eye(6)) @ block.whiten(np.eye(6)).T == pytest.approx(marginalised, abs=1e-4)


def test_gaussian_bao_is_a_vector(folder):
    assert_cobayas_chi2(bao(folder))


class Tempered(Union3):
    def alpha_beta_logp(self, lumdists, **values):
        return super().alpha_beta_logp(lumdists, **values) / 4


class TemperedLater(Union3):
    def calculate(self, state, want_derived=True, **values):
        super().calculate(state, want_derived, **values)
        state["logp"] /= 4


class TemperedBAO(BAO):
    def initialize(self):
        super().initialize()
        gaussian = self.logpdf
        self.logpdf = lambda theory: gaussian(theory) / 4


@pytest.mark.parametrize("kind", [Tempered, TemperedLater, TemperedBAO])
def test_a_subclass_gets_the_errors_of_its_own_likelihood(folder, kind):
    write, parent = (bao, BAO) if kind is TemperedBAO else (supernovae, Union3)
    errors = []
    for each in (parent, kind):
        info = write(folder, each) | {"params": {"hubble": 70, "q": flat(0.3, 0.7)}}
        errors.append(fb.fit(info).sigma["q"])
    assert errors[1] == pytest.approx(2 * errors[0], rel=0.03)


def test_likelihoods_that_are_not_gaussian_have_no_vector(folder):
    np.savetxt(folder / "chi2.txt", np.linspace(-3, 3, 30) ** 4)
    tabulated = bao(folder, redshifts=[0.3], prob_dist="chi2.txt", prob_dist_bounds=[5, 11])
    jla = supernovae(folder, "sn.jla", dataset_params={"has_stretch_covmat": "T"})
    jla["params"] = PARAMS | {"alpha_jla": 0.14, "beta_jla": 3.1}
    for info in (tabulated, jla):
        prediction = fb.predict(info)
        assert len(prediction.theory) == 0
        assert prediction.chi2 == pytest.approx(-2 * get_model(info).loglike([70, 0.3])[0])


class WithPrior(Toy):
    def logp(self, _derived=None, **values):
        return super().logp(**values) - 1.5 * values["x"] ** 2


class WithPriorAndNoVector(WithPrior):
    fisherbias_vector = False


def test_a_likelihood_that_is_not_the_gaussian_of_its_vector_is_refused():
    info = toy(lambda x: [x], [0.0], {"x": flat(0)})
    info["likelihood"]["toy"]["external"] = WithPrior
    with pytest.raises(FisherBiasError, match=r"toy is not the Gaussian of its vector.*fisherbias_vector = False"):
        fb.forecast(info)
    info["likelihood"]["toy"]["external"] = WithPriorAndNoVector
    assert fb.forecast(info).sigma["x"] == pytest.approx(0.5, rel=1e-3)


def parabola(**members):
    members |= {"params": {"x": None}, "logp": lambda self, x, _derived=None: -2 * x**2}
    return {"likelihood": {"mine": type("Mine", (Likelihood,), members)}, "params": {"x": flat(0)}}


@pytest.mark.parametrize(
    "members", [{"measurement": 0.81}, {"get_covariance": lambda self: np.eye(1), "get_data_vector": lambda self: [0]}]
)
def test_names_that_anybody_may_use_mean_nothing(members):
    assert fb.forecast(parabola(**members)).sigma["x"] == pytest.approx(0.5, rel=1e-3)


@pytest.mark.parametrize("missing", ["get_data_vector", "get_covariance"])
def test_part_of_the_protocol_is_refused(missing):
    present = {"get_model_vector", "get_data_vector", "get_covariance"} - {missing}
    with pytest.raises(FisherBiasError, match=rf"but not {missing}\(\)"):
        fb.forecast(parabola(**dict.fromkeys(present, lambda self: np.eye(1))))


def test_headlines_give_likelihoods_without_points_apart():
    info = toy(lambda x: [x, x], [1, -1], {"x": flat(0)})
    info["likelihood"]["toy"]["input_params"] = ["x"]
    info["likelihood"]["other"] = "lambda x: -3.5 - x**2"
    for result in (fb.predict(info), fb.fit(info)):
        assert "χ² = 2.000 for 2 points and −2 ln L = 7.000 for other" in result.headline()
        assert result.chi2 == pytest.approx(9)
    assert fb.predict(parabola()).headline().startswith("−2 ln L = 0.000 for mine")


def test_a_cut_inside_a_likelihood_with_a_vector_is_refused():
    class Cut(Toy):
        def logp(self, _derived=None, x=0):
            return super().logp(x=x) if x < 0.5 else -np.inf

    info = toy(lambda x: [x], [0], {"x": flat(0)})
    info["likelihood"]["toy"]["external"] = Cut
    with pytest.raises(FisherBiasError, match="toy is zero in a part of the posterior"):
        fb.fit(info)


def test_desi_and_union3(shared, monkeypatch):
    monkeypatch.chdir(shared)
    prediction = fb.predict("cases/bao_sn.yaml")
    assert len(prediction.theory) == 35
    assert prediction.chi2 == pytest.approx(30.48 + 26.31, abs=0.05)
    assert np.abs((prediction.data - prediction.theory) / prediction.sigma).max() < 4
