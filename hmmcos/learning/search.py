"""The search for the best optimum: many starts race, the weak ones drop out, and the rest merge and split states."""

import heapq
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from hmmcos import costs
from hmmcos.arrays import Floats, Ints
from hmmcos.data.sequences import Sequences, offsets_of
from hmmcos.inference.decoders import POSTERIOR
from hmmcos.learning.em import Climb, Counts, Problem, centred, estimate, never_zero, observed_counts
from hmmcos.model.emissions.categorical import MISSING, Channel
from hmmcos.model.emissions.family import FEW_STEPS
from hmmcos.model.hmm import HMM
from hmmcos.parallel import Workers, threads

# Short windows find states that differ at a glance, and long ones those that differ only on average.
WINDOWS = (4, 1, 16, 2, 32, 8, 1, 128)
MOST_CLUSTERED = 4000
LLOYD_ROUNDS = 4
CHANCE_OF_THE_BEST_PAIR = 0.3
CELLS_AT_ONCE = 2**20
# The share of a start that is like the data as a whole, so that EM can still move any step to any state.
# Numbers are not blurred: no number is impossible, and a distant state would drown the differences between near ones.
BLUR = 0.02


class Starts:
    """Each has the zeros and the frozen parts of `shape`."""

    def __init__(self, shape: HMM, problem: Problem) -> None:
        self.shape, self.problem, self.data = shape, problem, problem.data
        longest = min(self.data.steps / len(self.data), self.data.steps / len(shape.states) / 2)
        self.windows = [window for window in WINDOWS if window <= max(longest, 1)]
        self._summaries: dict[int, Floats] = {}
        at_random = np.random.default_rng(0).integers(len(shape.states), size=self.data.steps)
        self._overall = observed_counts(shape, self.data, at_random).emissions
        self._priors = never_zero(problem.priors)

    def clustered(self, number: int, labels: Ints, states: Sequence[int], random: np.random.Generator) -> Ints:
        """The steps that have one of these `states` are dealt among them anew; `number` picks the window.

        A step that the problem holds in a state draws that state's cluster to it.
        """
        window = self.windows[number % len(self.windows)]
        summaries, chosen = self._summarised(window), np.isin(labels, states)
        of_step = np.minimum(chosen.nonzero()[0] // window, len(summaries) - 1)
        labels, anchors = labels.copy(), {}
        if self.problem.labels is not None:
            held = self.problem.labels[chosen]
            anchors = {k: summaries[at].mean(axis=0) for k, i in enumerate(states) if len(at := of_step[held == i])}
        if len(of_step):
            drawn = of_step[random.integers(len(of_step), size=min(len(of_step), MOST_CLUSTERED))]
            centres = _k_means(summaries[drawn], len(states), anchors, random)
            labels[chosen] = np.array(states)[_nearest(summaries, centres)[of_step]]
        return labels

    def completed(self, number: int, labels: Ints, random: np.random.Generator) -> HMM:
        """The steps without a label are dealt among all the states."""
        dealt = self.clustered(number, np.zeros_like(labels), range(len(self.shape.states)), random)
        return self.counted(np.where(labels == MISSING, dealt, labels), random)

    def dealt(self, number: int, labels: Ints, states: Sequence[int], random: np.random.Generator) -> HMM:
        return self.counted(self.clustered(number, labels, states, random), random)

    def rearranged(self, hmm: HMM, path: Ints, random: np.random.Generator) -> HMM:
        """One state of `hmm` is split in two, and two that are alike or rare are merged."""
        n, steps = len(hmm.states), np.bincount(path)
        split = random.choice(len(steps), p=np.sqrt(steps) / np.sqrt(steps).sum())
        labels = self.clustered(int(random.integers(len(self.windows))), path, [split, n], random)
        first, second = np.triu_indices(n + 1, 1)
        parent, sizes = np.append(np.arange(n), split), np.bincount(labels, minlength=n + 1) + 1
        overlaps = math.prod(channel.overlaps() for channel in hmm.channels)
        # Ward's criterion, with the squared Hellinger distance between the states' emissions.
        loss = (1 - np.asarray(overlaps)[parent[first], parent[second]]) / (1 / sizes[first] + 1 / sizes[second])
        loss[parent[first] == parent[second]] = np.inf
        pair = np.argsort(loss, kind="stable")[min(random.geometric(CHANCE_OF_THE_BEST_PAIR), len(loss) - 1) - 1]
        renamed = np.append(np.arange(n), second[pair])
        renamed[second[pair]] = first[pair]
        return self.counted(renamed[labels], random)

    def counted(self, labels: Ints, random: np.random.Generator, stay: float = 0) -> HMM:
        """Where no two labelled steps are neighbours, transitions are random but for the chance to `stay`."""
        shape = centred(self.shape, self.data, labels, self._priors)
        counts, n = observed_counts(shape, self.data, labels), len(shape.states)
        blur = 1 + BLUR * np.bincount(labels[labels != MISSING], minlength=n)[:, None]
        # Random moves tell apart states that the clusters do not.
        moves = stay * np.eye(n) + (1 - stay) * random.dirichlet(np.ones(n), n)
        emissions = [
            own + blur * n / self.data.steps * whole if isinstance(channel, Channel) else own
            for channel, own, whole in zip(shape.channels, counts.emissions, self._overall, strict=True)
        ]
        blurred = Counts(counts.initial + 1, counts.transition + blur * moves, emissions)
        return self.problem.thawed(self.shape, estimate(blurred, shape, self._priors))

    def _summarised(self, window: int) -> Floats:
        """A row for each window. The few windows that span two sequences do no harm."""
        if window not in self._summaries:
            steps = self.data.observations[: self.data.steps // window * window]
            columns = zip(self.shape.channels, steps.T, strict=True)
            summaries = [
                channel.summaries(column.reshape(-1, window)).astype(np.float32) for channel, column in columns
            ]
            self._summaries[window] = np.hstack(summaries)
        return self._summaries[window]


def _k_means(points: Floats, count: int, anchors: dict[int, Floats], random: np.random.Generator) -> Floats:
    """Centres by k-means++ (Arthur and Vassilvitskii, 2007) and a few of Lloyd's rounds. Some begin at `anchors`."""
    centres, distances = np.empty((count, points.shape[1]), points.dtype), np.full(len(points), 1e9)
    for k in sorted(range(count), key=lambda k: k not in anchors):
        cumulative = (distances + 1e-9).cumsum()
        centres[k] = anchors.get(k, points[cumulative.searchsorted(random.random() * cumulative[-1])])
        distances = np.minimum(distances, ((points - centres[k]) ** 2).sum(axis=1))
    for _ in range(LLOYD_ROUNDS):
        members = _nearest(points, centres) == np.arange(count)[:, None]
        sizes = members.sum(axis=1, keepdims=True)
        np.divide(members.astype(points.dtype) @ points, sizes, out=centres, where=sizes > 0)
    return centres


def _nearest(points: Floats, centres: Floats) -> Ints:
    size, half_squares = max(1, CELLS_AT_ONCE // len(centres)), (centres * centres).sum(axis=1) / 2
    parts = (points[at : at + size] for at in range(0, len(points), size))
    return np.concatenate([(part @ centres.T - half_squares).argmax(axis=1) for part in parts])


SAMPLE_STEPS, SAMPLE_STRETCH = 2**18, 2**9
ROUNDS = 3, 6, 15
MOST_SURVIVORS = 16
MOVES_A_ROUND = 12
# The gain per step at which it is clear which optimum a start is heading for.
NEARLY_CONVERGED = 1e-6
SAME_OPTIMUM = 1e-4


class Agreement(NamedTuple):
    """Of the `starts` tried, `finalists` were followed to the end, and `agreed` of those reached the best optimum."""

    starts: int
    finalists: int
    agreed: int


def best_climb(
    shape: HMM, problem: Problem, iterations: int, restarts: int | None, seed: int
) -> tuple[Climb, Agreement]:
    """The best fit that is found of a model with the states, channels and zeros of `shape`."""
    n, sample = len(shape.states), _on_a_sample(problem, shape)
    is_cheap = sample.iteration_work(shape) < costs.CHEAP_ITERATION
    restarts = restarts or (1 if n == 1 else 48 if is_cheap else 24)
    followed = min(restarts, 3 if is_cheap else 2)
    with threads(problem.jobs) as workers:
        search = _Search(
            Starts(shape, sample), iterations, workers if _gains_from_threads(sample, shape) else Workers()
        )
        anything = np.zeros(sample.data.steps, np.int32)
        starts = (partial(search.starts.dealt, k, anything, range(n), _random(seed, k)) for k in range(restarts))
        finalists = search.race(starts, restarts, followed)
        patience = 2 if is_cheap else 1
        finalists = [
            search.rearranged(climb, patience, _random(seed, restarts + k)) for k, climb in enumerate(finalists)
        ]
        best = max(climb.merit for climb in finalists)
        agreed = sum(not search.is_better(best, climb) for climb in finalists)
        if sample is not problem and agreed == len(finalists):
            finalists = [max(finalists, key=attrgetter("merit"))]
        if sample is not problem:
            finalists = [Climb(problem, climb.point.hmm, iterations).advanced(ROUNDS[1]) for climb in finalists]
    winner = max(finalists, key=attrgetter("merit"))
    return winner.advanced(), Agreement(restarts, followed, agreed)


def told_apart(climb: Climb, start: HMM, alike: Sequence[int], seed: int) -> Climb:
    """EM cannot tell apart states that start `alike`, so their steps are clustered to give each its own start."""
    problem = climb.problem
    sample = _on_a_sample(problem, start)
    search = _Search(Starts(start, sample), climb.most_iterations, Workers())
    path, count = POSTERIOR.paths(start, sample.data).astype(np.int32), len(search.starts.windows)
    starts = (partial(search.starts.dealt, k, path, alike, _random(seed, k)) for k in range(count))
    [winner] = search.race(starts, count, 1)
    return Climb(problem, winner.point.hmm, climb.most_iterations).advanced()


def labelled_climb(
    shape: HMM, problem: Problem, labels: Ints, iterations: int, restarts: int | None, seed: int
) -> Climb:
    """Emissions start from the labelled steps. Those may say nothing of how long states last, so several are tried.

    States with few labels or none have to be searched for, as in a fit without labels.
    """
    search = _Search(Starts(shape, problem), iterations, Workers())
    starts = [partial(search.starts.counted, labels, _random(0, 0), stay) for stay in (0.95, 0.6, 0)]
    if np.bincount(labels[labels != MISSING], minlength=len(shape.states)).min() >= FEW_STEPS:
        return search.race(starts, len(starts), 1)[0].advanced()
    restarts = restarts or (24 if problem.iteration_work(shape) < costs.CHEAP_ITERATION else 8)
    starts += [partial(search.starts.completed, k, labels, _random(seed, k)) for k in range(restarts)]
    [winner] = search.race(starts, len(starts), 1)
    return search.rearranged(winner, 1, _random(seed, restarts)).advanced()


@dataclass(frozen=True)
class _Search:
    starts: Starts
    iterations: int
    workers: Workers

    def race(self, starts: Iterable[Callable[[], HMM]], count: int, finalists: int) -> list[Climb]:
        """After each round of iterations the best third go on, and the last of them to the end."""
        problem = self.starts.problem
        climbs: Iterable[Climb] = (
            climb for _, climb in self.workers.map(lambda start: Climb(problem, start(), self.iterations), starts)
        )
        for iterations in (*ROUNDS, math.inf):
            count = max(finalists, min(math.ceil(count / 3), MOST_SURVIVORS)) if iterations < ROUNDS[-1] else finalists
            advanced = self.workers.map(partial(Climb.advanced, iterations=iterations, gain=NEARLY_CONVERGED), climbs)
            climbs = heapq.nlargest(count, (climb for _, climb in advanced), attrgetter("merit"))
        return list(climbs)

    def is_better(self, merit: float, climb: Climb) -> bool:
        return merit - climb.merit > SAME_OPTIMUM * self.starts.data.steps

    def rearranged(self, climb: Climb, patience: int, random: np.random.Generator) -> Climb:
        """A poor optimum has two states for one thing and one for two, so merge a pair and split another state."""
        n, failures = len(climb.point.hmm.states), 0
        for _ in range(n if n > 2 else 0):
            if failures == patience or not climb.iterations_left:
                break
            path = POSTERIOR.paths(climb.point.hmm, self.starts.data).astype(np.int32)
            moves = [partial(self.starts.rearranged, climb.point.hmm, path, own) for own in random.spawn(MOVES_A_ROUND)]
            [rival] = self.race(moves, len(moves), 1)
            failures = 0 if self.is_better(rival.merit, climb) else failures + 1
            climb = max(climb, rival, key=attrgetter("merit"))
        return climb


def _random(seed: int, stream: int) -> np.random.Generator:
    return np.random.default_rng([seed, stream])


def _gains_from_threads(problem: Problem, shape: HMM) -> bool:
    """Short iterations are mostly Python, for which threads would only queue."""
    return problem.iteration_work(shape) > 2 * costs.em_iteration(shape, 0)


def _on_a_sample(problem: Problem, shape: HMM) -> Problem:
    """Large data is searched on evenly spread stretches of it."""
    data, wanted = problem.data, max(SAMPLE_STEPS, 20 * shape.entries)
    if data.steps <= 1.5 * wanted:
        return problem
    firsts = np.linspace(0, data.steps - SAMPLE_STRETCH, wanted // SAMPLE_STRETCH).astype(np.int64)
    steps = (firsts[:, None] + np.arange(SAMPLE_STRETCH)).ravel()
    begins = np.isin(steps, data.offsets) | (np.arange(len(steps)) % SAMPLE_STRETCH == 0)
    sample = Sequences(data.observations[steps], offsets_of(np.diff(begins.nonzero()[0], append=len(steps))))
    # Symbols that the sample lacks must stay possible.
    priors = never_zero(problem.priors)
    return replace(
        problem, data=sample, priors=priors, labels=None if problem.labels is None else problem.labels[steps]
    )
