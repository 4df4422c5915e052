"""Counts, observed or expected, and expectation-maximisation from one start."""

import math
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from hmmcos import costs
from hmmcos.arrays import Floats, Ints
from hmmcos.data.sequences import Sequences, as_patterns
from hmmcos.errors import InputError
from hmmcos.inference.evidence import evidence_of
from hmmcos.inference.forward_backward import posteriors, require_possible, scores
from hmmcos.inference.windows import in_parts
from hmmcos.model.emissions.categorical import (
    MISSING,
    Channel,
    count_pairs,
    displaced_rows,
    likeliest_rows,
    log_prior_of_rows,
)
from hmmcos.model.emissions.family import Prior
from hmmcos.model.hmm import HMM
from hmmcos.model.validation import normalized

PSEUDOCOUNT = 0.01
UNKNOWN = "<unk>"


@dataclass(frozen=True)
class Counts:
    """Shaped like a model's start and its transitions, with each channel's statistics."""

    initial: Floats
    transition: Floats
    emissions: list[Floats]

    @property
    def shares(self) -> Floats:
        """Each state's share of the steps, each of which begins a sequence or ends a transition."""
        steps = self.initial + self.transition.sum(axis=0)
        return steps / steps.sum()

    def __add__(self, other: "Counts") -> "Counts":
        emissions = [ours + theirs for ours, theirs in zip(self.emissions, other.emissions, strict=True)]
        return Counts(self.initial + other.initial, self.transition + other.transition, emissions)


def priors_for(hmm: HMM, data: Sequences, pseudocount: float) -> list[Prior]:
    """One for each channel. All have the same pseudocount, which the start and the transitions get too."""
    if not 0 <= pseudocount < math.inf:
        raise InputError(f"pseudocount must be 0 or more, not {pseudocount}")
    return [
        channel.prior(column, pseudocount) for channel, column in zip(hmm.channels, data.observations.T, strict=True)
    ]


def blank_like(hmm: HMM, data: Sequences) -> HMM:
    """A model of the same shape for a fit to this data to fill in, with all states alike and nothing impossible."""
    channels = [channel.blanked(column) for channel, column in zip(hmm.channels, data.observations.T, strict=True)]
    return hmm.replace(initial="uniform", transition="uniform", channels=channels)


def centred(hmm: HMM, data: Sequences, states: Ints, priors: Sequence[Prior]) -> HMM:
    """Ready to count these states without losing digits."""
    channels = zip(hmm.channels, data.observations.T, priors, strict=True)
    return hmm.replace(channels=[channel.centred(column, states, prior) for channel, column, prior in channels])


def never_zero(priors: Sequence[Prior]) -> list[Prior]:
    """For an estimate that EM goes on from, since what it holds impossible would stay so."""
    return [prior._replace(pseudocount=max(prior.pseudocount, PSEUDOCOUNT)) for prior in priors]


def observed_counts(hmm: HMM, data: Sequences, states: Ints) -> Counts:
    """Counts from true states, over the steps where both sides of a count are known."""
    n, starts = len(hmm.states), data.offsets[:-1]
    previous = np.roll(states, 1).astype(np.int32)
    previous[starts] = MISSING
    columns = zip(hmm.channels, data.observations.T, strict=True)
    return Counts(
        count_pairs(states[starts], np.zeros_like(starts), (n, 1))[:, 0],
        count_pairs(previous, states, (n, n)),
        [channel.statistics(column, states) for channel, column in columns],
    )


def expected_counts(hmm: HMM, data: Sequences, jobs: int | None = 1) -> tuple[Counts, float]:
    """Baum-Welch's E-step, and the log-likelihood that it finds on the way."""
    parts = in_parts(lambda part, _: _expected_counts(hmm, part), hmm, data, jobs)
    return reduce(lambda total, part: (total[0] + part[0], total[1] + part[1]), parts)


def _expected_counts(hmm: HMM, data: Sequences) -> tuple[Counts, float]:
    evidence, starts, n = evidence_of(hmm, data), data.offsets[:-1], len(hmm.states)
    initial, transition, log_likelihood = np.zeros(n), np.zeros((n, n)), np.empty(len(data))
    for steps, posterior in posteriors(evidence, log_likelihood=log_likelihood, transitions=transition):
        starting = starts[starts.searchsorted(steps.start) : starts.searchsorted(steps.stop)]
        initial += posterior[starting - steps.start, :n].sum(axis=0)
        evidence.count(steps, posterior)
    return Counts(initial, transition, evidence.statistics()), float(log_likelihood.sum())


