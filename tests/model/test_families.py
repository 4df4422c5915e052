"""One contract for every emission family, and what is particular to the numeric ones."""

import copy
import itertools
import math
import pickle
from statistics import NormalDist

import numpy as np
import pytest

import hmmcos
from hmmcos import HMM, Channel, Gamma, Gaussian, InputError, Multivariate, NegativeBinomial, Poisson, VonMises
from hmmcos.data.reading import read_observations
from hmmcos.inference import viterbi
from hmmcos.inference.sampling import Sampler
from hmmcos.inference.viterbi import paths_in_lanes
from hmmcos.learning import em
from hmmcos.model import chains
from hmmcos.model.emissions import NUMERIC_FAMILIES
from tests import oracles

EXAMPLES = {
    "categorical": Channel("door", [[0.7, 0.3, 0], [0.2, 0.3, 0.5], [0.1, 0.8, 0.1]]),
    "gaussian": Gaussian("light", [0, 1, 3], [0.5, 1, 2]),
    "poisson": Poisson("calls", [0, 2, 6.5]),
    "negative_binomial": NegativeBinomial("reads", [0.5, 3, 14], [0.8, 0.2, 0.02]),
    "gamma": Gamma("step", [0.3, 1.5, 4], [0.4, 0.5, 1], [0.3, 0.05, 0]),
    "von_mises": VonMises("turn", [3, -1, 1], [2, 3, 2.5]),
    "multivariate": Multivariate(
        "motion", ["ax", "ay"], [[0, 0], [1, 2], [2, -1]], [[[1, 0.5], [0.5, 1]], [[1, -0.3], [-0.3, 0.5]], np.eye(2)]
    ),
}
AMOUNTS = np.exp(np.arange(-50, 4, 0.01))
# Points and their weights, to sum or integrate over all that a channel emits.
SUPPORT = {
    "categorical": (range(3), 1),
    "gaussian": (np.arange(-20, 25, 0.05), 0.05),
    "poisson": (range(60), 1),
    "negative_binomial": (range(100), 1),
    "gamma": (np.append(0, AMOUNTS), np.append(1, 0.01 * AMOUNTS)),
    "von_mises": (np.arange(-500, 500) * math.pi / 500, math.pi / 500),
    "multivariate": (list(itertools.product(np.arange(-8, 10, 0.1), repeat=2)), 0.01),
}
KINDS = [*EXAMPLES, "mixed"]


def example(kind, seed=0):
    chain = oracles.coarse_model(seed, 3) if seed % 2 else oracles.dense_model(seed, 3, 2, stay=0.6)
    return HMM(chain.initial, chain.transition, channels=[*EXAMPLES.values()] if kind == "mixed" else [EXAMPLES[kind]])


def drawn(hmm, length, seed=0):
    """Steps x columns, with a tenth of the observations missing."""
    x = hmmcos.sample(hmm, length=length, seed=seed).symbols.reshape(length, -1)
    return np.ma.array(x, mask=np.random.default_rng(seed).random(x.shape) < 0.1)


def densities(kind):
    points, weight = SUPPORT[kind]
    return weight * np.array([[oracles.density(EXAMPLES[kind], i, x) for x in points] for i in range(3)])


