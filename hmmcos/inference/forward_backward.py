"""Likelihoods and posteriors: on scaled probabilities where that is provably right, else in log space."""

import copy
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hmmcos.arrays import Floats, Ints
from hmmcos.errors import ImpossibleSequenceError
from hmmcos.inference.tables import Moves, Tables, aligned, moves_of, tables_for
from hmmcos.inference.windows import Batch, Window, batches, whole, window_steps
from hmmcos.kernels import forward_backward as scaled
from hmmcos.kernels import log_space
from hmmcos.kernels.counting import drop_padding
from hmmcos.model.hmm import HMM
from hmmcos.model.sequences import Sequences

BOUNDS_AGREE = 1e-12
# A sequence in several windows takes a second forward pass, which is worth some memory to avoid.
UNCUT_CELLS = 2**21


class Scores(NamedTuple):
    """For each sequence; `impossible_at` counts from 1, and is 0 for a possible sequence."""

    log_likelihood: Floats
    impossible_at: Ints


class _Scaled:
    """The two passes over a window, on probabilities. The tables are reused from window to window."""

    def __init__(self, tables: Tables, size: int, counting: bool = False) -> None:
        self.tables, self.start = tables, tables.start
        self.replacement = 0.0
        buffers = aligned(2 + counting, size, tables.padded)
        # Unless transitions are to be counted, the posteriors can take the place of the filtered rows.
        self.predicted, self.filtered, self.posterior = buffers[0], buffers[1], buffers[-1]

    def forward(self, window: Window, start: Floats) -> Floats:
        tables, log_likelihood = self.tables, np.empty(len(window.offsets) - 1)
        model = *tables.A, tables.B, tables.first_row
        results = self.predicted, self.filtered, log_likelihood
        scaled.forward(*model, window.symbols, window.offsets, start, self.replacement, *results, tables.width)
        return log_likelihood

    def bounding_above(self) -> "_Scaled":
        """The same passes on the same tables, with sunken states raised to the floor instead of dropped."""
        passes = copy.copy(self)
        passes.replacement = scaled.FLOOR
        return passes

    def smooth(self, window: Window, last: Floats | None, transitions: Floats | None) -> Floats:
        tables, size, n = self.tables, window.size, self.tables.n
        if last is not None:
            self.filtered[size - 1] = last
        results = self.predicted, self.filtered, self.posterior
        scaled.smooth(*tables.A_transposed, window.offsets, *results, tables.width)
        if transitions is not None:
            counts = np.zeros((tables.padded, tables.padded))
            scaled.count_transitions(tables.A[1], self.filtered, self.predicted[:size], counts, tables.width)
            transitions += tables.hmm.transition * counts[:n, :n]
        return self.posterior[:size]


class _Logarithmic:
    """The same two passes, on logarithms."""

    def __init__(self, tables: Tables, size: int, backwards: bool = False) -> None:
        self.tables, self.start = tables, tables.log_start
        self.moves: Moves = moves_of(tables.hmm.transition.T) if backwards else tables.moves
        self.predicted, self.filtered = np.empty((2, size, tables.n))
        self.log_steps, self.row = np.empty(size), np.empty(tables.n)

    def forward(self, window: Window, start: Floats) -> Floats:
        model = *self.moves, self.tables.log_B, self.tables.first_row
        results = self.predicted, self.filtered, self.log_steps
        log_space.forward(*model, window.symbols, window.offsets, start, *results, self.row)
        return np.add.reduceat(self.log_steps[: window.size], window.offsets[:-1])

    def smooth(self, window: Window, last: Floats | None, transitions: Floats | None) -> Floats:
        n, ends = self.tables.n, window.offsets[1:] - 1
        posterior = np.zeros((window.size, self.tables.padded))
        posterior[ends, :n] = np.exp(self.filtered[ends]) if last is None else last[:n]
        counts = np.zeros((n, n)) if transitions is None else transitions
        log_space.smooth(*self.moves, window.offsets, self.predicted, self.filtered, posterior, counts, self.row)
        return posterior


def _sweep(passes: _Scaled | _Logarithmic, batch: Batch) -> tuple[Floats, list[Floats]]:
    """Log-likelihoods by window and sequence, and the start vector of each window."""
    parts, starts = np.empty((len(batch.windows), batch.members)), [passes.start]
    for w, window in enumerate(batch.windows):
        if w:
            starts.append(passes.filtered[batch.windows[w - 1].size - 1].copy())
        parts[w] = passes.forward(window, starts[w])
        if w + 1 < len(batch.windows) and not np.isfinite(parts[w, 0]):
            parts[w:] = parts[w]
            break
    return parts, starts


