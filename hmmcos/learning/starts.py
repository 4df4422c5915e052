"""Starts for EM, drawn from the data: steps are labelled by clustering the windows they lie in, and then counted."""

import math
from collections.abc import Sequence

import numpy as np

from hmmcos.arrays import Floats, Ints
from hmmcos.learning.counts import Counts, centred, estimate, never_zero, observed_counts
from hmmcos.learning.em import Problem
from hmmcos.model.emissions.categorical import MISSING, Channel
from hmmcos.model.hmm import HMM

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
