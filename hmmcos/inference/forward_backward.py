"""Likelihoods and posteriors: on scaled probabilities where that is provably right, else in log space."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from hmmcos import limits
from hmmcos.arrays import Floats, Ints, log
from hmmcos.data.sequences import Sequences
from hmmcos.errors import ImpossibleSequenceError
from hmmcos.inference.evidence import Evidence, evidence_of
from hmmcos.inference.windows import Stretch, Window, in_parts, stretches, whole, window_steps
from hmmcos.kernels import forward_backward as scaled
from hmmcos.kernels import log_space
from hmmcos.kernels.counting import likeliest_states
from hmmcos.kernels.forward_backward import FLOOR
from hmmcos.kernels.layout import aligned
from hmmcos.model.hmm import HMM

# Above this, a transition from a state that has not sunk cannot underflow to 0.
SAFE_FROM_UNDERFLOW = 1e-100
# Above this, a chance of stopping cannot make the evidence of a last step underflow to 0.
SAFE_END = 1e-7
# A lower and an upper bound on a log-likelihood that differ by no more than this are its value.
BOUNDS_AGREE = 1e-12
# A sequence in several windows takes a second forward pass, which is worth some memory to avoid.
UNCUT_CELLS = 2**21
# Smoothing never widens a difference, so once one more step of lag changes this little, so does every later one.
SETTLED = 1e-14
# This many steps of lag, one at a time, cost about as much as any lag by doubling.
SINGLE_STEPS = 500

# Pairs of steps and their posterior[step, state], a padded table that the next pair overwrites.
Posteriors = Iterator[tuple[slice, Floats]]


class ScaledPasses:
    """Forward and backward passes over windows of up to `size` steps. With `size` 2, only the latest rows are kept.

    A state whose probability sinks below FLOOR gets `replacement` instead: 0 for a lower bound, FLOOR for an upper.
    """

    def __init__(self, evidence: Evidence, size: int, replacement: float = 0.0, keep_filtered: bool = False) -> None:
        self.evidence, self.tables, self.replacement = evidence, evidence.tables, replacement
        self.start, transitions = self.tables.start, self.tables.transitions
        self.is_always_safe = transitions.rarest >= scaled.ALWAYS_SAFE_TRANSITION
        zeros_are_true = self.is_always_safe or (
            evidence.zero_is_impossible
            and transitions.rarest_possible > SAFE_FROM_UNDERFLOW
            and self.tables.rarest_end > SAFE_END
        )
        # Up to this, a state is impossible and has not sunk. Nothing is, if a zero may be an underflow.
        self.zero = 0.0 if zeros_are_true else -1.0
        # Whether a state has sunk that might have mattered.
        self.in_doubt = False
        buffers = aligned(2 + keep_filtered, size, self.tables.padded)
        self.predicted, self.filtered, self.posterior = buffers[0], buffers[1], buffers[-1]
        self.ranked = aligned(self.tables.padded)

    def forward(self, window: Window, start: Floats) -> Floats:
        """Each sequence's log-likelihood, but for the evidence's factors; NaN where scaling gave up."""
        log_likelihood = np.empty(len(window.offsets) - 1)
        model = *self.tables.transitions.probabilities, self.ranked, *self.evidence.rows_and_end(window, logs=False)
        results = self.predicted, self.filtered, log_likelihood
        sank = scaled.forward(*model, window.offsets, start, self.zero, self.replacement, *results, self.tables.width)
        self.in_doubt |= sank and not self.is_always_safe
        return log_likelihood

    def start_at(self, step: int) -> Floats:
        """The start of a window that begins on this step of the last one."""
        return self.filtered[step % len(self.filtered)].copy()

    def smooth(self, window: Window, last: Floats | None, counts: Floats | None = None) -> Floats:
        """The backward pass, to posterior[step, state]. `last` is its last row, where the sequence goes on."""
        transitions, size = self.tables.transitions, window.size
        if last is not None:
            self.filtered[size - 1] = last
        results = self.predicted, self.filtered, self.posterior
        scaled.smooth(*transitions.reversed.probabilities, self.ranked, window.offsets, *results, self.tables.width)
        if counts is not None:
            transitions.count(self.filtered, self.predicted[:size], counts)
        return self.posterior[:size]

    def filter(self, window: Window) -> Floats:
        """Each step's posterior, given the steps up to it."""
        scaled.normalise(self.filtered, self.posterior[: window.size], self.tables.width)
        return self.posterior[: window.size]

    def look_ahead(self, window: Window, posterior: Floats) -> float:
        """Lengthen the lag of these posteriors by one, and return the largest change."""
        model = *self.tables.transitions.reversed.probabilities, self.ranked
        results = self.predicted, self.filtered, posterior, aligned(1, self.tables.padded)
        return scaled.look_ahead(*model, window.offsets, *results, self.tables.width)

    def log_filtered(self, window: Window) -> Floats:
        """(steps, states), each row up to a term."""
        return log(self.filtered[: window.size, : self.tables.n])


