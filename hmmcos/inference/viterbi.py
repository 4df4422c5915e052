"""The likeliest path. Among equally likely paths, the lowest state wins at every choice."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hmmcos.arrays import Floats, Ints
from hmmcos.inference.forward_backward import require_possible
from hmmcos.inference.tables import Tables, aligned, scores_of, tables_for
from hmmcos.inference.windows import Batch, Window, batches, whole, window_steps
from hmmcos.kernels import viterbi as kernels
from hmmcos.model.hmm import HMM
from hmmcos.model.sequences import Sequences

# A sequence whose back-pointers would take more than this has them computed again on the way back.
KEPT_POINTER_BYTES = 2**30


def viterbi_paths(hmm: HMM, data: Sequences) -> Ints:
    """The paths end to end."""
    tables, path = tables_for(hmm), np.empty(data.steps, np.uint16)
    for batch in batches(data, window_steps(data, tables.padded)):
        if not _decode(tables, batch, path):
            require_possible(hmm, data)
    return path


def _decode(tables: Tables, batch: Batch, path: Ints) -> bool:
    """Fill in the batch's share of the path, unless one of its sequences is impossible."""
    windows, ends = batch.windows, np.empty(batch.members, np.int64)
    shape, dtype = (windows[0].size, tables.padded), np.dtype(np.uint8 if tables.n <= 256 else np.uint16)
    kept = min(len(windows), max(1, KEPT_POINTER_BYTES // (shape[0] * shape[1] * dtype.itemsize)))
    pointers = np.empty((kept, *shape), dtype)
    starts = [tables.start_scores]
    for w, window in enumerate(windows):
        starts.append(_advance(tables, window, starts[w], pointers[w % kept], ends))
        if ends[ends.argmin()] < 0:
            return False
    for w, window in reversed(list(enumerate(windows))):
        if w < len(windows) - kept:
            _advance(tables, window, starts[w], pointers[w % kept], np.empty_like(ends))
        kernels.trace_back(pointers[w % kept], window.offsets, ends, path[window.steps])
        ends[0] = path[window.steps.start]
    return True


def _advance(tables: Tables, window: Window, start: Floats, pointers: Ints, ends: Ints) -> Floats:
    """Run the recursion over one window, and return the scores of its last step."""
    score = aligned(2, tables.padded)
    model = *tables.transition_scores, tables.log_B, tables.first_row
    kernels.advance(*model, window.symbols, window.offsets, start, score, pointers, ends, tables.width)
    return score[(window.size - 1) % 2]


def lane_decoder(hmm: HMM, length: int, lanes: int) -> Callable[[Ints], Ints]:
    """From the sampler's lanes of a one-channel model to path[t, lane]; state n marks impossible sequences."""
    n = len(hmm.states)
    log_A = np.zeros((n, n + 1))
    log_A[:, :n] = scores_of(hmm.transition)
    model = log_A, scores_of(hmm.emission), scores_of(hmm.initial)
    scratch = aligned(2, n, lanes), np.zeros((length, n, lanes), np.uint8)

    def decode(symbols: Ints) -> Ints:
        path = np.empty((len(symbols), lanes), np.uint16)
        kernels.decode_lanes(*model, symbols, *scratch, path, (0,) * lanes)
        return path

    return decode


class Trellis(NamedTuple):
    """scores[t, j] is the log-probability of the best path that ends in j; pointers[t, j] is its state at t - 1."""

    scores: Floats
    pointers: Ints


def trellis(hmm: HMM, symbols: Ints) -> Trellis:
    """The decoder's working for one short sequence."""
    tables = tables_for(hmm)
    scores, pointers = np.empty((len(symbols), tables.n)), np.zeros((len(symbols), tables.padded), np.uint16)
    _advance(tables, whole(symbols), tables.start_scores, pointers, np.empty(1, np.int64))
    pointers, states = pointers[:, : tables.n], np.arange(tables.n)
    for t, readings in enumerate(symbols):
        entering = scores[t - 1, pointers[t]] + tables.log_A[pointers[t], states] if t else tables.log_start[states]
        scores[t] = entering + tables.log_B[tables.first_row + readings, : tables.n].sum(axis=0)
    return Trellis(scores, pointers)