def estimate(counts: Counts, previous: HMM, priors: Sequence[Prior]) -> HMM:
    """The likeliest model. Zeros of the previous one stay zero, and a row with no counts stays as it was."""
    channels = zip(previous.channels, counts.emissions, priors, strict=True)
    return previous.replace(
        initial=likeliest_rows(counts.initial, previous.initial, priors[0].pseudocount),
        transition=likeliest_rows(counts.transition, previous.transition, priors[0].pseudocount),
        channels=[channel.estimated(statistics, prior) for channel, statistics, prior in channels],
    )


def log_prior(hmm: HMM, priors: Sequence[Prior]) -> float:
    """What the priors add to the log-likelihood to make the objective that `estimate` maximises."""
    of_chain = sum(log_prior_of_rows(rows, priors[0].pseudocount) for rows in (hmm.initial, hmm.transition))
    return of_chain + sum(channel.log_prior(prior) for channel, prior in zip(hmm.channels, priors, strict=True))


def gain_by_chance(hmm: HMM, counts: Counts) -> float:
    return sum(channel.gain_by_chance(own) for channel, own in zip(hmm.channels, counts.emissions, strict=True))


def with_unknown_symbol(hmm: HMM, counts: Counts, pseudocount: float) -> HMM:
    """Adds an entry for unseen symbols: a state emits one as often as it emitted symbols seen only once."""
    channels = list(hmm.channels)
    for c, (channel, counted) in enumerate(zip(hmm.channels, counts.emissions, strict=True)):
        if isinstance(channel, Channel):
            symbols, emission = channel.symbols, channel.emission
            if symbols[-1] == UNKNOWN and len(symbols) > 1 and not counted[:, -1].any():
                symbols, emission, counted = symbols[:-1], normalized(emission[:, :-1]), counted[:, :-1]
            if UNKNOWN not in symbols:
                novel = counted[:, counted.sum(axis=0).round() == 1].sum(axis=1, keepdims=True) + pseudocount
                known = counted.sum(axis=1, keepdims=True) + pseudocount * len(symbols)
                symbols, emission = (*symbols, UNKNOWN), np.hstack([emission * known, novel]) / (known + novel)
            channels[c] = Channel(channel.name, emission, symbols, UNKNOWN)
    return hmm.replace(channels=channels)


PARTS = ("initial", "transition", "emission")
# An iteration that gains less than this per step has converged.
CONVERGED_GAIN = 1e-8


def bic(log_likelihood: float, parameters: int, steps: int) -> float:
    return math.log(steps) * parameters - 2 * log_likelihood


class Watcher:
    """Follows a fit from any thread, and keeps the best model so far."""

    def __init__(self) -> None:
        self.best: HMM | None = None
        self._merit, self._lock, self._stopped = (0, -math.inf), threading.Lock(), False

    @contextmanager
    def ending_its_threads(self) -> Iterator[None]:
        """Ctrl-C reaches the main thread only, so the others are told at their next iteration."""
        try:
            yield
        except KeyboardInterrupt:
            self._stopped = True
            raise

    def saw(self, hmm: HMM, steps: int, merit: float) -> None:
        """A model that has met more of the data is better than any that has met less."""
        if self._stopped:
            raise KeyboardInterrupt
        with self._lock:
            if (steps, merit) > self._merit:
                self.best, self._merit = hmm, (steps, merit)


class Point(NamedTuple):
    """A model after its E-step. The objective is the log-likelihood plus the log-prior."""

    hmm: HMM
    counts: Counts | None
    log_likelihood: float
    objective: float


@dataclass(frozen=True)
class Problem:
    """What is fitted to what. A step whose label is not MISSING is held in that state; `frozen` is among PARTS."""

    data: Sequences
    priors: Sequence[Prior]
    labels: Ints | None = None
    frozen: Collection[str] = ()
    jobs: int | None = 1
    watcher: Watcher = field(default_factory=Watcher)

    def free_parameters(self, hmm: HMM) -> int:
        by_part = {
            "initial": int(np.count_nonzero(hmm.initial)) - 1,
            "transition": int(np.count_nonzero(hmm.transition)) - len(hmm.states),
            "emission": sum(channel.free_parameters for channel in hmm.channels),
        }
        return sum(count for part, count in by_part.items() if part not in self.frozen)

    def iteration_work(self, hmm: HMM) -> float:
        return costs.em_iteration(hmm, self.data.steps)

    def evaluated(self, hmm: HMM, counting: bool = True) -> Point:
        """Raises ImpossibleSequenceError."""
        # A label is one more observation, which only its own state emits.
        label = [] if self.labels is None else [Channel("\0label", np.eye(len(hmm.states)))]
        model, counts = hmm.replace(channels=[*hmm.channels, *label]) if label else hmm, None
        if counting:
            counts, log_likelihood = expected_counts(model, self._observed, self.jobs)
            del counts.emissions[len(hmm.channels) :]
        elif (log_likelihood := float(scores(model, self._observed, self.jobs).log_likelihood.sum())) == -np.inf:
            require_possible(model, self._observed)
        objective = log_likelihood + log_prior(hmm, self.priors)
        # By BIC, so that models of several sizes compare.
        self.watcher.saw(hmm, self.data.steps, -bic(objective, self.free_parameters(hmm), self.data.steps))
        return Point(hmm, counts, log_likelihood, objective)

    def maximised(self, point: Point) -> HMM:
        assert point.counts is not None
        return self.thawed(point.hmm, estimate(point.counts, point.hmm, self.priors))

    def thawed(self, old: HMM, new: HMM) -> HMM:
        """`new`, but with the frozen parts of `old`."""
        kept = {"initial": old.initial, "transition": old.transition, "channels": old.channels}
        kept = {key: value for key, value in kept.items() if key.replace("channels", "emission") in self.frozen}
        return new.replace(**kept) if kept else new

    @cached_property
    def _observed(self) -> Sequences:
        if self.labels is None:
            return as_patterns(self.data)
        return as_patterns(Sequences(np.column_stack([self.data.observations, self.labels]), self.data.offsets))


