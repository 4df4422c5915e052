"""Counts, observed or expected, and expectation-maximisation from one start."""

import math
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, reduce
from typing import Any, NamedTuple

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
# What can be frozen, and what a model calls it.
PARTS = {"initial": "initial", "transition": "moves", "emission": "channels"}
# An iteration that gains less than this per step has converged.
CONVERGED_GAIN = 1e-8


class Counts(NamedTuple):
    """Sufficient statistics: initial[i], transition[i, j], each channel's own, and final[i] if the model ends."""

    initial: Floats
    transition: Floats
    emissions: list[Any]
    final: Floats | float = 0

    @property
    def shares(self) -> Floats:
        """Each state's share of the steps, each of which begins a sequence or ends a transition."""
        steps = self.initial + self.transition.sum(axis=0)
        return steps / steps.sum()

    def plus(self, other: "Counts") -> "Counts":
        emissions = [ours + theirs for ours, theirs in zip(self.emissions, other.emissions, strict=True)]
        return Counts(
            self.initial + other.initial, self.transition + other.transition, emissions, self.final + other.final
        )


def priors_for(hmm: HMM, data: Sequences, pseudocount: float) -> list[Prior]:
    """One for each channel. All have the same pseudocount, which the start and the transitions get too."""
    if not 0 <= pseudocount < math.inf:
        raise InputError(f"pseudocount must be 0 or more, not {pseudocount}")
    return [channel.prior(column, pseudocount) for channel, column in hmm.by_channel(data.observations)]


def blank_like(hmm: HMM, data: Sequences) -> HMM:
    """A model of the same shape for a fit to this data to fill in, with all states alike and nothing impossible."""
    channels = [channel.blanked(column) for channel, column in hmm.by_channel(data.observations)]
    final = None if hmm.final is None else np.full(len(hmm.states), 1 / (len(hmm.states) + 1))
    return hmm.replace(initial="uniform", transition="uniform", final=final, channels=channels)


def centred(hmm: HMM, data: Sequences, states: Ints, priors: Sequence[Prior]) -> HMM:
    """The model with its numeric channels moved near these states' data, so that their statistics lose no digits."""
    channels = zip(hmm.by_channel(data.observations), priors, strict=True)
    return hmm.trusting(channels=[channel.centred(column, states, prior) for (channel, column), prior in channels])


def never_zero(priors: Sequence[Prior]) -> list[Prior]:
    """With a positive pseudocount, for a start of EM: what a start holds impossible would stay so."""
    return [prior._replace(pseudocount=max(prior.pseudocount, PSEUDOCOUNT)) for prior in priors]


def observed_counts(hmm: HMM, data: Sequences, states: Ints) -> Counts:
    """Counts from the true states[t], over the steps where both sides of a count are known."""
    n, starts = len(hmm.states), data.offsets[:-1]
    previous = np.roll(states, 1).astype(np.int32)
    previous[starts] = MISSING
    columns = hmm.by_channel(data.observations)

    def visits(steps: Ints) -> Floats:
        return count_pairs(states[steps], np.zeros_like(steps), (n, 1))[:, 0]

    return Counts(
        visits(starts),
        count_pairs(previous, states, (n, n)),
        [channel.statistics(column, states) for channel, column in columns],
        0 if hmm.final is None else visits(data.last_steps),
    )


def expected_counts(hmm: HMM, data: Sequences, jobs: int | None = 1) -> tuple[Counts, float]:
    """Baum-Welch's E-step, and the log-likelihood that it finds on the way."""
    log_likelihoods: list[float] = []  # their exact sum does not depend on the order in which threads add them
    parts = in_parts(lambda part, _: _expected_counts(hmm, part, log_likelihoods), hmm, data, jobs)
    return reduce(Counts.plus, parts), math.fsum(log_likelihoods)


