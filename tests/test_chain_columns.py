"""Weights, burn-in, missing values, names and ranges, in whichever format they come."""

import numpy as np
import pandas as pd
import pytest
from chain_support import ROWS, SIGMA, assert_posterior, draws, half_chi2, markov, nested, save, weighted
from hypothesis import example, given
from hypothesis import strategies as st

from cobaya_fisherbias import FisherBiasError
from cobaya_fisherbias.formats.names import our_names
from cobaya_fisherbias.output.summaries import read_posterior, read_posteriors


def table(points, **columns):
    return pd.DataFrame(points, columns=["omegam", "sigma8"]).assign(**columns)


def around(**means):
    """Independent columns with errors of 1%."""
    return pd.DataFrame(
        np.random.default_rng(0).normal(1, 0.01, (500, len(means))) * [*means.values()], columns=[*means]
    )


@pytest.mark.parametrize(
    "name",
    [
        "weights",
        "Weight",
        "WT",
        "multiplicity",
        "importance_weight",
        "logw",
        "log_wt",
        "logwt",
        "LN_WEIGHT",
        "log-weights",
    ],
)
def test_a_weight_under_any_name(name):
    points, ln_weight = weighted()
    column = ln_weight if name.lower().startswith("l") else np.exp(ln_weight)
    assert name not in assert_posterior(table(points, **{name: column})).names


@pytest.mark.parametrize("name", ["w", "W", "w8", "mult", "counts", "weight_final"])
def test_a_column_that_may_be_a_weight_needs_a_rename(name):
    points, ln_weight = weighted()
    frame = table(points, **{name: np.exp(ln_weight)})
    with pytest.raises(FisherBiasError, match=f"--rename {name}=weight"):
        read_posterior(frame)
    assert_posterior(frame, renames={name: "weight"})
    assert_posterior(table(points, **{name: ln_weight}), renames={name: "log_weight"})
    assert "x" in assert_posterior(table(draws(), **{name: np.exp(ln_weight)}), renames={name: "x"}).names


def test_dark_energy_is_no_weight():
    assert "w" in assert_posterior(table(draws(), w=np.random.default_rng(1).uniform(-3, 0.5, ROWS))).names


def test_two_weight_columns():
    points, ln_weight = weighted()
    assert_posterior(table(points, weight=3 * np.exp(ln_weight), log_weight=ln_weight))
    halves = table(points, weight=np.exp(0.3 * ln_weight), log_weight=0.7 * ln_weight)
    with pytest.raises(FisherBiasError, match=r"different weights.*--rename weight=weight"):
        read_posterior(halves)
    assert_posterior(halves, renames={"weight": "weight", "log_weight": "log_weight"})
    with pytest.raises(FisherBiasError, match=r"negative weights.*--rename weight=log_weight"):
        read_posterior(table(points, weight=ln_weight))


@given(burn=st.floats(0, 0.8), scale=st.sampled_from([1, 0.37]), seed=st.integers(0, 9))
@example(burn=0.305, scale=1, seed=0)
def test_an_unburnt_start_of_any_length_is_dropped_or_refused(burn, scale, seed):
    frame = table(markov(seed, burn=burn), weight=scale * np.random.default_rng(seed).integers(2, 4, ROWS))
    try:
        assert_posterior(frame)
    except FisherBiasError as error:
        assert burn > 0.3
        assert "--burn-in" in str(error)


def test_each_numbered_chain_of_a_table_loses_its_burn_in():
    assert_posterior(pd.concat([table(markov(number), chain=number) for number in range(4)]))


