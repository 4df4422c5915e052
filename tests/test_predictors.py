import numpy as np
import pytest
from conftest import ROOT

import hmmcos
from hmmcos.accuracy.predictors.switching import switching

CASINO = hmmcos.load(ROOT / "scenarios/casino.yaml")


def test_switching_gives_the_casinos_figures():
    assert (switching(CASINO, 300), switching(CASINO, 15)) == pytest.approx((0.809446, 0.773972), abs=5e-7)


@pytest.mark.parametrize(
    ("model", "accuracy"),
    [
        (hmmcos.HMM(emission=[[0.5, 0.5]]), 1),
        (hmmcos.HMM(transition=[[0.9, 0.1], [0.1, 0.9]], emission=np.eye(2)), 1),
        (hmmcos.HMM(transition=[[0.9, 0.1], [0.1, 0.9]], emission=[[0.3, 0.7], [0.3, 0.7]]), 0.5),
        (hmmcos.HMM([1, 0], np.eye(2), [[0.3, 0.7], [0.3, 0.7]]), 1),
        (hmmcos.HMM(channels=[hmmcos.Gaussian("x", [0, 1], [1, 1])]), 0.69146246),
        (hmmcos.HMM(channels=[hmmcos.Poisson("x", [2, 4])]), 0.71928656),
    ],
)
def test_switching_is_exact_where_memory_cannot_help(model, accuracy):
    assert switching(model, 20) == pytest.approx(accuracy)