def test_every_family_has_an_example():
    assert set(EXAMPLES) == {"categorical", *NUMERIC_FAMILIES}


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("kind", KINDS)
def test_every_algorithm_agrees_with_brute_force(kind, seed, monkeypatch):
    monkeypatch.setattr("hmmcos.inference.windows.WINDOW_CELLS", 1)
    monkeypatch.setattr("hmmcos.inference.windows.FEWEST_STEPS", 3 + seed // 2)
    monkeypatch.setattr("hmmcos.inference.forward_backward.UNCUT_CELLS", 0)
    hmm = example(kind, seed)
    x = drawn(hmm, 6, seed)
    paths = oracles.joint_of_channels(hmm, x.tolist())
    best, total = hmmcos.viterbi(hmm, x), sum(paths.values())
    assert paths[tuple(best.path)] == pytest.approx(max(paths.values()), rel=1e-9, abs=0)
    assert best.log_probability == pytest.approx(math.log(max(paths.values())), abs=1e-11)
    assert viterbi.trellis(hmm, read_observations(hmm, [x]).observations).scores[-1].max() == pytest.approx(
        best.log_probability
    )
    assert hmmcos.log_likelihood(hmm, x) == pytest.approx(math.log(total), abs=1e-11)
    assert hmmcos.posterior(hmm, x) == pytest.approx(oracles.marginals(paths, 3), abs=1e-12)
    product = np.exp(hmmcos.forward(hmm, x) + hmmcos.backward(hmm, x)) / total
    assert product == pytest.approx(oracles.marginals(paths, 3), abs=1e-11)
    late = [oracles.marginals(oracles.joint_of_channels(hmm, x[: t + 2].tolist()), 3)[t] for t in range(6)]
    assert hmmcos.posterior(hmm, x, lag=1) == pytest.approx(np.array(late), abs=1e-12)


@pytest.mark.parametrize("kind", EXAMPLES)
def test_overlaps_and_the_closed_form_agree_with_sums(kind):
    channel, table, prior = EXAMPLES[kind], densities(kind), np.array([0.2, 0.5, 0.3])
    # Amounts are evenly spaced in logs, and an amount's cosine is that of its log.
    scaled = table / np.sqrt(np.append(1, np.full(len(AMOUNTS), 0.01))) if kind == "gamma" else table
    units = scaled / np.linalg.norm(scaled, axis=1, keepdims=True)
    tolerance = 2e-3 if kind == "negative_binomial" else 1e-9  # it has no closed form
    assert channel.overlaps() == pytest.approx(np.sqrt(table) @ np.sqrt(table).T, abs=tolerance)
    assert channel.cosines() == pytest.approx(units @ units.T, abs=tolerance)
    found = hmmcos.predict(HMM(prior, [prior] * 3, channels=[channel]), 10)
    assert (found.method == "closed-form") == (kind in ("categorical", "gaussian", "poisson"))
    assert found.accuracy == pytest.approx((prior[:, None] * table).max(axis=0).sum(), abs=2e-4 + 2 * found.margin)


@pytest.mark.parametrize("kind", KINDS)
def test_counting_and_baum_welch_recover_the_model(kind):
    hmm = example(kind)
    sample = hmmcos.sample(hmm, count=40, length=2500)
    data = read_observations(hmm, sample.symbols)
    start = hmm.replace(channels=[channel.for_states([1, 1, 1]) for channel in hmm.channels])
    counted = em.estimate(em.observed_counts(start, data, sample.states.ravel()), start, em.priors_for(hmm, data, 0))
    improved = hmmcos.baum_welch(hmm.replace(transition=chains.sticky(3, 0.5)), sample.symbols, 60)
    assert np.diff(improved.objectives).min() > -1e-7
    for fitted in (counted, improved.model):
        for ours, true in zip(fitted.channels, hmm.channels, strict=True):
            for name, values in true.parameters.items():
                assert ours.parameters[name] == pytest.approx(values, abs=0.06)


@pytest.mark.parametrize("kind", KINDS)
def test_trials_are_the_same_in_lanes_and_one_by_one(kind):
    hmm = example(kind)
    states, observations = Sampler(hmm, 1).in_lanes(0, np.array([0, 200]), 32)
    same_states, data = Sampler(hmm, 1).sequences(0, np.arange(33) * 200)
    assert np.array_equal(states.T.ravel(), same_states)
    assert np.array_equal(observations.transpose(2, 0, 1).reshape(data.observations.shape), data.observations)
    assert hmmcos.simulate(hmm, 20_001, 100, jobs=1) == hmmcos.simulate(hmm, 20_001, 100, jobs=3)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", KINDS)
def test_sequences_of_any_lengths_get_the_same_paths_in_lanes(kind, seed, monkeypatch):
    monkeypatch.setattr("hmmcos.inference.viterbi.OBSERVATIONS_AT_ONCE", 2**13)
    hmm, lengths = example(kind, seed), np.random.default_rng(seed).integers(1, 90, 300)
    sequences = [drawn(hmm, length, seed=k) for k, length in enumerate(lengths.tolist())]
    one_by_one = np.concatenate([hmmcos.viterbi(hmm, x).path for x in sequences])
    assert np.array_equal(paths_in_lanes(hmm, read_observations(hmm, sequences)), one_by_one)


@pytest.mark.parametrize("kind", KINDS)
def test_saved_and_copied_models_are_the_same_and_read_only(kind, tmp_path):
    hmm = example(kind)
    for name in ("m.yaml", "m.json"):
        hmmcos.save(hmm, tmp_path / name)
        assert hmmcos.load(tmp_path / name).digest == hmm.digest
    for twin in (copy.deepcopy(hmm), pickle.loads(pickle.dumps(hmm))):
        for array in (twin.initial, twin.transition, *(p for c in twin.channels for p in c.parameters.values())):
            with pytest.raises(ValueError, match="read-only"):
                array[0] = 0


@pytest.mark.parametrize("kind", KINDS)
def test_the_decoding_model_is_matched_by_label(kind):
    hmm = example(kind)
    shuffled = hmm.reordered([2, 0, 1])
    assert hmmcos.simulate(hmm, decode_with=shuffled.replace(channels=shuffled.channels[::-1])) == hmmcos.simulate(hmm)


def test_a_decoding_model_of_another_family_is_refused():
    with pytest.raises(InputError, match="same family in channel 'x'"):
        hmmcos.simulate(HMM(channels=[Gaussian("x", [1], [1])]), decode_with=HMM(channels=[Poisson("x", [1])]))


@pytest.mark.parametrize("n", [1, 2, 5, 17, 70])
def test_any_number_of_states(n, tiny_windows):
    random, chain = np.random.default_rng(n), oracles.dense_model(n, n, 3, stay=0.5)
    channels = [Gaussian("g", random.normal(size=n), random.uniform(0.5, 2, n)), *chain.channels]
    hmm = chain.replace(channels=channels)
    x = drawn(hmm, 40)
    logs = np.log(
        [
            [math.prod(oracles.density(c, i, v) for c, v in zip(channels, step, strict=True)) for i in range(n)]
            for step in x.tolist()
        ]
    )
    assert hmmcos.log_likelihood(hmm, x) == pytest.approx(hmmcos.log_likelihood(hmm, log_likelihoods=logs), abs=1e-10)
    assert np.array_equal(hmmcos.viterbi(hmm, x).path, hmmcos.viterbi(hmm, log_likelihoods=logs).path)
    weights = hmmcos.posterior(hmm, log_likelihoods=logs) * ~x.mask[:, :1]
    fitted = hmmcos.baum_welch(hmm, [x], 1).model.channels[0]
    assert fitted.mean == pytest.approx(x.data[:, 0] @ weights / weights.sum(axis=0))


@pytest.mark.parametrize(
    ("channel", "stay", "viterbi_accuracy", "margin", "memoryless"),
    [
        (Gaussian("x", [0, 1], [1, 1]), 0.95, 0.86704, 0.00084, 0.69146246),
        (Gaussian("x", [0, 1, 3], [0.5, 1, 2]), 0.9, 0.88959, 0.00059, 0.69774124),
        (Poisson("x", [2, 4]), 0.95, 0.89693, 0.00068, 0.71928656),
    ],
)
def test_reference_accuracies(channel, stay, viterbi_accuracy, margin, memoryless):
    assert hmmcos.predict(HMM(channels=[channel]), 100).accuracy == pytest.approx(memoryless, abs=1e-6)
    found = hmmcos.predict(HMM(transition=chains.sticky(channel.states, stay), channels=[channel]), 100)
    assert (found.method, found.accuracy) == ("simulated", pytest.approx(viterbi_accuracy, abs=margin + found.margin))


def test_a_tiny_gaussian_error_rate_keeps_its_digits():
    hmm = HMM(channels=[Gaussian("x", [1.7e9, 1.7e9 + 20], [1, 1])])
    assert hmmcos.predict(hmm, 5).error_rate == pytest.approx(math.erfc(10 / math.sqrt(2)) / 2, rel=1e-5, abs=0)


def test_normals_are_right_in_the_tails():
    x = hmmcos.sample(HMM(channels=[Gaussian("a", [5], [2]), Gaussian("b", [0], [1])]), length=4_000_000).symbols[0]
    edges = np.array([-np.inf, *np.arange(-4.5, 5, 0.5), np.inf])
    expected = len(x) * np.diff([NormalDist().cdf(edge) for edge in edges])
    assert (np.abs(np.histogram((x[:, 0] - 5) / 2, edges)[0] - expected) < 4.5 * np.sqrt(expected)).all()
    assert np.abs(np.corrcoef([x[1:, 0], x[:-1, 1], x[1:, 1], x[1:, 0] ** 2 - 10 * x[1:, 0]]) - np.eye(4)).max() < 0.003


@pytest.mark.parametrize("rate", [1e-4, 0.7, 30, 1500, 4e6])
def test_counts_have_their_probabilities_at_any_rate(rate):
    hmm = HMM(channels=[Poisson("k", [rate])])
    values, seen = np.unique(hmmcos.sample(hmm, length=1_000_000).symbols, return_counts=True)
    logs = np.array([k * math.log(rate) - rate - math.lgamma(k + 1) for k in values])
    expected = 1e6 * np.exp(logs)
    assert (np.abs(seen - expected) < 5.5 * np.sqrt(expected) + 3).all()
    assert abs(values @ seen / 1e6 - rate) < 4 * math.sqrt(rate / 1e6)
    assert hmmcos.score(hmm, values, lengths=np.ones(len(values), int)).log_likelihood == pytest.approx(logs, abs=1e-7)


def test_large_rates_have_the_cosines_of_normals():
    counts, normals = Poisson("k", [1e6, 1.002e6]), Gaussian("x", [1e6, 1.002e6], [1000, 1001])
    assert counts.cosines() == pytest.approx(normals.cosines(), abs=1e-4)


@pytest.mark.parametrize("transition", [[[0.9, 0.1], [0.1, 0.9]], np.eye(2)])
def test_an_outlier_a_million_deviations_away(transition):
    hmm = HMM([1, 0], transition, channels=[Gaussian("x", [0, 1], [1, 1])])
    x, after = [0, 1e6], [0.5 - 1e-5, 0.5 + 1e-5]
    reachable = int(hmm.transition[0, 1] > 0)
    expected = -math.log(2 * math.pi) - (1e6 - reachable) ** 2 / 2 + math.log(hmm.transition[0, reachable])
    assert hmmcos.log_likelihood(hmm, x) == pytest.approx(expected, abs=1e-3)
    assert hmmcos.viterbi(hmm, x).log_probability == pytest.approx(expected, abs=1e-3)
    assert hmmcos.posterior(hmm, x)[1, reachable] == pytest.approx(1)
    assert hmmcos.viterbi(hmm.replace(transition="uniform"), [0, 1e9, *after]).path.tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize(("unit", "offset"), [(1, 273.15), (1e-6, 0), (60, 1.7e9)])
def test_a_fit_does_not_depend_on_unit_or_offset_and_no_state_collapses(unit, offset):
    x = np.concatenate([np.zeros(200), np.random.default_rng(0).normal(5, 1, 200)])

    def fitted(unit, offset):
        start = HMM(channels=[Gaussian("x", offset + unit * np.array([1, 4]), [unit, unit])])
        channel = hmmcos.baum_welch(start, [offset + unit * x]).model.channels[0]
        return np.concatenate([channel.mean - offset, channel.sd]) / unit

    assert fitted(unit, offset) == pytest.approx(fitted(1, 0), abs=1e-7)
    assert 1e-4 < fitted(1, 0)[2] < 1e-2


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Gaussian("x", [0, 1], [1, 0]), "sd of state 2 is 0"),
        (lambda: Gaussian("x", [np.nan], [1]), "mean of state 1 is nan"),
        (lambda: Gaussian("x", [0, 1], [1]), "sd has 1"),
        (lambda: Poisson("x", [-1]), "rate of state 1 is -1"),
        (lambda: hmmcos.viterbi(example("poisson"), [1, 2.5]), "'calls' holds 2.5 at position 2"),
        (lambda: hmmcos.score(example("poisson"), [[1], [-1]]), "holds -1 at position 1 of sequence 2"),
        (lambda: hmmcos.viterbi(example("gaussian"), [-np.inf]), "holds -inf at position 1"),
        (lambda: hmmcos.viterbi(example("negative_binomial"), [1, 2.5]), "'reads' holds 2.5 at position 2"),
        (lambda: hmmcos.viterbi(example("gamma"), [0, -0.1]), "'step' holds -0.1 at position 2"),
        (lambda: hmmcos.viterbi(example("von_mises"), [6.2832, -90]), "holds -90 at position 2.*degrees"),
        (lambda: VonMises("x", [180], [1]), "mean of state 1 is 180.*radians"),
        (lambda: Gamma("x", [1], [1], [1.5]), "zero of state 1 is 1.5"),
        (lambda: hmmcos.viterbi(example("gaussian"), ["bright"]), "numbers"),
        (lambda: hmmcos.viterbi(example("mixed"), [[3] * len(example("mixed").column_names)]), "'door' holds 3"),
        (lambda: hmmcos.sample(HMM(channels=[Poisson("x", [1e12] * 2)]), length=1), "to sample counts"),
    ],
)
def test_bad_numbers_are_refused_with_their_place(make, cause):
    with pytest.raises(InputError, match=cause):
        make()


