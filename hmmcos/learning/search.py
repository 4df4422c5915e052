"""The search for the best optimum: many starts race, the weak ones drop out, and the rest merge and split states."""

import heapq
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from hmmcos import costs
from hmmcos.arrays import Flags, Floats, Ints
from hmmcos.data.sequences import Sequences
from hmmcos.inference.decoders import POSTERIOR
from hmmcos.inference.forward_backward import scores
from hmmcos.learning.em import Counts, EMRun, Problem, bic, centred, estimate, never_zero, observed_counts
from hmmcos.model.emissions.categorical import MISSING, Channel
from hmmcos.model.emissions.family import FEW_STEPS
from hmmcos.model.hmm import HMM
from hmmcos.parallel import Workers, threads

# Short windows find states that differ at a glance, and long ones those that differ only on average.
WINDOWS = (4, 1, 16, 2, 32, 8, 1, 128)
MOST_CLUSTERED = 4000
LLOYD_ROUNDS = 4
CHANCE_OF_THE_BEST_PAIR = 0.3
CELLS_AT_ONCE = 2**15
# The share of a start that is like the data as a whole, so that EM can still move any step to any state.
# Numbers are not blurred: no number is impossible, and a distant state would drown the differences between near ones.
BLUR = 0.02

SAMPLE_STEPS, EXCERPT_STEPS = 2**18, 2**9
# Rare states are looked for in the excerpts that are explained worst, among this share of a sample's usual ones.
WORST_EXCERPTS, USUAL_SHARE = 6, 1 / 8
# The iterations in each round of a race.
ROUNDS = 3, 6, 15
MOST_SURVIVORS = 16
MOVES_A_RACE = 12
# A brief search has this many starts that owe nothing to the smaller model, and this share of the usual sample.
BRIEF_STARTS, BRIEF_SHARE = 4, 1 / 8
BRIEF_ITERATIONS = 30
# The gain per step at which it is clear which optimum a start is heading for.
NEARLY_CONVERGED = 1e-6
# Runs whose objectives differ by less than this per step have reached the same optimum.
SAME_OPTIMUM = 1e-4
# States that overlap more than this emit the same.
STILL_ALIKE = 1 - 1e-4
NO_THREADS = Workers()
BY_OBJECTIVE = attrgetter("objective")


class Agreement(NamedTuple):
    """Of the `starts` tried, `finalists` were followed to the end, and `agreed` of those reached the best optimum."""

    starts: int
    finalists: int
    agreed: int


def search_unlabelled(
    shape: HMM, problem: Problem, restarts: int | None, seed: int, known: HMM | None = None
) -> tuple[EMRun, Agreement]:
    """The best run that is found, for a model with the states, channels and zeros of `shape`.

    A `known` model of that shape meets only the winner, so that it can never lead the search to a worse optimum.
    """
    n, sample = len(shape.states), _on_a_sample(problem, shape)
    usual_restarts, followed, patience = 24, 2, 1
    if sample.iteration_work(shape) < costs.CHEAP_ITERATION:
        usual_restarts, followed, patience = 48, 3, 2
    if restarts is None:
        restarts = usual_restarts if n > 1 else 1
    starts, unassigned = Starts(shape, sample), np.zeros(sample.data.steps, np.int32)
    # Short iterations are mostly Python, for which threads would only queue.
    gains_from_threads = sample.iteration_work(shape) > 2 * costs.em_iteration(shape, 0)
    with threads(problem.jobs) as pool:
        workers = pool if gains_from_threads else NO_THREADS
        entrants = [partial(starts.from_clusters, unassigned, range(n), seed, k) for k in range(restarts)]
        finalists = _race(sample, entrants, followed, workers)
        problem.watcher.progress(1 / 2)
        for k, run in enumerate(finalists):
            finalists[k] = _split_and_merge(run, starts, patience, _random(seed, restarts + k), workers)
            problem.watcher.progress(1 / 2 / (len(finalists) + 1))
    best = max(finalists, key=BY_OBJECTIVE)
    agreed = sum(not _is_clearly_better(best, run) for run in finalists)
    if sample is not problem:
        # Where the sample leaves a doubt, all the data decides.
        rivals = [best] if agreed == len(finalists) else finalists
        best = max((EMRun(problem, run.hmm).advance(ROUNDS[1]) for run in rivals), key=BY_OBJECTIVE)
        best = _with_rare_states(best, _random(seed, restarts + followed))
    best.advance()
    problem.watcher.progress(1 / 2 / (len(finalists) + 1))
    if known:
        rival = EMRun(problem, known).advance(ROUNDS[1], NEARLY_CONVERGED)
        if _is_clearly_better(rival, best):
            return rival.advance(), Agreement(restarts, len(finalists) + 1, 1)
    return best, Agreement(restarts, len(finalists), agreed)


