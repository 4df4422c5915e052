"""Likelihoods and posteriors: on scaled probabilities where that is provably right, else in log space."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hmmcos import limits
from hmmcos.arrays import Floats, Ints, log
from hmmcos.data.sequences import Sequences
from hmmcos.errors import ImpossibleSequenceError
from hmmcos.inference.evidence import Evidence, evidence_of
from hmmcos.inference.layout import aligned
from hmmcos.inference.windows import Stretch, Window, in_parts, stretches, whole, window_steps
from hmmcos.kernels import forward_backward as scaled
from hmmcos.kernels import log_space
from hmmcos.kernels.forward_backward import FLOOR
from hmmcos.model.hmm import HMM

# Above this, a transition from a state that has not sunk cannot underflow to 0.
SAFE_FROM_UNDERFLOW = 1e-100


class Scaled:
    """The tables are reused from window to window. With `size` 2, only the latest rows are kept."""

    def __init__(self, evidence: Evidence, size: int, replacement: float = 0.0, keep_filtered: bool = False) -> None:
        self.evidence, self.tables, self.replacement = evidence, evidence.tables, replacement
        self.start, transitions = self.tables.start, self.tables.transitions
        self.is_always_safe = transitions.rarest >= scaled.ALWAYS_SAFE_TRANSITION
        exact = self.is_always_safe or (
            evidence.zero_is_impossible and transitions.rarest_possible > SAFE_FROM_UNDERFLOW
        )
        self.zero = 0.0 if exact else -1.0
        # Whether a state has sunk that might have mattered.
        self.in_doubt = False
        buffers = aligned(2 + keep_filtered, size, self.tables.padded)
        self.predicted, self.filtered, self.posterior = buffers[0], buffers[1], buffers[-1]
        self.ranked = aligned(self.tables.padded)

    def forward(self, window: Window, start: Floats) -> Floats:
        """Each sequence's log-likelihood, but for the evidence's factors; NaN where scaling gave up."""
        log_likelihood = np.empty(len(window.offsets) - 1)
        model = *self.tables.transitions.probabilities, self.ranked, *self.evidence.rows(window, logs=False)
        results = self.predicted, self.filtered, log_likelihood
        sank = scaled.forward(*model, window.offsets, start, self.zero, self.replacement, *results, self.tables.width)
        self.in_doubt |= sank and not self.is_always_safe
        return log_likelihood

    def start_at(self, step: int) -> Floats:
        """The start of a window that begins on this step of the last one."""
        return self.filtered[step % len(self.filtered)].copy()

    def smooth(self, window: Window, last: Floats | None, counting: bool = False) -> Floats:
        """`last` is the posterior of the window's last step, unless the sequence ends there."""
        transitions, size = self.tables.transitions, window.size
        if last is not None:
            self.filtered[size - 1] = last
        results = self.predicted, self.filtered, self.posterior
        scaled.smooth(*transitions.reversed.probabilities, self.ranked, window.offsets, *results, self.tables.width)
        if counting:
            transitions.count(self.filtered, self.predicted[:size], self.counts)
        return self.posterior[:size]

    def filter(self, window: Window) -> Floats:
        scaled.normalise(self.filtered, self.posterior[: window.size], self.tables.width)
        return self.posterior[: window.size]

    def look_ahead(self, window: Window, posterior: Floats) -> float:
        """Lengthen the lag of these posteriors by one, and return the largest change."""
        model = *self.tables.transitions.reversed.probabilities, self.ranked
        results = self.predicted, self.filtered, posterior, aligned(1, self.tables.padded)
        return scaled.look_ahead(*model, window.offsets, *results, self.tables.width)

    @cached_property
    def counts(self) -> Floats:
        return self.tables.transitions.blank_counts()


class Logarithmic:
    """The same passes: slower, but right however far a state sinks. Expected transitions go to `expected`."""

    def __init__(self, evidence: Evidence, size: int, expected: Floats | None = None, backwards: bool = False) -> None:
        self.evidence, self.tables, self.expected = evidence, evidence.tables, expected
        self.start, transitions = self.tables.log_start, self.tables.transitions
        self.moves = (transitions.reversed if backwards else transitions).moves
        self.predicted, self.filtered = np.empty((2, size, self.tables.n))
        self.log_steps, self.row = np.empty(size), np.empty(self.tables.n)

    def forward(self, window: Window, start: Floats) -> Floats:
        results = self.predicted, self.filtered, self.log_steps
        log_space.forward(self.moves, *self.evidence.rows(window, logs=True), window.offsets, start, *results, self.row)
        return np.add.reduceat(self.log_steps[: window.size], window.offsets[:-1])

    def start_at(self, step: int) -> Floats:
        return self.filtered[step].copy()

    def smooth(self, window: Window, last: Floats | None, counting: bool = False) -> Floats:
        posterior = self.filter(window)
        if last is not None:
            posterior[-1] = last
        expected = self.expected if counting else None
        log_space.smooth(self.moves, window.offsets, self.predicted, self.filtered, posterior, expected, self.row)
        return posterior

    def filter(self, window: Window) -> Floats:
        return self.tables.pad(np.exp(self.filtered[: window.size]), 0)

    def look_ahead(self, window: Window, posterior: Floats) -> float:
        before = posterior.copy()
        log_space.look_ahead(self.moves, window.offsets, self.predicted, self.filtered, posterior, self.row)
        return float(np.abs(posterior - before).max())


