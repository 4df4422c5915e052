import numpy as np
import pandas as pd
import pytest

import hmmcos


def draw(family, steps, seed):
    """Two states in runs of 10 steps, and two columns that are independent given the state."""
    random, states = np.random.default_rng(seed), np.arange(steps) // 10 % 2
    level = np.column_stack([states, states])
    values = {
        "gaussian": lambda: random.normal(5 + 3 * level),
        "poisson": lambda: random.poisson(0.1 + 6 * level),
        "negative_binomial": lambda: random.negative_binomial(2, 2 / (5 + 30 * level)),
        "gamma": lambda: random.gamma(2, 1e-4 + 1e-3 * level) * (random.random(level.shape) > 0.2),
        "von_mises": lambda: random.vonmises(2 * level, 4),
    }[family]()
    return pd.DataFrame({"a": values[:, 0], "b": values[:, 1], "state": np.array(["low", "high"])[states]})


@pytest.mark.parametrize("family", ["gaussian", "poisson", "negative_binomial", "gamma", "von_mises"])
def test_data_of_the_fitted_family_raises_no_alarm(family):
    for seed, steps in enumerate([20, 30, 50, 100, 300, 20_000] * 3):
        assert hmmcos.fit([draw(family, steps, seed)], folds=0, **{family: "a,b"}).misfit is None


@pytest.mark.parametrize("states", [None, 2])
@pytest.mark.parametrize(("true", "fitted"), [("negative_binomial", "poisson"), ("gamma", "gaussian")])
def test_the_true_family_is_named(true, fitted, states):
    data = draw(true, 10_000, 0)
    assert hmmcos.fit([data], states, restarts=1, **{fitted: "a,b"}).misfit == (true, ("a", "b"))


def test_correlated_columns_with_gaps_are_named_together():
    data = draw("gaussian", 1000, 0)
    data["b"] += data["a"]
    data.loc[::7, "a"] = np.nan
    assert hmmcos.fit([data], gaussian="a,b").misfit == ("multivariate", ("a", "b"))


def test_a_family_that_would_refuse_one_value_is_not_named():
    data = draw("gamma", 20_000, 0)
    data.loc[1, ["a", "b"]] = -1e-4
    assert hmmcos.fit([data], gaussian="a,b", folds=0).misfit is None


def test_the_warning_is_saved_and_leads(sh):
    draw("negative_binomial", 500, 0)[["a"]].to_csv("d.csv", index=False)
    fit = ("fit", "d.csv", "--poisson", "a", "--states", "1-2", "--restarts", 1, "-o", "f.yaml")
    assert "--negative-binomial a fits much better" in " ".join(sh(*fit).stdout.split())
    assert sh.rows(*fit)[1]["misfit"] == {"family": "negative_binomial", "columns": ["a"]}
    for command in (
        ["predict", "f.yaml", "--length", 5],
        ["advise", "f.yaml", "--length", 5],
        ["decode", "f.yaml", "d.csv"],
    ):
        assert sh(*command).stdout.startswith("Warning: f does not describe")
    assert "do not trust" in sh("predict", "f.yaml", "--length", 5, "--format", "csv").stderr


def test_measurements_that_span_more_than_a_turn_are_not_taken_for_angles():
    values = np.random.default_rng(0).normal(0, 2.2, 200).clip(-6, 6)
    assert hmmcos.fit([values], 1, gaussian=True).misfit is None