class LogPasses:
    """The same passes: slower, but right however far a state sinks."""

    def __init__(self, evidence: Evidence, size: int, backwards: bool = False) -> None:
        self.evidence, self.tables = evidence, evidence.tables
        self.start, transitions = self.tables.log_start, self.tables.transitions
        self.moves = (transitions.reversed if backwards else transitions).moves
        self.predicted, self.filtered = np.empty((2, size, self.tables.n))
        self.log_steps, self.row = np.empty(size), np.empty(self.tables.n)

    def forward(self, window: Window, start: Floats) -> Floats:
        results = self.predicted, self.filtered, self.log_steps
        rows = self.evidence.rows_and_end(window, logs=True)
        log_space.forward(self.moves, *rows, window.offsets, start, *results, self.row)
        return np.add.reduceat(self.log_steps[: window.size], window.offsets[:-1])

    def start_at(self, step: int) -> Floats:
        return self.filtered[step].copy()

    def smooth(self, window: Window, last: Floats | None, expected: Floats | None = None) -> Floats:
        posterior = self.filter(window)
        if last is not None:
            posterior[-1] = last
        log_space.smooth(self.moves, window.offsets, self.predicted, self.filtered, posterior, expected, self.row)
        return posterior

    def filter(self, window: Window) -> Floats:
        return self.tables.pad(np.exp(self.filtered[: window.size]), 0)

    def look_ahead(self, window: Window, posterior: Floats) -> float:
        before = posterior.copy()
        log_space.look_ahead(self.moves, window.offsets, self.predicted, self.filtered, posterior, self.row)
        return float(np.abs(posterior - before).max())

    def log_filtered(self, window: Window) -> Floats:
        return self.filtered[: window.size]


Passes = ScaledPasses | LogPasses


class Scores(NamedTuple):
    """For each sequence; `impossible_at` counts from 1, and is 0 for a possible sequence."""

    log_likelihood: Floats
    impossible_at: Ints

    def __repr__(self) -> str:
        impossible = np.count_nonzero(self.impossible_at)
        total = f"{impossible:,} impossible" if impossible else f"log-likelihood {self.log_likelihood.sum():.6f}"
        return f"<Scores of {len(self.log_likelihood):,} sequence(s): {total}>"


class _Forward(NamedTuple):
    """The forward pass over a stretch: each sequence's log-likelihood, and the windows that it reached.

    Of those, it has the start vectors, and their terms of the log-likelihoods but for the evidence's factors.
    """

    log_likelihood: Floats
    starts: list[Floats]
    terms: list[Floats]


def _forward(passes: Passes, stretch: Stretch, with_factors: bool = True) -> _Forward:
    starts, terms, factors = [passes.start], [], []
    for window in stretch.windows:
        terms.append(passes.forward(window, starts[-1]))
        left_out = passes.evidence.log_factors(window) if with_factors else None
        if left_out is not None:
            factors.append(np.add.reduceat(left_out, window.offsets[:-1]))
        if window is stretch.windows[-1] or not math.isfinite(terms[-1][0]):
            break
        starts.append(passes.start_at(window.size - 1))
    return _Forward(reduce(np.add, terms + factors), starts, terms)