Passes = Scaled | Logarithmic


BOUNDS_AGREE = 1e-12
# A sequence in several windows takes a second forward pass, which is worth some memory to avoid.
UNCUT_CELLS = 2**21

# Which steps, and their posteriors as a padded table that the next overwrites.
Posteriors = Iterator[tuple[slice, Floats]]


class Scores(NamedTuple):
    """For each sequence; `impossible_at` counts from 1, and is 0 for a possible sequence."""

    log_likelihood: Floats
    impossible_at: Ints

    def __repr__(self) -> str:
        impossible = np.count_nonzero(self.impossible_at)
        total = f"{impossible:,} impossible" if impossible else f"log-likelihood {self.log_likelihood.sum():.6f}"
        return f"<Scores of {len(self.log_likelihood):,} sequence(s): {total}>"


class _Sweep(NamedTuple):
    """The forward pass over a stretch. A log-likelihood is the sum of its parts, by window, and of `factors`."""

    parts: Floats
    factors: Floats | float
    starts: list[Floats]

    @property
    def log_likelihood(self) -> Floats:
        return (self.parts[0] if len(self.parts) == 1 else self.parts.sum(axis=0)) + self.factors


def _sweep(passes: Passes, stretch: Stretch, with_factors: bool = True) -> _Sweep:
    parts, starts = np.empty((len(stretch.windows), stretch.members)), [passes.start]
    factors: Floats | float = 0.0
    for w, window in enumerate(stretch.windows):
        if w:
            starts.append(passes.start_at(stretch.windows[w - 1].size - 1))
        parts[w] = passes.forward(window, starts[w])
        if with_factors and (left_out := passes.evidence.log_factors(window)) is not None:
            factors += np.add.reduceat(left_out, window.offsets[:-1])
        if w + 1 < len(stretch.windows) and not np.isfinite(parts[w, 0]):
            parts[w:] = parts[w]
            break
    return _Sweep(parts, factors, starts)


def _certified_sweep(passes: Scaled, stretch: Stretch, with_factors: bool = True) -> _Sweep:
    """A sequence gets NaN where scaling may have lost a state that mattered."""
    passes.in_doubt = False
    lower = _sweep(passes, stretch, with_factors)
    if passes.in_doubt:
        upper = _sweep(Scaled(passes.evidence, 2, replacement=FLOOR), stretch, with_factors=False)
        lower.parts[:, ~(np.abs((upper.parts - lower.parts).sum(axis=0)) <= BOUNDS_AGREE)] = np.nan
    return lower


def scores(hmm: HMM, data: Sequences, jobs: int | None = 1) -> Scores:
    parts = list(in_parts(lambda part, _: _scores(hmm, part), hmm, data, jobs))
    return parts[0] if len(parts) == 1 else Scores(*map(np.concatenate, zip(*parts, strict=True)))


def _scores(hmm: HMM, data: Sequences) -> Scores:
    passes, result = Scaled(evidence_of(hmm, data), 2), Scores(np.empty(len(data)), np.zeros(len(data), np.int64))
    for stretch in stretches(data, window_steps(data, passes.tables.padded, is_light=hmm.is_categorical)):
        result.log_likelihood[stretch.sequences] = _certified_sweep(passes, stretch).log_likelihood
    doubtful = np.isnan(result.log_likelihood).nonzero()[0]
    if len(doubtful):
        result.log_likelihood[doubtful], result.impossible_at[doubtful] = _log_scores(hmm, data.take(doubtful))
    return result


def _log_scores(hmm: HMM, data: Sequences) -> Scores:
    evidence = evidence_of(hmm, data)
    size = window_steps(data, evidence.tables.padded)
    passes, result = Logarithmic(evidence, size), Scores(np.empty(len(data)), np.zeros(len(data), np.int64))
    for stretch in stretches(data, size):
        sweep = _sweep(passes, stretch)
        result.log_likelihood[stretch.sequences] = sweep.log_likelihood
        # The sweep ends with the window in which a sequence turns impossible.
        window = stretch.windows[len(sweep.starts) - 1]
        possible_steps = np.add.reduceat(np.isfinite(passes.log_steps[: window.size]), window.offsets[:-1])
        position = window.steps.start - stretch.windows[0].steps.start + possible_steps + 1
        result.impossible_at[stretch.sequences] = np.where(np.isinf(sweep.parts[-1]), position, 0)
    return result