def test_chains_joined_with_their_burn_in_are_refused():
    chains = [table(markov(number, burn=0.01)) for number in range(4)]
    with pytest.raises(FisherBiasError, match=rf"row {2 * ROWS + 1}, .*separate files"):
        read_posterior(pd.concat(chains))
    assert_posterior(chains)
    assert_posterior(pd.concat(chain[ROWS // 10 :] for chain in chains))


def test_a_slow_nuisance_parameter_is_no_burn_in_but_one_that_runs_away_is():
    late = np.arange(ROWS) > 0.65 * ROWS
    noise = np.random.default_rng(1).normal(size=ROWS)
    assert_posterior(table(draws(), b=noise + 0.7 * late))
    with pytest.raises(FisherBiasError, match="drift"):
        read_posterior(table(draws(), b=noise + 1.5 * late))


def test_a_clock_or_a_counter_under_any_name_is_no_drift():
    frame = table(draws(), seconds=0.3 * np.arange(ROWS), batch=np.arange(ROWS) // 32)
    assert set(assert_posterior(frame).names) == {"omegam", "sigma8", "S8"}


def test_a_repeated_sample_in_a_long_tail_is_no_restart():
    frame = table(draws(), As_1e9=2 * np.exp(0.7 * np.random.default_rng(1).normal(size=ROWS)))
    assert_posterior(frame.loc[frame.index.repeat(10)])


def test_ordered_samples_of_an_unknown_sampler_keep_their_tails(tmp_path):
    points, weights = nested()
    assert len(assert_posterior(table(points, weight=weights)).weights) == ROWS
    equal = (points := draws())[np.argsort(-half_chi2(points))]
    with pytest.raises(FisherBiasError, match="--burn-in 0"):
        read_posterior(table(equal))
    assert_posterior(table(equal), burn_in=0)
    assert_posterior(save(tmp_path / "chain.txt", "sampler=nested\nomegam sigma8", equal))


def test_options_must_take_effect_on_a_side(tmp_path):
    chain = table(markov(burn=0.45), weight=np.random.default_rng(0).uniform(0.5, 1, ROWS), extra=draws(1)[:, 0])
    sample = save(tmp_path / "chain.txt", "omegam sigma8 weight\nsampler=nautilus", *nested())
    sides = read_posteriors([chain, sample], renames={"extra": "x"}, burn_in=0.5)
    assert [len(side.weights) for side in sides] == [ROWS / 2, ROWS]
    assert "x" in sides[0].names
    for givens, options, message in [
        ([chain, sample], {"renames": {"extr": "x"}, "burn_in": 0.5}, "Did you mean 'extra'"),
        ([], {"renames": {"extra": "x"}}, "no side has"),
        ([sample, "S8=0.8+-0.01"], {"burn_in": 0.3}, "nested sample"),
        (["S8=0.8+-0.01"], {"burn_in": 0.3}, "no side is one"),
    ]:
        with pytest.raises(FisherBiasError, match=message):
            read_posteriors(givens, **options)


@pytest.mark.parametrize("column", ["sigma8", "weight"])
def test_a_few_missing_values_cost_their_rows_and_many_are_refused(column):
    frame = table(draws(), weight=1.0, empty=np.nan, sparse=np.where(np.arange(ROWS) % 3, np.nan, draws(1)[:, 0]))
    frame.loc[[5, 3000], column] = np.nan
    posterior = assert_posterior(frame)
    assert (len(posterior.weights), set(posterior.names)) == (ROWS - 2, {"omegam", "sigma8", "S8"})
    assert "dropped 2 rows" in " ".join(posterior.notices)
    assert "left out empty, sparse" in " ".join(posterior.notices)
    frame.loc[frame["omegam"] > 0.3 + SIGMA, column] = np.nan
    with pytest.raises(FisherBiasError, match="biased sample"):
        read_posterior(frame)


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ({"h0": 0.7}, {"H0": 70}),
        ({"h0": 70}, {"H0": 70}),
        ({"omega_m": 0.3, "omega_b": 0.048}, {"omegam": 0.3, "omegab": 0.048}),
        ({"omega_m": 0.147, "h": 0.7, "tau_reio": 0.05}, {"omegam": 0.3}),
        ({"omega_m": 0.147, "Omega_m": 0.3, "omega_b": 0.022}, {"omegam": 0.3, "ommh2": 0.147, "ombh2": 0.022}),
        ({"cosmological_parameters--s_8_input": 0.7, "cosmological_parameters--S_8": 0.76}, {"S8": 0.76}),
        ({"s_8_input": 0.7, "S_8": np.nan}, {"S8": 0.7}),
    ],
)
def test_names_with_several_meanings(theirs, ours):
    assert read_posterior(around(**theirs)).marginal([*ours])[0] == pytest.approx([*ours.values()], rel=3e-3)


@pytest.mark.parametrize(
    ("theirs", "message"),
    [
        ({"omega_m": 0.147, "h": 0.7}, "--rename omega_m=ommh2"),
        ({"omega_m": 0.3, "omega_cdm": 0.12}, "--rename omega_m=omegam"),
        ({"Omega_m": 0.3, "omega_b": 0.048}, "--rename omega_b=omegab"),
        ({"Omega_m": 0.3, "om": 0.25}, "both stand for omegam"),
        ({"H0": 0.7}, "--rename H0=h"),
        ({"h": 70}, "--rename h=H0"),
        ({"As": 2.1}, "--rename As=As_1e9"),
        ({"ombh2": 2.23}, "divide ombh2 by 100"),
        ({"S8": 83}, "physical range of S8"),
    ],
)
def test_ambiguous_names_and_impossible_values_are_refused(theirs, message):
    with pytest.raises(FisherBiasError, match=message):
        read_posterior(around(**theirs))
    with pytest.raises(FisherBiasError, match=f"{message}|twice"):
        read_posterior({name: (mean, 0.01 * mean) for name, mean in theirs.items()})


def test_a_wide_chain_is_read_but_not_a_flag_for_failure():
    rng = np.random.default_rng(0)
    ombh2, omch2, h = rng.uniform([0.005, 0.001, 0.4], [0.1, 0.99, 1], (ROWS, 3)).T
    wide = table(np.column_stack([(ombh2 + omch2) / h**2, rng.uniform(0.05, 5, ROWS)]), ombh2=ombh2, omch2=omch2, h=h)
    assert "S8" in read_posterior(wide, burn_in=0).names
    (frame := table(draws())).loc[3000, "sigma8"] = -1
    with pytest.raises(FisherBiasError, match="sigma8 runs from -1"):
        read_posterior(frame, burn_in=0)


@pytest.mark.parametrize("second", ["S8=0.8+-0.01", "s_8=0.76+-0.02", "s_8_input=0.8+-0.01", "H0=70+-1"])
def test_a_quantity_typed_twice_is_refused(second):
    with pytest.raises(FisherBiasError, match="twice"):
        read_posterior(["S8=0.8+-0.01", "h=0.7+-0.01", second])


def test_an_analysis_own_names():
    assert our_names(["Omega_m", "omega_m", "s_8_input", "S_8"], {}) == ["omegam", "ommh2", "s_8_input", "S8"]
    assert [our_names(["h0"], {}, values)[0] for values in (None, {"h0": 0.7}, {"h0": 70})] == ["h0", "h", "H0"]


@given(st.lists(st.sampled_from(["S8", "s_8", "s_8_input", "om", "omegam", "x", "h0", "H0"]), max_size=6))
def test_no_name_is_given_out_twice(theirs):
    assert len(set(our_names(theirs, {"x": "omegam"}))) == len(theirs)