def _checked_forward(passes: ScaledPasses, stretch: Stretch, with_factors: bool = True) -> _Forward:
    """A sequence gets NaN where scaling may have lost a state that mattered."""
    passes.in_doubt = False
    lower = _forward(passes, stretch, with_factors)
    if passes.in_doubt:
        upper = _forward(ScaledPasses(passes.evidence, 2, replacement=FLOOR), stretch, with_factors=False)
        bounds_agree = np.abs(sum(map(np.subtract, upper.terms, lower.terms))) <= BOUNDS_AGREE
        lower.log_likelihood[~bounds_agree] = np.nan
    return lower


def scores(hmm: HMM, data: Sequences, jobs: int | None = 1) -> Scores:
    """Each sequence's log-likelihood, by the forward algorithm. That of an impossible one is -inf."""
    parts = list(in_parts(lambda part, _: _scores(hmm, part), hmm, data, jobs))
    if len(parts) == 1:
        return parts[0]
    log_likelihoods, impossible_at = zip(*parts, strict=True)
    return Scores(np.concatenate(log_likelihoods), np.concatenate(impossible_at))


def _scores(hmm: HMM, data: Sequences) -> Scores:
    passes = ScaledPasses(evidence_of(hmm, data), 2)
    result = Scores(np.empty(len(data)), np.zeros(len(data), np.int64))
    for stretch in stretches(data, window_steps(data, passes.tables.padded, is_light=hmm.is_categorical)):
        result.log_likelihood[stretch.sequences] = _checked_forward(passes, stretch).log_likelihood
    doubtful = np.isnan(result.log_likelihood).nonzero()[0]
    if len(doubtful):
        result.log_likelihood[doubtful], result.impossible_at[doubtful] = _log_scores(hmm, data.take(doubtful))
    return result


def _log_scores(hmm: HMM, data: Sequences) -> Scores:
    evidence = evidence_of(hmm, data)
    size = window_steps(data, evidence.tables.padded)
    passes, result = LogPasses(evidence, size), Scores(np.empty(len(data)), np.zeros(len(data), np.int64))
    for stretch in stretches(data, size):
        forward = _forward(passes, stretch)
        result.log_likelihood[stretch.sequences] = forward.log_likelihood
        # The pass ends with the window in which a sequence turns impossible.
        window = stretch.windows[len(forward.starts) - 1]
        possible_steps = np.add.reduceat(np.isfinite(passes.log_steps[: window.size]), window.offsets[:-1])
        position = window.steps.start - stretch.steps.start + possible_steps + 1
        result.impossible_at[stretch.sequences] = np.where(np.isinf(forward.terms[-1]), position, 0)
    return result


def require_possible(hmm: HMM, data: Sequences) -> None:
    """Raises ImpossibleSequenceError for the first sequence that has probability 0."""
    impossible_at = _scores(hmm, data).impossible_at
    if impossible_at.any():
        sequence = int(impossible_at.nonzero()[0][0])
        raise ImpossibleSequenceError(sequence, int(impossible_at[sequence]))


