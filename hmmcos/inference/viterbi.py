"""The likeliest path. Among equally likely paths, the lowest state wins at every choice."""

from typing import NamedTuple

import numpy as np

from hmmcos.arrays import Floats, Ints, Observations
from hmmcos.inference.evidence import Evidence, evidence_of
from hmmcos.inference.forward_backward import require_possible
from hmmcos.inference.lanes import aligned
from hmmcos.inference.viterbi_lanes import decode_in_pieces, paths_in_lanes
from hmmcos.inference.windows import Batch, Window, batches, whole, window_steps
from hmmcos.kernels import viterbi as kernels
from hmmcos.model.hmm import HMM
from hmmcos.model.sequences import Sequences, join

# A sequence whose back-pointers would take more than this has them computed again on the way back.
KEPT_POINTER_BYTES = 2**30


def viterbi_paths(hmm: HMM, data: Sequences) -> Ints:
    """The paths end to end."""
    are_observed = type(data) is Sequences
    if are_observed and (path := paths_in_lanes(hmm, data)) is not None:
        return path
    evidence, path = evidence_of(hmm, data), np.empty(data.steps, np.uint16)
    for batch in batches(data, window_steps(data, evidence.tables.padded, is_light=hmm.is_categorical)):
        steps = slice(batch.windows[0].steps.start, batch.windows[-1].steps.stop)
        if are_observed and batch.members == 1 and decode_in_pieces(hmm, data.observations[steps], path[steps]):
            continue
        if not _decode(evidence, batch, path):
            require_possible(hmm, data)
    return path


def _decode(evidence: Evidence, batch: Batch, path: Ints) -> bool:
    """Fill in the batch's share of the path, unless one of its sequences is impossible."""
    tables, windows, ends = evidence.tables, batch.windows, np.empty(batch.members, np.int64)
    shape, dtype = (windows[0].size, tables.padded), np.dtype(np.uint8 if tables.n <= 256 else np.uint16)
    kept = min(len(windows), max(1, KEPT_POINTER_BYTES // (shape[0] * shape[1] * dtype.itemsize)))
    pointers, edges = np.empty((kept, *shape), dtype), tables.transitions.scores.edges
    starts = [tables.start_scores]
    for w, window in enumerate(windows):
        starts.append(_advance(evidence, window, starts[w], pointers[w % kept], ends))
        if ends[ends.argmin()] < 0:
            return False
    for w, window in reversed(list(enumerate(windows))):
        if w < len(windows) - kept:
            _advance(evidence, window, starts[w], pointers[w % kept], np.empty_like(ends))
        kernels.trace_back(pointers[w % kept], edges, window.offsets, ends, path[window.steps])
        ends[0] = path[window.steps.start]
    return True


def _advance(evidence: Evidence, window: Window, start: Floats, pointers: Ints, ends: Ints) -> Floats:
    """Run the recursion over one window, and return the scores of its last step."""
    tables = evidence.tables
    rows = aligned(3, tables.padded)
    model = *tables.transitions.scores, rows[2], *evidence.rows(window, logs=True)
    kernels.advance(*model, window.offsets, start, rows, pointers, ends, tables.width)
    return rows[(window.size - 1) % 2]


class Trellis(NamedTuple):
    """scores[t, j] is the log-probability of the best path that ends in j; pointers[t, j] is its state at t - 1."""

    scores: Floats
    pointers: Ints


def trellis(hmm: HMM, observations: Observations) -> Trellis:
    """The decoder's working for one short sequence."""
    evidence = evidence_of(hmm, join([observations]))
    tables, states = evidence.tables, np.arange(len(hmm.states))
    pointers, edges = np.zeros((len(observations), tables.padded), np.uint16), tables.transitions.scores.edges
    _advance(evidence, whole(evidence.data), tables.start_scores, pointers, np.empty(1, np.int64))
    pointers = pointers[:, states if edges is None else edges[3][states]]
    scores = np.sum([c.log_likelihoods(column) for c, column in zip(hmm.channels, observations.T, strict=True)], axis=0)
    scores[0] += tables.log_start[states]
    for t in range(1, len(scores)):
        scores[t] += scores[t - 1, pointers[t]] + tables.transitions.logs[pointers[t], states]
    return Trellis(scores, pointers)