def require_possible(hmm: HMM, data: Sequences) -> None:
    impossible_at = _scores(hmm, data).impossible_at
    if impossible_at.any():
        sequence = int(impossible_at.nonzero()[0][0])
        raise ImpossibleSequenceError(sequence, int(impossible_at[sequence]))


def posteriors(
    evidence: Evidence, in_order: bool = False, log_likelihood: Floats | None = None, transitions: Floats | None = None
) -> Posteriors:
    """Every step's posterior, a window at a time. A long sequence comes last window first, unless `in_order`.

    On request, also fills in each sequence's log-likelihood and adds up the expected transitions.
    """
    tables, data, counting = evidence.tables, evidence.data, transitions is not None
    size = window_steps(data, tables.padded)
    if data.steps > size and (longest := int(data.lengths.max())) * tables.padded <= UNCUT_CELLS:
        size = max(size, longest)
    fast = Scaled(evidence, size, keep_filtered=counting)
    for stretch in stretches(data, size):
        passes: Passes = fast
        # The windows of a long sequence are filled on the way back, so on the way out their starts are enough.
        is_cut = len(stretch.windows) > 1
        sweep = _certified_sweep(Scaled(evidence, 2) if is_cut else fast, stretch, log_likelihood is not None)
        if np.isnan(sweep.parts).any():
            passes = Logarithmic(evidence, size, transitions)
            sweep = _sweep(passes, stretch)
            if np.isinf(sweep.parts).any():
                require_possible(tables.hmm, data)
        if log_likelihood is not None:
            log_likelihood[stretch.sequences] = sweep.log_likelihood
        yield from _smoothed(passes, stretch.windows, sweep.starts, in_order and is_cut, counting)
    if transitions is not None:
        tables.transitions.add_expected(fast.counts, transitions)


def _smoothed(passes: Passes, windows: list[Window], starts: list[Floats], replay: bool, counting: bool) -> Posteriors:
    """The backward pass, after a forward one that has left its window in the tables if it had only one."""
    lasts: list[Floats | None] = [None]
    for window, start in zip(reversed(windows), reversed(starts), strict=True):
        if len(windows) > 1:
            passes.forward(window, start)
        posterior = passes.smooth(window, lasts[-1], counting)
        if window.continues:
            lasts.append(posterior[0] / posterior[0].sum())
        if not replay:
            yield without_overlap(window, posterior)
    if replay:
        for window, start, last in zip(windows, starts, reversed(lasts), strict=True):
            passes.forward(window, start)
            yield without_overlap(window, passes.smooth(window, last))


def without_overlap(window: Window, posterior: Floats) -> tuple[slice, Floats]:
    skipped = int(window.continues)
    return slice(window.steps.start + skipped, window.steps.start + len(posterior)), posterior[skipped:]


def log_tables(hmm: HMM, sequence: Sequences, backward: bool) -> Floats:
    """The backward recursion is the forward one, with time and every transition reversed."""
    if backward:
        sequence = Sequences(sequence.observations[::-1], sequence.offsets)
    passes = Logarithmic(evidence_of(hmm, sequence), sequence.steps, backwards=backward)
    passes.forward(whole(sequence), np.zeros(len(hmm.states)) if backward else passes.start)
    factors = passes.evidence.log_factors(whole(sequence))
    so_far = (passes.log_steps if factors is None else passes.log_steps + factors).cumsum()
    return (
        (passes.predicted + np.append(0, so_far[:-1])[:, None])[::-1] if backward else passes.filtered + so_far[:, None]
    )


# Smoothing never widens a difference, so once one more step of lag changes this little, so does every later one.
SETTLED = 1e-14


def lagged_posteriors(evidence: Evidence, lag: int) -> Posteriors:
    """In order, and in memory that follows the lag and not the length."""
    tables, data = evidence.tables, evidence.data
    if lag >= data.lengths.max() - 1:
        yield from posteriors(evidence, in_order=True)
        return
    limits.require_between("lag x states, for a lag shorter than the sequence,", lag * tables.n, 0, limits.LAGGED_CELLS)
    size = min(data.steps, max(window_steps(data, tables.padded), 3 * (lag + 1)))
    fast = Scaled(evidence, size, keep_filtered=True)
    for stretch in stretches(data, size, overlap=lag + 1):
        passes: Passes = fast
        start, fast.in_doubt = fast.start, False
        for window in stretch.windows:
            log_likelihood = passes.forward(window, start)
            # A state may matter now and not at the sequence's end, so here no sunken state can be let go.
            if passes is fast and (fast.in_doubt or np.isnan(log_likelihood).any()):
                passes = Logarithmic(evidence, size)
                log_likelihood = passes.forward(window, log(start))
            if np.isinf(log_likelihood).any():
                require_possible(tables.hmm, data)
            posterior = passes.filter(window)
            for _ in range(lag):
                if passes.look_ahead(window, posterior) < SETTLED:
                    break
            if window is not stretch.windows[-1]:
                posterior, start = posterior[: size - lag], passes.start_at(size - lag - 1)
            yield without_overlap(window, posterior)