class Climb:
    """EM from one start, which can be taken further. `objectives` never falls; each E-step is an iteration."""

    def __init__(self, problem: Problem, start: HMM, most_iterations: int, extrapolate: bool = True) -> None:
        self.problem, self.most_iterations, self.extrapolate = problem, most_iterations, extrapolate
        self.point = problem.evaluated(start, counting=extrapolate or most_iterations > 0)
        self.objectives, self.converged = [self.point.objective], False
        self._longest_leap = 4.0

    @property
    def objective(self) -> float:
        return self.point.objective

    @property
    def merit(self) -> float:
        """What climbs are compared by, so that none wins by collapsing a state onto a few points."""
        assert self.point.counts is not None
        return self.objective - gain_by_chance(self.point.hmm, self.point.counts)

    @property
    def iterations_left(self) -> int:
        return self.most_iterations + 1 - len(self.objectives)

    def advanced(self, iterations: float = math.inf, gain: float = CONVERGED_GAIN) -> "Climb":
        """About this many iterations further, or until they gain less than `gain` per step."""
        stop, gained = len(self.objectives) + iterations, math.inf
        while self.iterations_left and len(self.objectives) < stop and gained >= gain and not self.converged:
            before = self.objective
            if self.extrapolate and self.iterations_left >= 3:
                self._leap()
            else:
                self._step()
            gained = (self.objective - before) / self.problem.data.steps
            self.converged = gained < CONVERGED_GAIN
        return self

    def _step(self) -> None:
        counting = self.extrapolate or self.iterations_left > 1
        self._move_to(self.problem.evaluated(self.problem.maximised(self.point), counting))

    def _move_to(self, point: Point) -> None:
        self.point = point
        self.objectives.append(point.objective)

    def _leap(self) -> None:
        """SQUAREM (Varadhan and Roland, 2008): follow the curve through two plain steps, if that is no worse."""
        origin = self.point.hmm
        self._step()
        second = self.problem.maximised(self.point)
        pace = _displacement(origin, self.point.hmm)
        bend = [far - 2 * near for near, far in zip(pace, _displacement(origin, second), strict=True)]
        length = math.sqrt(_squared(pace) / max(_squared(bend), 1e-300))
        length = min(max(length, 1), self._longest_leap)
        shifts = [2 * length * r + length**2 * v for r, v in zip(pace, bend, strict=True)]
        landing = self.problem.evaluated(self.problem.thawed(origin, _displaced(origin, shifts, self.problem.priors)))
        if landing.objective >= self.objective:
            self._longest_leap = min(max(self._longest_leap, 4 * length), 1e4)
            self._move_to(landing)
        else:
            self._longest_leap = max(length / 4, 1)
            self._move_to(self.point)
        self._step()


def _displacement(origin: HMM, other: HMM) -> list[Floats]:
    """Between the square roots of probabilities, in which EM's steps are about as large for rare events."""
    chain = [np.sqrt(other.initial) - np.sqrt(origin.initial), np.sqrt(other.transition) - np.sqrt(origin.transition)]
    return chain + [ours.displacement(theirs) for ours, theirs in zip(origin.channels, other.channels, strict=True)]


def _displaced(origin: HMM, shifts: Sequence[Floats], priors: Sequence[Prior]) -> HMM:
    channels = zip(origin.channels, shifts[2:], priors, strict=True)
    return origin.replace(
        initial=displaced_rows(origin.initial, shifts[0]),
        transition=displaced_rows(origin.transition, shifts[1]),
        channels=[channel.displaced(shift, prior) for channel, shift, prior in channels],
    )


def _squared(parts: Sequence[Floats]) -> float:
    return sum(float((part * part).sum()) for part in parts)