def _expected_counts(hmm: HMM, data: Sequences, log_likelihoods: list[float]) -> Counts:
    evidence, starts, n = evidence_of(hmm, data), data.offsets[:-1], len(hmm.states)
    transition, lasts = np.zeros((n, n)), None if hmm.final is None else data.last_steps
    initial, final = [], []
    for steps, posterior in posteriors(evidence, log_likelihoods=log_likelihoods, transitions=transition):
        initial.append(_expected_visits(starts, steps, posterior)[:n])
        if lasts is not None:
            final.append(_expected_visits(lasts, steps, posterior)[:n])
        evidence.count(steps, posterior)
    return Counts(reduce(np.add, initial), transition, evidence.statistics(), sum(final))


def _expected_visits(chosen: Ints, steps: slice, posterior: Floats) -> Floats:
    """The sum of the posteriors of those chosen steps that are in this window."""
    if steps.start or (len(chosen) and chosen[-1] >= steps.stop):
        chosen = chosen[chosen.searchsorted(steps.start) : chosen.searchsorted(steps.stop)] - steps.start
    return np.add.reduce(posterior.take(chosen, axis=0))


def estimate(counts: Counts, previous: HMM, priors: Sequence[Prior]) -> HMM:
    """The M-step. Zeros of the previous one stay zero, and a row with no counts stays as it was."""
    channels = zip(previous.channels, counts.emissions, priors, strict=True)
    return previous.trusting(
        moves=_likeliest_moves(counts, previous, priors[0].pseudocount),
        initial=likeliest_rows(counts.initial, previous.initial, priors[0].pseudocount),
        channels=[channel.estimated(statistics, prior) for channel, statistics, prior in channels],
    )


def _likeliest_moves(counts: Counts, previous: HMM, pseudocount: float) -> Floats:
    if previous.final is None:
        return likeliest_rows(counts.transition, previous.transition, pseudocount)
    moves = likeliest_rows(np.column_stack([counts.transition, counts.final]), previous.moves, pseudocount)
    if not moves[:, -1].any():
        # No sequence was seen to its end, as in a fold, but the model must still be able to stop.
        moves *= 1 - previous.final[:, None]
        moves[:, -1] = previous.final
    return moves


def log_prior(hmm: HMM, priors: Sequence[Prior]) -> float:
    """What the priors add to the log-likelihood to make the objective that `estimate` maximises."""
    pseudocount = priors[0].pseudocount
    if not pseudocount:
        return 0
    of_chain = log_prior_of_rows(hmm.initial, pseudocount) + log_prior_of_rows(hmm.moves, pseudocount)
    return of_chain + sum(channel.log_prior(prior) for channel, prior in zip(hmm.channels, priors, strict=True))


def with_unknown_symbol(hmm: HMM, counts: Counts, pseudocount: float) -> HMM:
    """Adds an entry for unseen symbols: a state emits one as often as it emitted symbols seen only once."""
    channels = list(hmm.channels)
    for c, (channel, counted) in enumerate(zip(hmm.channels, counts.emissions, strict=True)):
        if not isinstance(channel, Channel):
            continue
        symbols, emission = channel.symbols, channel.emission
        # An entry that is left from an earlier fit is estimated afresh.
        if symbols[-1] == UNKNOWN and len(symbols) > 1 and not counted[:, -1].any():
            symbols, emission, counted = symbols[:-1], normalized(emission[:, :-1]), counted[:, :-1]
        if UNKNOWN not in symbols:
            seen_once = counted.sum(axis=0).round() == 1
            novel = counted[:, seen_once].sum(axis=1, keepdims=True) + pseudocount
            known = counted.sum(axis=1, keepdims=True) + pseudocount * len(symbols)
            symbols, emission = (*symbols, UNKNOWN), np.hstack([emission * known, novel]) / (known + novel)
        channels[c] = Channel(channel.name, emission, symbols, UNKNOWN)
    return hmm.replace(channels=channels)


def bic(log_likelihood: float, parameters: int, steps: int) -> float:
    return math.log(steps) * parameters - 2 * log_likelihood


