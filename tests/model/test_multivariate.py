"""The multivariate family, against densities that are written out here."""

import math
from itertools import product

import numpy as np
import pandas as pd
import pytest

import hmmcos
from hmmcos import HMM, Gaussian, InputError, Multivariate
from hmmcos.data.sequences import Sequences, offsets_of
from hmmcos.inference.windows import in_parts
from hmmcos.model.hmm import aligned_with

STICKY = [[0.9, 0.1], [0.2, 0.8]]
FILE = """\
parameters: {r: 0.5}
transition: {stay: 0.9}
channels:
  - name: motion
    columns: [x, y]
    multivariate:
      mean: [[0, 0], [1, 2]]
      covariance:
        - [[1, r], [r, 1]]
        - [[2, 0], [0, 2]]
"""


def model(d=3, scale=None, seed=0):
    random = np.random.default_rng(seed)
    factors = random.normal(size=(2, d, d)) / 2
    covariance = factors @ factors.transpose(0, 2, 1) + 0.2 * np.eye(d)
    channel = Multivariate("m", list("abcdefgh"[:d]), random.normal([[4], [6]], size=(2, d)), covariance, scale)
    return HMM([0.5, 0.5], STICKY, channels=[channel])


def drawn(hmm, length, missing=0.0):
    sample = hmmcos.sample(hmm, length=length)
    rows = sample.symbols[0].copy()
    rows[np.random.default_rng(1).random(rows.shape) < missing] = np.nan
    return rows, sample.states[0].astype(int)


def fit(rows, states, **options):
    frame = pd.DataFrame(rows).add_prefix("c")
    return hmmcos.fit(frame, states, multivariate=list(frame), **options)


def log_density(row, mean, covariance, scale):
    seen = np.flatnonzero(~np.isnan(row))
    gap = np.array([math.asinh(row[j] / scale[j]) if scale[j] else row[j] for j in seen]) - mean[seen]
    block = covariance[np.ix_(seen, seen)]
    jacobian = -sum(math.log(math.hypot(row[j], scale[j])) for j in seen if scale[j])
    return jacobian - (gap @ np.linalg.solve(block, gap) + np.linalg.slogdet(2 * math.pi * block)[1]) / 2


@pytest.mark.parametrize("scale", [None, [0, 0.5, 0, 2, 0]])
def test_every_pattern_of_missing_cells_is_marginalised(scale):
    [channel] = model(5, scale).channels
    rows = np.where(list(product([True, False], repeat=5)), [4, 0, 5, -3, 6], np.nan)
    states = list(zip(channel.mean, channel.covariance, strict=True))
    expected = np.array([[log_density(row, *state, channel.scale) for state in states] for row in rows])
    assert channel.log_likelihoods(rows) == pytest.approx(expected)
    rows[:, [0, 2, 4]] = np.nan
    assert channel.for_columns([3, 1]).log_likelihoods(rows[:, [3, 1]]) == pytest.approx(channel.log_likelihoods(rows))


def test_without_a_pseudocount_it_is_maximum_likelihood():
    rows, states = drawn(model(scale=[1, 1, 0]), 300)
    found = fit(rows, states, pseudocount=0)
    [channel] = found.model.channels
    assert not found.choices
    assert found.parameters == 1 + 2 + 2 * (3 + 6)
    for i in range(2):
        own = rows[states == i]
        assert channel.mean[i] == pytest.approx(own.mean(axis=0))
        assert channel.covariance[i] == pytest.approx(np.cov(own.T, bias=True))


def test_an_iteration_takes_the_weighted_moments():
    rows, _ = drawn(model(), 300)
    start = model(seed=1)
    [channel] = hmmcos.baum_welch(start, [rows], 1, 0).model.channels
    for i, weights in enumerate(hmmcos.posterior(start, rows).T):
        assert channel.mean[i] == pytest.approx(np.average(rows, axis=0, weights=weights))
        assert channel.covariance[i] == pytest.approx(np.cov(rows.T, aweights=weights, bias=True))