@pytest.mark.parametrize("kind", KINDS)
def test_a_long_sequence_has_the_same_path_in_pieces(kind, monkeypatch):
    hmm, path = example(kind), np.empty(40_000, np.uint16)
    data = read_observations(hmm, [drawn(hmm, len(path))])
    assert viterbi.decode_in_pieces(hmm, data.observations, path)
    monkeypatch.setattr(viterbi, "decode_in_pieces", lambda *_: False)
    assert np.array_equal(path, viterbi.viterbi_paths(hmm, data))


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint64, ">i4"])
def test_lanes_take_any_whole_numbers(dtype):
    hmm = hmmcos.HMM("uniform", [[0.9, 0.1], [0.2, 0.8]], [[0.8, 0.2], [0.3, 0.7]])
    x = hmmcos.sample(hmm, length=40_000).symbols[0]
    strided = np.repeat(x, 2).astype(dtype)[::2]
    for lengths in ([40_000], [100] * 400):
        found, expected = (hmmcos.decode(hmm, given, lengths=lengths).path for given in (strided, x))
        assert np.array_equal(found, expected)


def log_densities(channel, values):
    return channel.log_likelihoods(np.array(values, float))[:, 0]


@pytest.mark.parametrize(("mean", "dispersion"), [(0.01, 0), (9, 1e-12), (12, 0), (300, 1e-3), (5, 0.5), (3, 40)])
def test_dispersed_counts_are_drawn_with_their_probabilities(mean, dispersion):
    channel = NegativeBinomial("k", [mean], [dispersion])
    seen = np.bincount(hmmcos.sample(HMM(channels=[channel]), length=300_000).symbols[0].astype(int))
    # P(k + 1) / P(k) = mean (1 + dispersion k) / (1 + dispersion mean) / (k + 1)
    k = np.arange(len(seen) - 1)
    ratios = mean * (1 + dispersion * k) / (1 + dispersion * mean) / (k + 1)
    of_zero = -math.log1p(dispersion * mean) / dispersion if dispersion else -mean
    logs = np.append(of_zero, np.log(ratios)).cumsum()
    assert log_densities(channel, range(len(seen))) == pytest.approx(logs, abs=1e-9)
    expected = seen.sum() * np.exp(logs)
    assert (np.abs(seen - expected) < 4.5 * np.sqrt(expected) + 3).all()


