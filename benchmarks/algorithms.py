"""The Python API beside the peers. Every answer is checked before its time counts."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas

import hmmcos
from benchmarks import peers
from benchmarks.measure import figure, graph_model, numeric_model, random_model, ratio, table, timed
from benchmarks.peers import PEERS, with_dynamax, with_hmmlearn
from benchmarks.peers.job import ITERATIONS, Job
from hmmcos import HMM
from hmmcos.arrays import Ints

OPERATIONS = ("Viterbi", "likelihood", "posteriors", "Baum-Welch")
OF_BATCHES = ("Viterbi", "likelihood", "Baum-Welch")
NUMERIC = {
    "Gaussian, 3 x 1": (3, 1, "Gaussian"),
    "Gaussian, 8 x 4": (8, 4, "Gaussian"),
    "Gaussian, 32 x 8": (32, 8, "Gaussian"),
    "Poisson, 3 x 1": (3, 1, "Poisson"),
}
FAMILIES = {
    "Multivariate, 3 x 2": (3, 2, "Multivariate"),
    "Multivariate, 7 x 18": (7, 18, "Multivariate"),
    "Multivariate, 16 x 40": (16, 40, "Multivariate"),
    "Gamma, 3 x 1": (3, 1, "Gamma"),
}


def trials() -> None:
    shapes = [(3, 3, 15, 100_000), (4, 4, 1000, 2000), (16, 32, 200, 2000), (64, 64, 200, 400)]
    cases = {f"{n} states x {m} symbols": (random_model(n, m), length, count) for n, m, length, count in shapes}
    cases |= {name: (numeric_model(*shape), 200, 20_000 // shape[0]) for name, shape in NUMERIC.items()}
    cases |= {
        name: (numeric_model(*shape), 200, 60 + 6000 // (shape[0] * shape[1])) for name, shape in FAMILIES.items()
    }
    _trials_table("Sample and decode", cases)


def _trials_table(title: str, cases: Mapping[str, tuple[HMM, int, int]]) -> None:
    headers = ["", "Length", "One thread", "Two threads", "Fastest peer", "Its time", "Ratio", "To hmmlearn's loop"]
    table(title, headers, ([name, *_trials_row(*case)] for name, case in cases.items()))


def _trials_row(hmm: HMM, length: int, count: int) -> list[str]:
    steps = count * length
    one, two = (timed(partial(hmmcos.simulate, hmm, 50 * count, length, jobs=jobs)) for jobs in (1, 2))
    assert one.answer == two.answer
    sampling = timed(partial(peers.numpy_sample, hmm, count, length))
    states, x = sampling.answer
    rivals = {"dynamax": timed(with_dynamax.trials(hmm, count, length))}
    for name, peer in PEERS.items():
        if call := peer(Job("Viterbi", hmm, x, np.full(count, length))):
            seconds, path = timed(call, patience=0)
            rivals[f"NumPy + {name}"] = sampling.seconds + seconds, np.mean(path == states)
    for name, (_, accuracy) in rivals.items():
        assert abs(accuracy - one.answer.accuracy) < 3 * one.answer.margin * 50**0.5, name
    name = min(rivals, key=lambda name: rivals[name][0])
    single, double, theirs = one.seconds / steps / 50, two.seconds / steps / 50, rivals[name][0] / steps
    times = [figure(1e9 * single), figure(1e9 * double), name, figure(1e9 * theirs)]
    to_loop, few = "", 3000 // length
    if "NumPy + hmmlearn" in rivals:
        to_loop = ratio(timed(partial(with_hmmlearn.loop, hmm, few, length), 0).seconds / (few * length) / double)
    return [f"{length:,}", *times, ratio(theirs / double), to_loop]


def dense() -> None:
    sizes = {2: 10**6, 5: 300_000, 8: 300_000, 11: 200_000, 33: 40_000, 64: 20_000, 300: 1_500}
    cases = {f"{n} states": (random_model(n, 7), [steps]) for n, steps in sizes.items()}
    cases["17 states, 5,000 symbols"] = random_model(17, 5000), [100_000]
    cases["100 states, banded"] = random_model(100, 7, band=10), [10_000]
    _grid("One long sequence", cases)


def numeric() -> None:
    cases = {name: (numeric_model(*shape), [1_500_000 // shape[0]]) for name, shape in NUMERIC.items()}
    _grid("Numeric channels, states x channels", cases)


def families() -> None:
    _families_grid("One long sequence, states x columns", OPERATIONS, lambda steps: [steps])


def family_batches() -> None:
    _families_grid("Sequences of 100 steps, states x columns", OF_BATCHES, lambda steps: [100] * (steps // 100))


def _families_grid(title: str, operations: Collection[str], lengths_of: Callable[[int], list[int]]) -> None:
    def row(shape: tuple[int, int, str]) -> list[str]:
        hmm, lengths = numeric_model(*shape), lengths_of(int(250_000 / (shape[0] * shape[1]) ** 0.5))
        return [_cell(_job(operation, hmm, lengths), PEERS) for operation in operations]

    table(title, ["", *operations], ([name, *row(shape)] for name, shape in FAMILIES.items()))


def wide() -> None:
    cases = {
        f"7 x {columns}": (numeric_model(7, columns, "Gaussian"), [1_000_000 // columns]) for columns in (100, 250)
    }
    _grid("Many Gaussian channels", cases, OPERATIONS[:2], ["dynamax", "hmmlearn"])


def calls() -> None:
    def row(columns: int) -> list[str]:
        job = _job("Viterbi", numeric_model(7, columns, "Gaussian"), [100])
        frame = pandas.DataFrame(job.x, columns=job.hmm.column_names)
        times = pandas.date_range("2020", periods=100, freq="min")
        full = frame.assign(time=times, sequence="first", state=["rest", "walk"] * 50, note="none")
        from_array, *from_frames = (timed(partial(hmmcos.viterbi, job.hmm, x)).seconds for x in (job.x, frame, full))
        return [f"7 x {columns}", _cell(job, ["dynamax"]), *(ratio(each / from_array) for each in from_frames)]

    headers = ["", "Viterbi", "A frame over an array", "With time, sequence, state and a note"]
    table("One call on 100 steps of Gaussian channels", headers, map(row, (1, 18)))


def sparse() -> None:
    random, steps = np.random.default_rng(0), [6000]
    ring = (np.arange(2000)[:, None] + [-1, 0, 1]) % 2000
    graphs = {
        "Random, 1,000 states x 3 successors": graph_model(random.integers(1000, size=(1000, 3))),
        "Random, 350 x 5": graph_model(random.integers(350, size=(350, 5))),
        "De Bruijn, 1,024 x 4": graph_model((4 * np.arange(1024)[:, None] + np.arange(4)) % 1024),
        "De Bruijn, 128 x 2": graph_model((2 * np.arange(128)[:, None] + np.arange(2)) % 128),
    }
    _grid("Sparse transitions", {name: (hmm, steps) for name, hmm in graphs.items()}, OPERATIONS, ["GHMM"])
    times = [
        [timed(peers.ours(_job(operation, graph_model(ring, shuffled), steps))).seconds for shuffled in (False, True)]
        for operation in OPERATIONS
    ]
    row = ["Shuffled over ordered", *(ratio(shuffled / ordered) for ordered, shuffled in times)]
    table("A ring of 2,000 states", ["", *OPERATIONS], [row])


def short() -> None:
    lengths = np.random.default_rng(0).integers(5, 41, 10_000)
    cases = {f"{n} states": (random_model(n, 20), lengths) for n in (2, 8, 17)}
    _grid("10,000 sequences of 5 to 40 steps", cases, OF_BATCHES)


def tiny() -> None:
    for name in ("hmmlearn", "dynamax"):
        _grid(f"One call on three steps, beside {name}", {"3 states": (random_model(3, 3), [3])}, OPERATIONS, [name])


def threads() -> None:
    def gain(operation: str, n: int) -> str:
        job = _job(operation, random_model(n, 20), [500] * (40_000 // n))
        one, two = (timed(peers.ours(job, jobs)) for jobs in (1, 2))
        assert np.array_equal(one.answer, two.answer)
        return ratio(one.seconds / two.seconds)

    rows = ([f"{n} states", *(gain(operation, n) for operation in OF_BATCHES)] for n in (2, 8, 40))
    table("Two threads over one, on sequences of 500 steps", ["", *OF_BATCHES], rows)


def _grid(
    title: str,
    cases: Mapping[str, tuple[HMM, Any]],
    operations: Collection[str] = OPERATIONS,
    rivals: Collection[str] = PEERS,
) -> None:
    def row(hmm: HMM, lengths: Any) -> list[str]:
        return [_cell(_job(operation, hmm, lengths), rivals) for operation in operations]

    table(title, ["", *operations], ([name, *row(*case)] for name, case in cases.items()))


def _job(operation: str, hmm: HMM, lengths: Any) -> Job:
    x = hmmcos.sample(hmm, length=int(np.sum(lengths))).symbols[0]
    x = x.astype(np.int64) if hmm.is_categorical else x.reshape(len(x), -1)
    return Job(operation, hmm, x, np.array(lengths))


def _cell(job: Job, names: Collection[str]) -> str:
    """Our nanoseconds per step, and their ratio to the fastest of these peers."""
    ours = timed(peers.ours(job))
    rivals = {name: timed(call) for name in names if (call := PEERS[name](job))}
    # Peers break ties their own way, so paths are compared by their scores.
    comparable = partial(_path_score, job) if job.operation == "Viterbi" else np.asarray
    visited: Any = ...
    if job.operation == "Baum-Welch":  # each peer has its own rule for a state with hardly any counts
        leaving = np.delete(hmmcos.decode(job.hmm, job.x, lengths=job.lengths).posteriors, job.lengths.cumsum() - 1, 0)
        visited = leaving.sum(axis=0) > 0.1
    for name, rival in rivals.items():
        found, expected = comparable(ours.answer)[visited], comparable(rival.answer)[visited]
        np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-6, err_msg=f"{job.operation}, {name}")
    if not rivals:
        return ""
    name = min(rivals, key=lambda name: rivals[name].seconds)
    scale = 1e9 / len(job.x) / (ITERATIONS if job.operation == "Baum-Welch" else 1)
    return f"{figure(ours.seconds * scale)}: {ratio(rivals[name].seconds / ours.seconds)} {name}"


def _path_score(job: Job, path: Ints) -> np.ndarray:
    hmm, starts = job.hmm, np.cumsum(job.lengths) - job.lengths
    entering = hmm.transition[np.roll(path, 1), path]
    entering[starts] = hmm.initial[path[starts]]
    columns = hmm.by_channel(job.x.reshape(len(path), -1))
    emitted = sum(channel.log_likelihoods(column)[np.arange(len(path)), path].sum() for channel, column in columns)
    return np.array(np.log(entering).sum() + emitted)


SECTIONS = [trials, dense, numeric, families, family_batches, wide, calls, sparse, short, tiny, threads]