class Watcher:
    """Follows a fit from any thread, and calls `on_improvement` with each model that is the best so far.

    A search calls `progress` with shares of its work, which add up to 1.
    """

    def __init__(
        self, on_improvement: Callable[[HMM], object] | None = None, progress: Callable[[float], object] | None = None
    ) -> None:
        self.progress = progress or (lambda share: None)
        self._on_improvement, self._best = on_improvement, (0, -math.inf)
        self._lock, self._interrupted = threading.Lock(), False

    @contextmanager
    def ending_its_threads(self) -> Iterator[None]:
        """Ctrl-C reaches the main thread only, so the others are told at their next iteration."""
        try:
            yield
        except KeyboardInterrupt:
            self._interrupted = True
            raise

    def saw(self, hmm: HMM, problem: "Problem", objective: float) -> None:
        """A model that has met more of the data is better. Then BIC decides, so that models of any size compare."""
        if self._interrupted:
            raise KeyboardInterrupt
        if self._on_improvement is None:
            return
        steps = problem.data.steps
        rank = steps, -bic(objective, problem.free_parameters(hmm), steps)
        with self._lock:
            if rank > self._best:
                self._best = rank
                self._on_improvement(hmm)


class Iterate(NamedTuple):
    """A model after its E-step. The objective is the log-likelihood plus the log-prior."""

    hmm: HMM
    counts: Counts | None
    log_likelihood: float
    objective: float


@dataclass(frozen=True)
class Problem:
    """What EM is given. Step t is held in state labels[t], unless that is MISSING. `frozen` is among PARTS."""

    data: Sequences
    priors: Sequence[Prior]
    most_iterations: int
    labels: Ints | None = None
    frozen: Collection[str] = ()
    jobs: int | None = 1
    watcher: Watcher = field(default_factory=Watcher)

    def free_parameters(self, hmm: HMM) -> int:
        by_part = {
            "initial": int(np.count_nonzero(hmm.initial)) - 1,
            "transition": int(np.count_nonzero(hmm.moves)) - len(hmm.states),
            "emission": sum(c.free_parameters for c in hmm.channels) - sum(prior.fixed for prior in self.priors),
        }
        return sum(count for part, count in by_part.items() if part not in self.frozen)

    def tuned(self, hmm: HMM, states: Ints) -> tuple[HMM, "Problem"]:
        """Both, once each channel has made its choices to suit these states. Plain maximum likelihood makes none."""
        if not self.priors[0].pseudocount:
            return hmm, self
        columns = zip(hmm.by_channel(self.data.observations), self.priors, strict=True)
        tuned = [channel.tuned(column, states, prior) for (channel, column), prior in columns]
        channels, priors = zip(*tuned, strict=True)
        return hmm.replace(channels=channels), replace(self, priors=priors)

    def choices(self, hmm: HMM) -> dict[str, dict[str, Any]]:
        """What was chosen, by the names of the channels that chose anything."""
        return {
            channel.name: prior.chosen for channel, prior in zip(hmm.channels, self.priors, strict=True) if prior.chosen
        }

    def iteration_work(self, hmm: HMM) -> float:
        return costs.em_iteration(hmm, self.data.steps)

    def e_step(self, hmm: HMM, with_counts: bool = True) -> Iterate:
        """Without counts, it is only the forward pass. Raises ImpossibleSequenceError."""
        model, counts = hmm, None
        if self.labels is not None:
            model = hmm.trusting(channels=[*hmm.channels, _label_channel(len(hmm.states))])
        if with_counts:
            counts, log_likelihood = expected_counts(model, self._observed, self.jobs)
            del counts.emissions[len(hmm.channels) :]
        else:
            log_likelihood = float(np.add.reduce(scores(model, self._observed, self.jobs).log_likelihood))
            if log_likelihood == -np.inf:
                require_possible(model, self._observed)
        objective = log_likelihood + log_prior(hmm, self.priors)
        self.watcher.saw(hmm, self, objective)
        return Iterate(hmm, counts, log_likelihood, objective)

    def m_step(self, hmm: HMM, counts: Counts) -> HMM:
        return self.with_frozen_parts(estimate(counts, hmm, self.priors), of=hmm)

    def with_frozen_parts(self, hmm: HMM, of: HMM) -> HMM:
        if not self.frozen:
            return hmm
        return hmm.trusting(**{PARTS[part]: getattr(of, PARTS[part]) for part in self.frozen})

    @cached_property
    def _observed(self) -> Sequences:
        if self.labels is None:
            return as_patterns(self.data)
        return as_patterns(self.data.holding(np.column_stack([self.data.observations, self.labels])))