def _certified_sweep(passes: _Scaled, batch: Batch) -> tuple[Floats, list[Floats]]:
    """Each sequence's log-likelihood, or NaN where scaling may have lost a state that mattered."""
    if passes.tables.rarest_transition >= scaled.ALWAYS_SAFE_TRANSITION:
        parts, starts = _sweep(passes, batch)
        return parts.sum(axis=0), starts
    upper, _ = _sweep(passes.bounding_above(), batch)
    lower, starts = _sweep(passes, batch)
    return np.where(np.abs((upper - lower).sum(axis=0)) <= BOUNDS_AGREE, lower.sum(axis=0), np.nan), starts


def scores(hmm: HMM, data: Sequences) -> Scores:
    tables = tables_for(hmm)
    size = window_steps(data, tables.padded)
    passes = _Scaled(tables, size)
    result = Scores(np.empty(len(data)), np.zeros(len(data), np.int64))
    for batch in batches(data, size):
        result.log_likelihood[batch.sequences], _ = _certified_sweep(passes, batch)
    doubtful = np.isnan(result.log_likelihood).nonzero()[0]
    if len(doubtful):
        result.log_likelihood[doubtful], result.impossible_at[doubtful] = _log_scores(tables, data.take(doubtful))
    return result


def _log_scores(tables: Tables, data: Sequences) -> Scores:
    size = window_steps(data, tables.padded)
    passes = _Logarithmic(tables, size)
    result = Scores(np.empty(len(data)), np.zeros(len(data), np.int64))
    for batch in batches(data, size):
        parts, starts = _sweep(passes, batch)
        result.log_likelihood[batch.sequences] = parts.sum(axis=0)
        # The sweep ends with the window in which a sequence turns impossible.
        window = batch.windows[len(starts) - 1]
        possible_steps = np.add.reduceat(np.isfinite(passes.log_steps[: window.size]), window.offsets[:-1])
        position = window.steps.start - batch.windows[0].steps.start + possible_steps + 1
        result.impossible_at[batch.sequences] = np.where(np.isinf(parts[-1]), position, 0)
    return result


def require_possible(hmm: HMM, data: Sequences) -> None:
    impossible_at = scores(hmm, data).impossible_at
    if impossible_at.any():
        sequence = int(impossible_at.nonzero()[0][0])
        raise ImpossibleSequenceError(sequence, int(impossible_at[sequence]))


def posteriors(
    hmm: HMM, data: Sequences, log_likelihood: Floats | None = None, transitions: Floats | None = None
) -> Iterator[tuple[slice, Floats]]:
    """Every step's posterior, a window at a time: which steps, and a padded table that the next overwrites.

    On request, also fills in each sequence's log-likelihood and adds up the expected transitions.
    """
    tables = tables_for(hmm)
    size = window_steps(data, tables.padded)
    if data.steps > size and (longest := int(data.lengths.max())) * tables.padded <= UNCUT_CELLS:
        size = max(size, longest)
    fast = _Scaled(tables, size, counting=transitions is not None)
    for batch in batches(data, size):
        passes: _Scaled | _Logarithmic = fast
        totals, starts = _certified_sweep(fast, batch)
        if np.isnan(totals).any():
            passes = _Logarithmic(tables, size)
            parts, starts = _sweep(passes, batch)
            totals = parts.sum(axis=0)
            if np.isinf(totals).any():
                require_possible(hmm, data)
        if log_likelihood is not None:
            log_likelihood[batch.sequences] = totals
        last = None
        for window, start in zip(reversed(batch.windows), reversed(starts), strict=True):
            if last is not None:
                passes.forward(window, start)
            posterior = passes.smooth(window, last, transitions)
            if window.continues:
                last = posterior[0] / posterior[0].sum()
            yield (slice(window.steps.start + window.continues, window.steps.stop), posterior[int(window.continues) :])


def posterior_table(hmm: HMM, data: Sequences) -> Floats:
    table = np.empty((data.steps, len(hmm.states)))
    for steps, posterior in posteriors(hmm, data):
        drop_padding(posterior, table[steps])
    return table


def log_tables(hmm: HMM, symbols: Ints, backward: bool) -> Floats:
    """The backward recursion is the forward one, with time and every transition reversed."""
    passes = _Logarithmic(tables_for(hmm), len(symbols), backward)
    if not backward:
        passes.forward(whole(symbols), passes.start)
        return passes.filtered + passes.log_steps.cumsum()[:, None]
    passes.forward(whole(symbols[::-1]), np.zeros(len(hmm.states)))
    return (passes.predicted + np.append(0, passes.log_steps[:-1].cumsum())[:, None])[::-1]
