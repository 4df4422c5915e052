"""Samples and accuracies of models that end."""

import itertools
import json

import numpy as np
import pytest

import hmmcos
from hmmcos import HMM
from hmmcos.accuracy.exact import merge_scores
from hmmcos.accuracy.trials import Task
from hmmcos.model.lengths import endless

ICE_CREAM = "scenarios/ice_cream.yaml"
EISNER = hmmcos.load(ICE_CREAM)
EDDY = HMM(
    [1, 0, 0],
    [[0.9, 0.1, 0], [0, 0, 1], [0, 0, 0.9]],
    [[0.25] * 4, [0.05, 0, 0.95, 0], [0.4, 0.1, 0.1, 0.4]],
    final=[0, 0, 0.1],
)


def random_model(seed, always_stops=False):
    rng = np.random.default_rng(seed)
    moves = rng.dirichlet(np.ones(4), 3)
    if always_stops:
        moves[2] = 0, 0, 0, 1
    return HMM(rng.dirichlet(np.ones(3)), moves[:, :3], rng.dirichlet(np.ones(2), 3), final=moves[:, 3])


def brute_force(source, believed, cap):
    """Every path and every sequence: those that stop, and those that the cap cuts."""

    def chances(hmm, paths, symbols):
        moves = hmm.transition[paths[:, :-1], paths[:, 1:]].prod(axis=1)
        return hmm.initial[paths[:, 0]] * moves * hmm.emission[paths, symbols].prod(axis=1)

    hits = steps = 0
    stop = np.zeros(3) if source.final is None else source.final
    believed_stop = np.ones(3) if believed.final is None else believed.final
    for length in range(1, cap + 1):
        paths = np.array(list(itertools.product(range(3), repeat=length)))
        fates = [(stop, believed_stop), (1 - stop, np.ones(3))][: 1 + (length == cap)]
        for symbols, (true, evidence) in itertools.product(itertools.product(range(2), repeat=length), fates):
            weights = chances(source, paths, symbols) * true[paths[:, -1]]
            best = paths[(chances(believed, paths, symbols) * evidence[paths[:, -1]]).argmax()]
            hits += weights @ (paths == best).sum(axis=1)
            steps += weights.sum() * length
    return hits / steps


@pytest.mark.parametrize(("seed", "cap"), list(itertools.product(range(3), [1, 2, 4])))
def test_exact_and_simulated_accuracies_agree_with_brute_force(seed, cap):
    hmm, other = random_model(seed, always_stops=seed == 2), random_model(seed + 10)
    for source, believed in (hmm, hmm), (hmm, other), (hmm, endless(other)), (endless(hmm), other):
        truth = brute_force(source, believed, cap)
        assert merge_scores(Task(source, believed, cap), 1e9).accuracy == pytest.approx(truth, abs=1e-9)
        simulated = hmmcos.simulate(source, 20_000, cap, decode_with=believed)
        assert abs(simulated.accuracy - truth) < 2 * simulated.margin


@pytest.mark.parametrize(("hmm", "accuracy", "margin"), [(EISNER, 0.8733, 0.0008), (EDDY, 0.8943, 0.0013)])
def test_textbook_models(hmm, accuracy, margin):
    prediction = hmmcos.predict(hmm)
    assert prediction.accuracy == pytest.approx(accuracy, abs=margin)
    assert prediction.details.states.accuracy == pytest.approx(accuracy, abs=0.003)
    assert prediction.details.states.shares.sum(axis=1) == pytest.approx(prediction.details.states.occupancy, abs=0.01)
    assert hmmcos.simulate(hmm, 50_000, 10**7).accuracy == pytest.approx(accuracy, abs=0.004)


def test_bounds_hold_when_prefixes_are_dropped():
    hmm = HMM(transition=[[0.7, 0.1], [0.05, 0.65]], final=[0.2, 0.3], emission=[[0.5, 0.3, 0.2], [0.25, 0.35, 0.4]])
    task = Task(hmm, hmm, 12)
    rough = merge_scores(task, 3.3e5, tolerance=1)
    assert rough.method == "bounded"
    assert rough.low <= merge_scores(task, 4e9).accuracy <= rough.high


def test_the_interval_of_a_ratio_covers_and_is_not_wasteful():
    truth = hmmcos.predict(EDDY).accuracy
    runs = [hmmcos.simulate(EDDY, 300, seed=seed) for seed in range(300)]
    assert 0.92 <= np.mean([run.low <= truth <= run.high for run in runs]) <= 0.99


def test_samples_stop_where_the_model_lets_them():
    channels = [hmmcos.Gaussian("x", [0, 50, 100], [1, 1, 1]), *EDDY.channels]
    hmm = EDDY.replace(channels=channels)
    whole, capped = hmmcos.sample(hmm, count=4000), hmmcos.sample(hmm, count=4000, length=12)
    assert {int(states[-1]) for states in whole.states} == {2}
    assert whole.lengths.mean() == pytest.approx(21, abs=0.7)
    assert (capped.lengths == np.minimum(whole.lengths, 12)).all()
    assert (capped.ended == (whole.lengths <= 12)).all()
    assert (hmmcos.decode(hmm, whole.symbols).path == np.concatenate(whole.states)).all()


def test_the_command_writes_the_steps_that_happened(sh):
    lines = sh("sample", ICE_CREAM, "--count", 5000).stdout.splitlines()[1:]
    numbers = [int(line.split(",")[0]) for line in lines]
    assert (np.bincount(numbers)[1:] == hmmcos.sample(EISNER, count=5000).lengths).all()


def test_a_store_keeps_the_lengths(tmp_path):
    (tmp_path / "model.json").write_text(json.dumps({"final": [0.2, 0.4], "emission": [[0.9, 0.1], [0.2, 0.8]]}))
    (tmp_path / "study.yaml").write_text("scenarios: model.json\nsweep: {stay: [0.5, 0.9], noise: [0, 0.2]}")
    rows = hmmcos.run(tmp_path / "study.yaml", trials=20_000, store=tmp_path / "store")
    assert hmmcos.run(tmp_path / "study.yaml", trials=20_000, store=tmp_path / "store") == rows
    assert len(list((tmp_path / "store").iterdir())) == 1
    assert [row["measured"] for row in rows] == pytest.approx([row["exact"] for row in rows], abs=0.008)


def test_evaluate_advise_and_training_count_the_steps_that_happen():
    drawn = hmmcos.sample(EDDY, count=2000, seed=5)
    evaluation = hmmcos.evaluate(EDDY, drawn.symbols, drawn.states)
    assert evaluation.predicted.accuracy == pytest.approx(0.8946, abs=0.002)
    assert evaluation.prediction_holds
    assert not evaluation.misfit
    gains = {change.change: change.gain for change in hmmcos.advise(EDDY).changes}
    posterior = hmmcos.simulate(EDDY, 200_000, decoder="posterior")
    assert gains["posterior"] == pytest.approx(posterior.accuracy - 0.8946, abs=0.003)
    assert hmmcos.predict(EDDY, trained_on=50_000).accuracy == pytest.approx(0.8946, abs=0.003)


def test_the_chance_of_stopping_can_be_swept(tmp_path):
    model = "{parameters: {p: 0.5}, final: [p, p], transition: {stay: 0.9}, emission: [[1, 0], [0.5, 0.5]]}"
    (tmp_path / "study.yaml").write_text(f"scenarios: [{model}]\nsweep: {{p: [0.3, 1]}}")
    longer, single_steps = hmmcos.run(tmp_path / "study.yaml")
    assert longer["exact"] > single_steps["exact"] == pytest.approx(0.75)
