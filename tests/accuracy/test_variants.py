"""Variants that share their evidence decode as their own models do."""

import math

import numpy as np
import pytest

import hmmcos
from hmmcos.accuracy.advise import Search, Sensor
from hmmcos.accuracy.variants import Variant, Variants
from hmmcos.data.sequences import offsets_of
from hmmcos.inference.decoders import POSTERIOR
from hmmcos.inference.sampling import Sampler

STICKY = np.eye(3) * 0.85 + 0.05


def gaussians(count):
    random = np.random.default_rng(0)
    return [hmmcos.Gaussian(f"g{c}", random.normal(size=3) / 4, random.uniform(0.9, 1.1, 3)) for c in range(count)]


@pytest.mark.parametrize("final", [None, [0.01, 0.02, 0.05]])
@pytest.mark.parametrize("trouble", [None, "zeros", "outlier"])
def test_shared_evidence_gives_the_paths_of_each_variant_by_itself(trouble, final):
    joint = hmmcos.Multivariate(
        "xy", columns=["x", "y"], mean=[[0, 0], [1, 0], [0, 1]], covariance=[[[1, 0.5], [0.5, 1]]] * 3
    )
    rare = 0 if trouble == "zeros" else 0.1
    symbols = hmmcos.Channel("s", [[0.5, 0.5 - rare, rare], [0.2, 0.8 - rare, rare], [0, 0.9, 0.1]])
    hmm = hmmcos.HMM([0.5, 0.5, 0], STICKY, channels=[symbols, joint, *gaussians(31)], final=final)
    n = len(hmm.column_names)
    _, data = Sampler(Variant(tuple(range(2 * n))).model(hmm), 0).sequences(0, offsets_of([900] * 9))
    data.observations[5:9, [1, 7]] = np.nan
    if trouble == "zeros":
        data.observations[0, 0] = 2  # only the state that cannot come first emits it
    if trouble == "outlier":
        data.observations[3, 4] = 1e12
    every = tuple(range(n))
    variants = [Variant(every[:c] + every[c + 1 :]) for c in every]
    variants += [Variant(every, POSTERIOR), Variant((*every, n + 1, n + 2)), Variant((*every, n + 9))]

    together = Variants(hmm, variants)
    assert together._is_worth_sharing(data)
    paths = together.paths(data)
    assert np.array_equal(paths, [Variants(hmm, [variant]).paths(data)[0] for variant in variants])
    assert (paths[1, 0] == 3) == (trouble == "zeros")
    assert paths[0, 0] != 3


def test_a_model_with_over_half_the_most_channels_is_advised():
    weak = [hmmcos.Gaussian(f"g{c}", [0, 0], [1, 1]) for c in range(129)]
    hmm = hmmcos.HMM(channels=[hmmcos.Gaussian("strong", [0, 2], [1, 1]), *weak])
    best = hmmcos.advise(hmm, 100, precision=0.01).changes[0]
    gain = (math.erf(1) - math.erf(math.sqrt(0.5))) / 2
    assert (best.change, best.channel, best.gain) == ("repeat", "strong", pytest.approx(gain, abs=0.015))


@pytest.mark.parametrize("keep", [50, 60])
def test_a_long_search_keeps_to_what_it_can_afford(keep):
    worth, tried = np.random.default_rng(0).random(100), []

    def losses(variants):
        tried.extend(variants)
        return [-worth[list(variant.columns)].sum() for variant in variants]

    best = Search([Sensor(str(c), (c,)) for c in range(100)], keep, affordable=2500).run(losses)[0]
    assert set(best.columns) == set(np.argsort(worth)[-keep:])
    assert len(tried) <= 2500