@pytest.mark.parametrize(
    ("channel", "sd"),
    [
        (NegativeBinomial("x", [1e11], [0]), 1e11**0.5),
        (NegativeBinomial("x", [1e11], [3e-11]), 4e11**0.5),
        (Gamma("x", [1.7e9], [2]), 2),
        (Gamma("x", [1e-30], [1e-36]), 1e-36),
        (VonMises("x", [3], [1e10]), 1e-5),
    ],
)
def test_a_narrow_state_is_normal(channel, sd):
    z = np.arange(-3, 4)
    x = channel.mean[0] + z * sd
    assert log_densities(channel, x) == pytest.approx(-(z**2) / 2 - math.log(sd * math.sqrt(2 * math.pi)), abs=1e-4)
    z = (hmmcos.sample(HMM(channels=[channel]), length=100_000).symbols[0] - channel.mean[0]) / sd
    assert [z.mean(), z.std(), (z > 2).mean() * 5] == pytest.approx([0, 1, 5 * NormalDist().cdf(-2)], abs=0.012)


@pytest.mark.parametrize("kind", KINDS)
def test_every_command_takes_every_family(kind, sh):
    hmm = example(kind)
    hmmcos.save(hmm, "true.yaml")
    sh("sample", "true.yaml", "--length", 3000, "-o", "d.csv")
    drawn = hmmcos.sample(hmm, length=3000)
    expected = hmmcos.log_likelihood(hmm, drawn.symbols[0])
    assert sh.rows("score", "true.yaml", "d.csv")[0]["log_likelihood"] == pytest.approx(expected)
    path = hmmcos.viterbi(hmm, drawn.symbols[0]).path
    assert sh.rows("decode", "true.yaml", "d.csv")[0]["path"] == [hmm.states[i] for i in path]
    accuracy = pytest.approx((path == drawn.states[0]).mean(), abs=0.04)
    options = [word for c in hmm.channels for word in (f"--{c.family.replace('_', '-')}", ",".join(c.column_names))]
    assert sh.rows("fit", "d.csv", *options, "-o", "f.yaml")[0]["held_out"] == accuracy
    assert sh.rows("evaluate", "f.yaml", "d.csv")[0]["accuracy"] == accuracy
    assert sh.rows("predict", "f.yaml", "--length", 300, "--precision", "1%")[0]["accuracy"] == accuracy
    assert sh.rows("run", sh.write("c.yaml", "scenarios: f.yaml\nlength: 300\ntrials: 50"))[0]["measured"] == accuracy