def test_counting_with_missing_cells_reaches_the_closed_form():
    """Anderson (1957): where only y is ever missing, regress it on x."""
    rows, _ = drawn(model(2), 400)
    rows[rows[:, 0] > np.quantile(rows[:, 0], 0.7), 1] = np.nan
    [channel] = fit(rows, ["only"] * 400, pseudocount=0).model.channels
    x, y = rows[~np.isnan(rows[:, 1])].T
    slope, intercept = np.polyfit(x, y, 1)
    mean, variance = rows[:, 0].mean(), rows[:, 0].var()
    assert channel.mean[0] == pytest.approx([mean, intercept + slope * mean], rel=1e-3)
    expected = [slope * variance, np.var(y - slope * x) + slope**2 * variance]
    assert channel.covariance[0, 1] == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("labelled", [1, 0.1, 0])
def test_it_finds_the_scales_and_the_parameters(labelled):
    truth = model(scale=[0, 0.01, 0])
    rows, states = drawn(truth, 3000, missing=0.1)
    labels = [str(state) if t % 100 < 100 * labelled else None for t, state in enumerate(states)]
    found = fit(rows, labels if labelled else 2, folds=0, restarts=4)
    assert found.choices["c0:c2"]["log_scale"] == ["c1"]
    assert np.diff(found.objectives).min(initial=0) > -1e-6
    [ours], [theirs] = found.model.channels, truth.channels
    ours = ours.for_states(ours.mean[:, 0].argsort())
    assert ours.covariance == pytest.approx(theirs.covariance, abs=0.2)
    assert np.array(ours.moments()) == pytest.approx(np.array(theirs.moments()), rel=0.3)


def test_each_fold_makes_its_own_choice(monkeypatch):
    sizes, tuned = [], Multivariate.tuned

    def watched(channel, observed, states, prior):
        sizes.append(len(observed))
        return tuned(channel, observed, states, prior)

    monkeypatch.setattr(Multivariate, "tuned", watched)
    fit(*drawn(model(), 500))
    assert sizes == [500] + [400] * 5


AWKWARD = {
    "constant": lambda rows: np.column_stack([rows, np.full(len(rows), 0.1)]),
    "collinear": lambda rows: np.column_stack([rows, rows[:, 0], rows[:, 1] - 3 * rows[:, 2]]),
    "units": lambda rows: rows * [1e-20, 1, -1e20],
    "offset": lambda rows: rows + 1e11,
    "seen once": lambda rows: np.column_stack([rows, [1] + [np.nan] * (len(rows) - 1)]),
}


@pytest.mark.parametrize("missing", [0, 0.05])
@pytest.mark.parametrize("pseudocount", [0, 0.01])
@pytest.mark.parametrize("change", AWKWARD.values(), ids=AWKWARD)
def test_awkward_columns_cost_no_accuracy(change, pseudocount, missing):
    rows, states = drawn(model(), 400, missing)
    plain = fit(rows, states, pseudocount=pseudocount).held_out.accuracy
    assert fit(change(rows), states, pseudocount=pseudocount).held_out.accuracy > plain - 0.02
    found = fit(change(rows), 2, pseudocount=pseudocount, restarts=2, iterations=30)
    assert found.shares[0] == pytest.approx(np.mean(states == 0), abs=0.05)


def test_more_columns_than_steps():
    random, states = np.random.default_rng(0), np.arange(1030) // 5 % 2
    rows = random.normal(size=(1030, 60)) + states[:, None] / 1.5
    hmm = fit(rows[:30], states[:30]).model
    assert np.mean(hmm.channels[0].log_likelihoods(rows[30:]).argmax(axis=1) == states[30:]) > 0.9
    for steps, given in product([2, 30], [None, 2]):
        assert math.isfinite(fit(rows[:steps], given or states[:steps], restarts=2).log_likelihood)


def test_overlaps_cosines_and_moments_are_their_integrals():
    [channel] = model(2).channels
    grid = np.array(list(product(np.linspace(-3, 13, 200), repeat=2)))
    densities = np.exp(channel.log_likelihoods(grid)).T
    for found, (p, q) in ((channel.cosines(), densities), (channel.overlaps(), np.sqrt(densities))):
        assert found[0, 1] == found[1, 0] == pytest.approx(p @ q / math.sqrt((p @ p) * (q @ q)))
    skewed = Multivariate("m", ["x"], [[1]], [[[0.3]]], [2])
    x = np.linspace(-100, 400, 50_001)
    density = np.exp(skewed.log_likelihoods(x[:, None]))[:, 0] / 100
    assert np.ravel(skewed.moments()) == pytest.approx([density @ x, math.sqrt(density @ x**2 - (density @ x) ** 2)])