def posteriors(
    evidence: Evidence,
    in_order: bool = False,
    log_likelihoods: list[float] | None = None,
    transitions: Floats | None = None,
    filtering: Ints | None = None,
) -> Posteriors:
    """Every step's posterior, a window at a time. A long sequence comes last window first, unless `in_order`.

    On request, also lists the terms of the data's log-likelihood, and adds the expected counts to transitions[i, j].
    filtering[step] gets the likeliest state given the steps so far. That is only for the model's own samples, in
    which no state that has sunk comes back. Raises ImpossibleSequenceError.
    """
    tables, data = evidence.tables, evidence.data
    size = window_steps(data, tables.padded)
    if data.steps > size:
        longest = int(data.lengths.max())
        if longest * tables.padded <= UNCUT_CELLS:
            size = max(size, longest)
    counts = None if transitions is None else tables.transitions.blank_counts()
    fast = ScaledPasses(evidence, size, keep_filtered=counts is not None)
    for stretch in stretches(data, size):
        passes: Passes = fast
        # The windows of a long sequence are filled on the way back, so on the way out their starts are enough.
        is_cut = len(stretch.windows) > 1
        outward = ScaledPasses(evidence, 2) if is_cut else fast
        forward = _checked_forward(outward, stretch, with_factors=log_likelihoods is not None)
        total = np.add.reduce(forward.log_likelihood)
        if math.isnan(total):
            passes = LogPasses(evidence, size)
            forward = _forward(passes, stretch)
            total = forward.log_likelihood.sum()
            if math.isinf(total):
                require_possible(tables.hmm, data)
        if log_likelihoods is not None:
            log_likelihoods.append(total)
        its_counts = counts if passes is fast else transitions
        yield from _smoothed(passes, stretch.windows, forward.starts, in_order and is_cut, its_counts, filtering)
    if counts is not None and transitions is not None:
        tables.transitions.add_expected(counts, transitions)


def _smoothed(
    passes: Passes,
    windows: list[Window],
    starts: list[Floats],
    replay: bool,
    counts: Floats | None,
    filtering: Ints | None,
) -> Posteriors:
    """The backward pass, after a forward one that has left its window in the tables if it had only one.

    With `replay`, it only finds the posterior of each window's last step, and a second pass gives them in order.
    """
    lasts: list[Floats | None] = [None]
    for window, start in zip(reversed(windows), reversed(starts), strict=True):
        if len(windows) > 1:
            passes.forward(window, start)
        if filtering is not None:
            table = passes.filtered[: window.size] if isinstance(passes, ScaledPasses) else passes.filter(window)
            steps, table = _without_overlap(window, table)
            likeliest_states(table, filtering[steps], passes.tables.width)
        posterior = passes.smooth(window, lasts[-1], counts)
        if window.continues:
            lasts.append(posterior[0] / posterior[0].sum())
        if not replay:
            yield _without_overlap(window, posterior)
    if replay:
        for window, start, last in zip(windows, starts, reversed(lasts), strict=True):
            passes.forward(window, start)
            yield _without_overlap(window, passes.smooth(window, last))


def _without_overlap(window: Window, posterior: Floats) -> tuple[slice, Floats]:
    skipped = int(window.continues)
    return slice(window.steps.start + skipped, window.steps.start + len(posterior)), posterior[skipped:]


def log_tables(hmm: HMM, sequence: Sequences, backward: bool) -> Floats:
    """log alpha[t, i] of one sequence, or log beta[t, i].

    The backward recursion is the forward one, with time and every transition reversed.
    The chance of stopping is where beta begins, and no part of alpha, so that their product counts it once.
    """
    observations = sequence.observations[::-1] if backward else sequence.observations
    evidence = evidence_of(hmm, Sequences(observations, sequence.offsets, ends=np.array([False])))
    passes, window = LogPasses(evidence, sequence.steps, backwards=backward), whole(sequence)
    log_end = evidence.tables.log_final if sequence.stops[0] else np.zeros(len(hmm.states))
    passes.forward(window, log_end if backward else passes.start)
    factors = passes.evidence.log_factors(window)
    if factors is not None:
        passes.log_steps += factors
    # The passes normalise each row, so the likelihood of the steps so far is put back.
    so_far = passes.log_steps.cumsum()
    if backward:
        return (passes.predicted + np.append(0, so_far[:-1])[:, None])[::-1]
    return passes.filtered + so_far[:, None]


@dataclass
class Bookmark:
    """Where a lagged pass over one sequence has got to: the filtered row of the last step that it decided."""

    start: Floats | None = None
    in_logs: bool = False