@lru_cache(maxsize=1)
def _label_channel(states: int) -> Channel:
    """A label is one more observation, which only its own state emits."""
    return Channel("\0label", np.eye(states))


class EMRun:
    """EM from one start, which can be taken further. `objectives` never falls; each E-step is an iteration."""

    def __init__(self, problem: Problem, start: HMM, accelerated: bool = True) -> None:
        self.problem, self.accelerated = problem, accelerated
        self.latest = problem.e_step(start, with_counts=accelerated or problem.most_iterations > 0)
        self.objectives, self.converged = [self.latest.objective], False
        self._longest_step = 4.0

    @property
    def hmm(self) -> HMM:
        return self.latest.hmm

    @property
    def objective(self) -> float:
        return self.latest.objective

    @property
    def iterations_left(self) -> int:
        return self.problem.most_iterations + 1 - len(self.objectives)

    def counts(self) -> Counts:
        """The expected counts under `hmm`. The last plain iteration leaves them until they are asked for."""
        if self.latest.counts is None:
            self.latest = self.problem.e_step(self.hmm)
        assert self.latest.counts is not None
        return self.latest.counts

    def advance(self, iterations: float = math.inf, tolerance: float = CONVERGED_GAIN) -> "EMRun":
        """Go about this many iterations further, or until they gain less than `tolerance` per step. Returns itself."""
        stop = len(self.objectives) + iterations
        while self.iterations_left and len(self.objectives) < stop and not self.converged:
            before = self.objective
            if self.accelerated and self.iterations_left >= 3:
                self._squarem_cycle()
            else:
                self._plain_step()
            gain = (self.objective - before) / self.problem.data.steps
            self.converged = gain < CONVERGED_GAIN
            if gain < tolerance:
                break
        return self

    def _plain_step(self) -> None:
        updated = self.problem.m_step(self.hmm, self.counts())
        self.latest = self.problem.e_step(updated, with_counts=self.accelerated or self.iterations_left > 1)
        self.objectives.append(self.objective)

    def _squarem_cycle(self) -> None:
        """SQUAREM (Varadhan and Roland, 2008): extrapolate the curve through two plain steps, if that is no worse."""
        problem, origin = self.problem, self.hmm
        self._plain_step()
        two_steps = _displacement(origin, problem.m_step(self.hmm, self.counts()))
        velocity = _displacement(origin, self.hmm)
        acceleration = [two - 2 * one for one, two in zip(velocity, two_steps, strict=True)]
        length = math.sqrt(_squared_norm(velocity) / max(_squared_norm(acceleration), 1e-300))
        length = min(max(length, 1), self._longest_step)
        shifts = [2 * length * v + length**2 * a for v, a in zip(velocity, acceleration, strict=True)]
        extrapolated = problem.e_step(problem.with_frozen_parts(_displaced(origin, shifts, problem.priors), of=origin))
        if extrapolated.objective >= self.objective:
            self.latest = extrapolated
            self._longest_step = min(max(self._longest_step, 4 * length), 1e4)
        else:
            self._longest_step = max(length / 4, 1)
        self.objectives.append(self.objective)
        self._plain_step()


def _displacement(origin: HMM, other: HMM) -> list[Floats]:
    """Between the square roots of probabilities, in which EM's steps are about as large for rare events."""
    chain = [np.sqrt(other.initial) - np.sqrt(origin.initial), np.sqrt(other.moves) - np.sqrt(origin.moves)]
    return chain + [ours.displacement(theirs) for ours, theirs in zip(origin.channels, other.channels, strict=True)]


def _displaced(origin: HMM, shifts: Sequence[Floats], priors: Sequence[Prior]) -> HMM:
    channels = zip(origin.channels, shifts[2:], priors, strict=True)
    return origin.trusting(
        moves=displaced_rows(origin.moves, shifts[1]),
        initial=displaced_rows(origin.initial, shifts[0]),
        channels=[channel.displaced(shift, prior) for channel, shift, prior in channels],
    )


def _squared_norm(parts: Sequence[Floats]) -> float:
    return sum(float(np.add.reduce(part * part, axis=None)) for part in parts)