@pytest.mark.parametrize("path", ["m.yaml", "m.json"])
def test_the_scale_is_saved_and_hashed(tmp_path, path):
    hmmcos.save(model(scale=[0, 2, 0]), tmp_path / path)
    assert hmmcos.load(tmp_path / path).digest == model(scale=[0, 2, 0]).digest != model(scale=[0, 3, 0]).digest


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("[[2, 0], [0, 2]]", "[[2, 1], [0, 2]]", 10, "state 2 is not symmetric"),
        ("[[2, 0], [0, 2]]", "[[2, 2], [2, 2]]", 10, "state 2 is not positive definite"),
        ("[[2, 0], [0, 2]]", "[[2, 0], [0, 0]]", 10, "variance above 0"),
        ("[[2, 0], [0, 2]]", "[2, 2]", 10, "has 2 entries"),
        ("r: 0.5", "r: 1.5", 9, "correlation beyond 1"),
        ("[x, y]", "[x, y, z]", 7, "each of the 3 columns"),
        ("[x, y]", "[x, x]", 5, "duplicate"),
        ("    columns: [x, y]\n", "", 4, "lists its `columns`"),
    ],
)
def test_mistakes_are_refused_with_their_line(tmp_path, old, new, line, message):
    (tmp_path / "m.yaml").write_text(FILE.replace(old, new))
    with pytest.raises(InputError, match=f"m.yaml:{line}: .*{message}"):
        hmmcos.load(tmp_path / "m.yaml")


def test_a_correlation_is_swept_and_a_fit_is_reported(sh):
    sh.write("v.yaml", FILE)
    low, high = sh.rows("run", sh.write("c.yaml", "scenarios: v.yaml\nlength: 20\nsweep: {r: [0.5, -0.95]}"))
    assert high["measured"] > low["measured"] + 0.02
    hmmcos.save(model(scale=[0, 0.01, 0]), "w.yaml")
    sh("sample", "w.yaml", "--length", 1000, "-o", "d.csv")
    command = "fit", "d.csv", "--multivariate", "a:c", "-o", "f.yaml"
    report = sh.json(*command)
    assert report["settings"]["choices"]["a:c"]["log_scale"] == ["b"]
    frame = pd.read_csv("d.csv")
    for state in report["states"]:
        own = frame.b[frame.state == state["state"]]
        assert state["emits"]["a:c"]["b"] == pytest.approx({"mean": own.mean(), "sd": own.std()}, rel=0.2)
    assert "a log scale for b." in " ".join(sh(*command).stdout.split())


def test_another_model_of_the_same_columns_can_decode():
    truth = model()
    [channel] = truth.channels
    shuffled = truth.replace(channels=[channel.for_columns([2, 0, 1]).replace(name="other")])
    assert aligned_with(shuffled, truth).digest == truth.digest
    means, sds = channel.moments()
    apart = truth.replace(channels=[Gaussian(channel.columns[j], means[:, j], sds[:, j]) for j in (1, 2, 0)])
    diagonal = truth.replace(channels=[channel.replace(covariance=channel.covariance * np.eye(3))])

    def accuracy(source, believed):
        return hmmcos.simulate(source, length=20, trials=500, decode_with=believed).accuracy

    assert accuracy(truth, apart) == accuracy(truth, diagonal) < accuracy(truth, truth)
    assert accuracy(apart, diagonal) == accuracy(apart, apart)
    with pytest.raises(InputError, match="same channels"):
        aligned_with(model(2), truth)


def test_a_batch_that_is_halved_for_threads_scores_as_its_sequences_do():
    wide = hmmcos.Multivariate("c", [f"c{c}" for c in range(30)], np.eye(2, 30), [np.eye(30)] * 2)
    hmm, lengths = model().replace(channels=[wide]), np.random.default_rng(0).integers(1, 900, 60)
    rows = hmmcos.sample(hmm, length=int(lengths.sum())).symbols[0]
    assert len(list(in_parts(lambda *_: None, hmm, Sequences(rows, offsets_of(lengths)), 1))) == 2
    alone = [hmmcos.log_likelihood(hmm, part) for part in np.split(rows, lengths.cumsum()[:-1])]
    assert hmmcos.score(hmm, rows, lengths=lengths, jobs=2).log_likelihood == pytest.approx(alone)
