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
from hmmcos.arrays import Ints
from hmmcos.inference.decoders import POSTERIOR
from hmmcos.learning.counts import never_zero
from hmmcos.learning.em import Climb, Problem
from hmmcos.learning.starts import Starts
from hmmcos.model.emissions.categorical import MISSING
from hmmcos.model.emissions.family import FEW_STEPS
from hmmcos.model.hmm import HMM
from hmmcos.model.sequences import Sequences, offsets_of
from hmmcos.parallel import Workers, threads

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