def lagged_posteriors(
    evidence: Evidence, lag: int, bookmark: Bookmark | None = None, is_open: bool = False
) -> Posteriors:
    """Each step's posterior given `lag` more steps: in order, and in memory that follows the lag, not the length.

    One sequence may come in pieces that share a `bookmark`. A piece that `is_open` leaves its last `lag` steps
    undecided, and the next one begins on the step before those.
    """
    tables, data, mark = evidence.tables, evidence.data, bookmark or Bookmark()
    if mark.start is None and not is_open and lag >= data.lengths.max() - 1:
        yield from posteriors(evidence, in_order=True)
        return
    limits.require_between("lag x states, for a lag shorter than the sequence,", lag * tables.n, 0, limits.LAGGED_CELLS)
    size = min(data.steps, max(window_steps(data, tables.padded), 3 * (lag + 1)))
    fast = ScaledPasses(evidence, size, keep_filtered=True)
    for stretch in stretches(data, size, overlap=lag + 1):
        passes: Passes = LogPasses(evidence, size) if mark.in_logs else fast
        fast.in_doubt = False
        for planned in stretch.windows:
            window = planned._replace(continues=mark.start is not None)
            start = fast.start if mark.start is None else mark.start
            log_likelihood = passes.forward(window, start)
            # A state may matter now and not at the sequence's end, so here no sunken state can be let go.
            if passes is fast and (fast.in_doubt or not np.isfinite(log_likelihood).all()):
                passes = LogPasses(evidence, size)
                log_likelihood = passes.forward(window, log(start))
            if isinstance(passes, LogPasses) and np.isinf(log_likelihood).any():
                step = window.steps.start + int(np.isfinite(passes.log_steps[: window.size]).argmin())
                sequence = int(data.offsets.searchsorted(step, "right")) - 1
                raise ImpossibleSequenceError(sequence, step - int(data.offsets[sequence]) + 1)
            posterior = _looking_ahead(passes, window, lag)
            if is_open or planned is not stretch.windows[-1]:
                posterior = posterior[: window.size - lag]
                mark.start, mark.in_logs = passes.start_at(len(posterior) - 1), passes is not fast
            else:
                mark.start, mark.in_logs = None, False
            yield _without_overlap(window, posterior)


def _looking_ahead(passes: Passes, window: Window, lag: int) -> Floats:
    """After a forward pass: a step of lag at a time, which soon settles unless the chain is slow to forget."""
    posterior, n = passes.filter(window), passes.tables.n
    for done in range(lag):
        if done == SINGLE_STEPS and lag > 2 * SINGLE_STEPS:
            if window.size * n * n <= limits.LAGGED_CELLS:
                posterior[:, :n] = _by_doubling(passes, window, posterior[:, :n], lag - done)
                break
            limits.require_between("with so many states that are slow to forget, the lag", lag, 0, limits.SLOW_LAG)
        if passes.look_ahead(window, posterior) < SETTLED:
            break
    return posterior


def _by_doubling(passes: Passes, window: Window, posterior: Floats, more: int) -> Floats:
    """Lengthens the lag of posterior[step, state] by `more`, in log2(more) passes.

    back[t, i, j] is P(state i at t | state j at ahead[t], the observations up to there). Each pass doubles its reach.
    """
    n, lasts = passes.tables.n, window.offsets[1:] - 1
    back = passes.log_filtered(window)[:, :, None] + passes.tables.transitions.logs[:n, :n]
    back -= np.maximum(back.max(axis=1, keepdims=True), np.finfo(float).min)
    np.exp(back, out=back)
    back /= np.maximum(back.sum(axis=1, keepdims=True), 1)
    ahead = np.arange(1, window.size + 1)
    back[lasts], ahead[lasts] = np.eye(n), lasts
    while True:
        more, is_odd = divmod(more, 2)
        if is_odd:
            posterior = np.einsum("tij,tj->ti", back, posterior[ahead])
        if not more:
            return posterior / posterior.sum(axis=1, keepdims=True)
        back, ahead = back @ back[ahead], ahead[ahead]
