"""Viterbi with a sequence in each lane: for trials, and for many short sequences of data."""

import numpy as np

from hmmcos.arrays import Ints, Observations, log
from hmmcos.inference.lanes import aligned, scores_of
from hmmcos.inference.tables import tables_for
from hmmcos.kernels import viterbi_lanes as kernels
from hmmcos.model.hmm import HMM
from hmmcos.model.sequences import Sequences, offsets_of

LANES = 32
# Past these, a state in each lane is faster than a sequence in each lane, or needs much less memory.
MOST_STATES, MOST_EMISSIONS, MOST_POINTERS_IN_A_LANE = 40, 256, 2**20
MOST_PADDING = 1.3
OBSERVATIONS_AT_ONCE = 2**18


def fits_lanes(hmm: HMM, length: int) -> bool:
    n = len(hmm.states)
    return n <= MOST_STATES and n * len(hmm.channels) <= MOST_EMISSIONS and n * length <= MOST_POINTERS_IN_A_LANE


class LaneDecoder:
    """For one thread, and for sequences of up to `length` steps."""

    def __init__(self, hmm: HMM, length: int) -> None:
        tables, n = tables_for(hmm), len(hmm.states)
        log_A = np.zeros((n, n + 1))
        log_A[:, :n] = scores_of(hmm.transition)
        emissions = log(tables.stacked.T.copy()), None if hmm.is_categorical else tables.forms, tables.first_row
        self._model = log_A, *emissions, scores_of(hmm.initial)
        self._scratch = aligned(2, n, LANES), np.zeros((length, n, LANES), np.uint8)

    def paths(self, observations: Observations, offsets: Ints, delays: Ints | None = None) -> Ints:
        """From observations[t, channel, lane] to path[t, lane], in which state n marks impossible sequences."""
        delays = np.zeros((len(offsets) - 1, LANES), np.int32) if delays is None else delays
        path = np.empty((len(observations), LANES), np.uint16)
        kernels.decode(*self._model, observations, offsets, delays, *self._scratch, path, (0,) * LANES)
        return path


def paths_in_lanes(hmm: HMM, data: Sequences) -> Ints | None:
    """Sequences of about the same length are decoded together. None if that would not pay, or one is impossible."""
    if len(data) < LANES or data.steps < 10 * hmm.entries:
        return None
    lengths, channels = data.lengths, len(hmm.channels)
    longest = int(lengths.max())
    if not fits_lanes(hmm, longest) or longest * channels > OBSERVATIONS_AT_ONCE // 4:
        return None
    # Longest first; 16-bit keys are sorted by radix. The last sequence fills the spare lanes.
    order = np.argsort((longest - lengths).astype(np.uint16), kind="stable")
    order = np.concatenate([order, np.full(-len(order) % LANES, order[-1])]).reshape(-1, LANES)
    firsts, lengths = data.offsets[order], lengths[order]
    delays, offsets = (lengths[:, :1] - lengths).astype(np.int32), offsets_of(lengths[:, 0])
    if offsets[-1] * LANES > MOST_PADDING * data.steps:
        return None
    decoder, path = LaneDecoder(hmm, longest), np.empty(data.steps, np.uint16)
    observations = np.ascontiguousarray(data.observations, np.int32 if hmm.is_categorical else float)
    spans_at_once = max(1, OBSERVATIONS_AT_ONCE // (LANES * channels * longest))
    for s in range(0, len(order), spans_at_once):
        spans = slice(s, s + spans_at_once)
        layout = firsts[spans], offsets[s : spans.stop + 1] - offsets[s], delays[spans]
        packed = np.zeros((layout[1][-1], channels, LANES), observations.dtype)
        kernels.into_lanes(observations, *layout, packed)
        kernels.out_of_lanes(decoder.paths(packed, *layout[1:]), *layout, path)
    return None if path.max() == len(hmm.states) else path