def search_briefly(
    shape: HMM, problem: Problem, smaller: HMM, bic_to_beat: float, seed: int
) -> tuple[EMRun, Agreement]:
    """Shows what more states gain: splits of a `smaller` model's states race with a few new starts.

    The winner may not have converged. On large data it goes no further once it has beaten the BIC.
    """
    n, old = len(shape.states), len(smaller.states)
    sample = _on_a_sample(problem, shape, BRIEF_SHARE)
    starts = Starts(shape, sample)
    # An excerpt may begin in any state.
    path = POSTERIOR.paths(smaller.replace(initial="uniform"), sample.data).astype(np.int32)
    entrants = [partial(starts.from_clusters, path, range(n), seed, k) for k in range(BRIEF_STARTS)]
    for k in range(max(old, MOVES_A_RACE - BRIEF_STARTS)):
        entrants.append(partial(starts.from_clusters, path, [k % old, *range(old, n)], seed, k // old))
    [run] = _race(sample, entrants, last_round=BRIEF_ITERATIONS)
    if sample is not problem:
        run = EMRun(problem, run.hmm)
        if bic(run.latest.log_likelihood, problem.free_parameters(shape), problem.data.steps) > bic_to_beat:
            run = _with_rare_states(run.advance(ROUNDS[0]), _random(seed, len(entrants)), last_round=0)
            run.advance(ROUNDS[2], NEARLY_CONVERGED)
    return run, Agreement(len(entrants), 1, 1)


def search_partly_labelled(shape: HMM, problem: Problem, labels: Ints, restarts: int | None, seed: int) -> EMRun:
    """Emissions start from the labelled steps. Those may say nothing of how long states last, so several are tried.

    States with few labels or none have to be searched for, as in a fit without labels.
    """
    starts = Starts(shape, problem)
    entrants = [partial(starts.from_labels, labels, _random(0, 0), stay) for stay in (0.95, 0.6, 0)]
    if np.bincount(labels[labels != MISSING], minlength=len(shape.states)).min() >= FEW_STEPS:
        [winner] = _race(problem, entrants)
        return winner.advance()
    if restarts is None:
        restarts = 24 if problem.iteration_work(shape) < costs.CHEAP_ITERATION else 8
    entrants += [partial(starts.from_labels_and_clusters, labels, seed, k) for k in range(restarts)]
    [winner] = _race(problem, entrants)
    return _split_and_merge(winner, starts, 1, _random(seed, restarts)).advance()


def symmetric_states(start: HMM, end: HMM) -> list[list[int]]:
    """Sets of states whose emissions were equal at the start and still are, although they were free to differ."""
    by_emissions: dict[bytes, list[int]] = {}
    for i in range(len(start.states)):
        if any(channel.for_states([i]).free_parameters for channel in start.channels):
            emissions = (values[i].tobytes() for channel in start.channels for values in channel.parameters.values())
            by_emissions.setdefault(b"".join(emissions), []).append(i)

    def are_still_alike(states: list[int]) -> bool:
        return all(channel.for_states(states).overlaps().min() > STILL_ALIKE for channel in end.channels)

    return [states for states in by_emissions.values() if len(states) > 1 and are_still_alike(states)]


def break_symmetry(run: EMRun, states: Sequence[int], seed: int) -> EMRun:
    """A new run, in which these states start from clusters of their steps. EM cannot part states that start alike."""
    sample = _on_a_sample(run.problem, run.hmm)
    starts, path = Starts(run.hmm, sample), POSTERIOR.paths(run.hmm, sample.data).astype(np.int32)
    entrants = [partial(starts.from_clusters, path, states, seed, k) for k in range(len(starts.windows))]
    [winner] = _race(sample, entrants)
    return EMRun(run.problem, winner.hmm).advance()


def _race(
    problem: Problem,
    entrants: Sequence[Callable[[], HMM]],
    finalists: int = 1,
    workers: Workers = NO_THREADS,
    last_round: float = math.inf,
) -> list[EMRun]:
    """Each entrant makes a start. After each round the best third go on, and the `finalists` run to the end."""
    # Lazily, so that only the survivors of the first round are ever held in memory.
    runs: Iterable[EMRun] = (run for _, run in workers.map(lambda start: EMRun(problem, start()), entrants))
    survivors = len(entrants)
    for iterations in (*ROUNDS, last_round):
        if iterations < ROUNDS[-1]:
            survivors = max(finalists, min(math.ceil(survivors / 3), MOST_SURVIVORS))
        else:
            survivors = finalists
        advanced = workers.map(partial(EMRun.advance, iterations=iterations, tolerance=NEARLY_CONVERGED), runs)
        runs = heapq.nlargest(survivors, (run for _, run in advanced), BY_OBJECTIVE)
    return list(runs)


def _split_and_merge(
    run: EMRun, starts: "Starts", patience: int, random: np.random.Generator, workers: Workers = NO_THREADS
) -> EMRun:
    """A poor optimum has two states for one thing and one for two, so race moves that mend this.

    It stops after `patience` races in a row without a clear gain.
    """
    n, failures = len(run.hmm.states), 0
    if n <= 2:
        return run
    for _ in range(n):
        if failures == patience or not run.iterations_left:
            break
        path = POSTERIOR.paths(run.hmm, run.problem.data).astype(np.int32)
        moves = [partial(starts.from_split_and_merge, run.hmm, path, own) for own in random.spawn(MOVES_A_RACE)]
        [rival] = _race(run.problem, moves, 1, workers)
        failures = 0 if _is_clearly_better(rival, run) else failures + 1
        run = max(run, rival, key=BY_OBJECTIVE)
    return run


def _with_rare_states(run: EMRun, random: np.random.Generator, last_round: float = math.inf) -> EMRun:
    """A sample can miss a rare state, so race moves that each give a state to an excerpt that is explained badly."""
    problem, data = run.problem, run.problem.data
    firsts = np.arange(0, data.steps, EXCERPT_STEPS)
    cut_up = data.cut_before(firsts)
    lengths = np.diff(firsts, append=data.steps)
    usual = _spread_evenly(data, USUAL_SHARE * _sample_steps(run.hmm))
    for _ in run.hmm.states[1:]:
        # An excerpt may begin in any state.
        hmm = run.hmm.replace(initial="uniform")
        log_likelihoods = scores(hmm, cut_up, problem.jobs).log_likelihood
        per_step = np.add.reduceat(log_likelihoods, cut_up.offsets.searchsorted(firsts)) / lengths
        worst = firsts[np.argsort(per_step, kind="stable")[:WORST_EXCERPTS]].clip(max=data.steps - EXCERPT_STEPS)
        sample = _on_excerpts(problem, np.append(worst, usual))
        starts, path = Starts(hmm, sample), POSTERIOR.paths(hmm, sample.data).astype(np.int32)
        excerpt_of = np.arange(len(path)) // EXCERPT_STEPS
        moves = [
            partial(starts.from_new_state, hmm, path, excerpt_of == k % WORST_EXCERPTS, own)
            for k, own in enumerate(random.spawn(MOVES_A_RACE))
        ]
        [winner] = _race(sample, moves, last_round=last_round)
        if not _is_clearly_better(winner, EMRun(sample, hmm)):
            break
        rival = EMRun(problem, winner.hmm).advance(ROUNDS[0])
        if rival.objective <= run.objective:
            break
        run = rival
    return run


def _is_clearly_better(run: EMRun, other: EMRun) -> bool:
    return run.objective - other.objective > SAME_OPTIMUM * run.problem.data.steps


def _random(seed: int, stream: int) -> np.random.Generator:
    return np.random.default_rng([seed, stream])


def _on_a_sample(problem: Problem, shape: HMM, share: float = 1) -> Problem:
    """Large data is searched on evenly spread excerpts of it."""
    steps = _sample_steps(shape, share)
    if problem.data.steps <= 1.5 * steps:
        return problem
    return _on_excerpts(problem, _spread_evenly(problem.data, steps))


def _sample_steps(shape: HMM, share: float = 1) -> float:
    return max(share * SAMPLE_STEPS, 20 * shape.entries)


def _spread_evenly(data: Sequences, steps: float) -> Ints:
    """Where excerpts begin that have about this many steps in all."""
    return np.linspace(0, data.steps - EXCERPT_STEPS, int(steps // EXCERPT_STEPS)).astype(np.int64)


def _on_excerpts(problem: Problem, firsts: Ints) -> Problem:
    data = problem.data
    steps = (firsts[:, None] + np.arange(EXCERPT_STEPS)).ravel()
    begins_sequence = np.isin(steps, data.offsets) | (np.arange(len(steps)) % EXCERPT_STEPS == 0)
    sample = data.excerpt(steps, np.append(begins_sequence.nonzero()[0], len(steps)))
    labels = None if problem.labels is None else problem.labels[steps]
    # Symbols that the sample lacks must stay possible.
    return replace(problem, data=sample, priors=never_zero(problem.priors), labels=labels)


class Starts:
    """Makes starts for EM, with the zeros and the frozen parts of `shape`. Each gives the steps states, and counts."""

    def __init__(self, shape: HMM, problem: Problem) -> None:
        self.shape, self.problem, self.data = shape, problem, problem.data
        longest = min(self.data.steps / len(self.data), self.data.steps / len(shape.states) / 2)
        self.windows = [window for window in WINDOWS if window <= max(longest, 1)]
        self._summaries: dict[int, Floats] = {}
        at_random = np.random.default_rng(0).integers(len(shape.states), size=self.data.steps)
        self._overall = observed_counts(shape, self.data, at_random).emissions
        self._priors = never_zero(problem.priors)

    def from_labels(self, labels: Ints, random: np.random.Generator, stay: float = 0) -> HMM:
        """Blurred counts. Where no two labelled steps are neighbours, moves are random but for the chance to `stay`."""
        shape = centred(self.shape, self.data, labels, self._priors)
        counts, n = observed_counts(shape, self.data, labels), len(shape.states)
        blur = 1 + BLUR * np.bincount(labels[labels != MISSING], minlength=n)[:, None]
        # Random moves tell apart states that the clusters do not.
        moves = stay * np.eye(n) + (1 - stay) * random.dirichlet(np.ones(n), n)
        emissions = list(counts.emissions)
        for c, channel in enumerate(shape.channels):
            if isinstance(channel, Channel):
                emissions[c] = emissions[c] + blur * n / self.data.steps * self._overall[c]
        stops = counts.final + blur[:, 0] * len(self.data) / self.data.steps
        blurred = Counts(counts.initial + 1, counts.transition + blur * moves, emissions, stops)
        return self.problem.with_frozen_parts(estimate(blurred, shape, self._priors), of=self.shape)

    def from_clusters(self, path: Ints, states: Sequence[int], seed: int, number: int) -> HMM:
        """The steps that `path` has in these states are clustered among them anew. Each `number` is another start."""
        random = _random(seed, number)
        return self.from_labels(self._cluster(path, states, number, random), random)

    def from_labels_and_clusters(self, labels: Ints, seed: int, number: int) -> HMM:
        """The steps without a label are clustered among all the states."""
        random = _random(seed, number)
        clusters = self._cluster(np.zeros_like(labels), range(len(self.shape.states)), number, random)
        return self.from_labels(np.where(labels == MISSING, clusters, labels), random)

    def from_split_and_merge(self, hmm: HMM, path: Ints, random: np.random.Generator) -> HMM:
        """One state of `hmm` is split in two, and two that are alike or rare are merged."""
        n, weights = len(hmm.states), np.sqrt(np.bincount(path))
        split = random.choice(len(weights), p=weights / weights.sum())
        # For now there are n + 1 states, of which the last is the new half.
        path = self._cluster(path, [split, n], int(random.integers(len(self.windows))), random)
        return self._merged(hmm, path, split, random)

    def from_new_state(self, hmm: HMM, path: Ints, steps: Flags, random: np.random.Generator) -> HMM:
        """These steps get a state of their own, and two states of `hmm` are merged."""
        return self._merged(hmm, np.where(steps, len(hmm.states), path), None, random)

    def _merged(self, hmm: HMM, path: Ints, split: int | None, random: np.random.Generator) -> HMM:
        """`path` has one state more than `hmm`: a half of the state `split`, or else one that is like no other."""
        n = len(hmm.states)
        parent, sizes = np.append(np.arange(n), split or 0), np.bincount(path, minlength=n + 1) + 1

        # Ward's criterion for each pair, with the squared Hellinger distance between the states' emissions.
        first, second = np.triu_indices(n + 1, 1)
        distances = 1 - np.asarray(math.prod(channel.overlaps() for channel in hmm.channels))
        loss = distances[parent[first], parent[second]] / (1 / sizes[first] + 1 / sizes[second])
        loss[parent[first] == parent[second]] = np.inf
        if split is None:
            loss[second == n] = np.inf
        rank = min(random.geometric(CHANCE_OF_THE_BEST_PAIR), np.isfinite(loss).sum())
        pair = np.argsort(loss, kind="stable")[rank - 1]

        # The new half takes the number that the merge sets free.
        renumbered = np.append(np.arange(n), second[pair])
        renumbered[second[pair]] = first[pair]
        return self.from_labels(renumbered[path], random)

    def _cluster(self, path: Ints, states: Sequence[int], number: int, random: np.random.Generator) -> Ints:
        """`path`, with its steps in `states` reassigned among them by k-means. `number` picks the window."""
        window = self.windows[number % len(self.windows)]
        summaries, chosen = self._summarised(window), np.isin(path, states)
        if not chosen.any():
            return path
        window_of = np.minimum(chosen.nonzero()[0] // window, len(summaries) - 1)
        # Steps that the problem holds in a state draw that state's cluster to them.
        anchors = {}
        if self.problem.labels is not None:
            held_in = self.problem.labels[chosen]
            for k, state in enumerate(states):
                if state in held_in:
                    anchors[k] = summaries[window_of[held_in == state]].mean(axis=0)
        drawn = window_of[random.integers(len(window_of), size=min(len(window_of), MOST_CLUSTERED))]
        centres = _k_means(summaries[drawn], len(states), anchors, random)
        path = path.copy()
        path[chosen] = np.array(states)[_nearest(summaries, centres)[window_of]]
        return path

    def _summarised(self, window: int) -> Floats:
        """A row for each window. The few windows that span two sequences do no harm."""
        if window not in self._summaries:
            steps = self.data.observations[: self.data.steps // window * window]
            columns = self.shape.by_channel(steps)
            summaries = [
                channel.summaries(column.reshape(-1, window, *column.shape[1:])).astype(np.float32)
                for channel, column in columns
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
    """The index of each point's nearest centre."""
    size, half_squares = max(1, CELLS_AT_ONCE // len(centres)), (centres * centres).sum(axis=1) / 2
    parts = (points[at : at + size] for at in range(0, len(points), size))
    return np.concatenate([(part @ centres.T - half_squares).argmax(axis=1) for part in parts])
