"""The likeliest path. Among equally likely paths, the lowest state wins at every choice.

There are three ways to the same path. The general one has a state in each lane of a vector. With few states it is
faster to have a sequence in each lane: many short ones, or the overlapping pieces of a long one.
"""

import math
from typing import NamedTuple

import numpy as np

from hmmcos.arrays import Flags, Floats, Ints, Observations, log
from hmmcos.data.sequences import Sequences, join, offsets_of
from hmmcos.inference.evidence import Evidence, evidence_of
from hmmcos.inference.forward_backward import require_possible
from hmmcos.inference.layout import scores_of, tables_for
from hmmcos.inference.windows import Stretch, Window, stretches, whole, window_steps
from hmmcos.kernels import viterbi as kernels
from hmmcos.kernels.layout import aligned
from hmmcos.model.hmm import HMM

# A sequence whose back-pointers would take more than this has them computed again on the way back.
KEPT_POINTER_BYTES = 2**30
# The `stops` of a window whose sequence does not end in it. Without `final`, the kernels read none.
GOES_ON = np.array([False])

LANES = 32
# Past these, a state in each lane is faster than a sequence in each lane, or needs much less memory.
MOST_STATES, MOST_EMISSIONS, MOST_POINTERS_IN_A_LANE = 40, 256, 2**20
MOST_ASKED_IN_A_LANE = 2**16
MOST_PADDING = 1.3
OBSERVATIONS_AT_ONCE = 2**18
SHORTEST_PIECE, LONGEST_PIECE, SHORTEST_MARGIN = 512, 2**12, 96


def viterbi_paths(hmm: HMM, data: Sequences) -> Ints:
    """path[t], for the sequences end to end. Raises ImpossibleSequenceError."""
    # A sequence in each lane needs the observations themselves, and not patterns or log-likelihoods.
    are_observed = type(data) is Sequences
    path = paths_in_lanes(hmm, data) if are_observed else None
    if path is not None:
        return path
    evidence, path = evidence_of(hmm, data), np.empty(data.steps, np.uint16)
    for stretch in stretches(data, window_steps(data, evidence.tables.padded, is_light=hmm.is_categorical)):
        steps, stops = stretch.steps, GOES_ON if hmm.final is None else data.stops[stretch.sequences]
        is_alone = are_observed and stretch.members == 1
        if is_alone and decode_in_pieces(hmm, data.observations[steps], path[steps], stops[0]):
            continue
        if not _decode(evidence, stretch, stops, path):
            require_possible(hmm, data)
    return path


def _decode(evidence: Evidence, stretch: Stretch, stops: Flags, path: Ints) -> bool:
    """Fill in the stretch's share of the path, unless one of its sequences is impossible."""
    tables, windows = evidence.tables, stretch.windows
    shape, dtype = (windows[0].size, tables.padded), np.dtype(np.uint8 if tables.n <= 256 else np.uint16)
    # The back-pointers of the last few windows are kept, in a ring.
    kept = min(len(windows), max(1, KEPT_POINTER_BYTES // (shape[0] * shape[1] * dtype.itemsize)))
    pointers, last_states = np.empty((kept, *shape), dtype), np.empty(stretch.members, np.int64)
    starts = [tables.start_scores]
    for w, window in enumerate(windows):
        its_stops = stops if window is windows[-1] else GOES_ON
        starts.append(_advance(evidence, window, starts[w], its_stops, pointers[w % kept], last_states))
        if last_states[last_states.argmin()] < 0:  # on short arrays, much quicker than min()
            return False
    edges = tables.transitions.scores.edges
    for w, window in reversed(list(enumerate(windows))):
        if w < len(windows) - kept:
            _advance(evidence, window, starts[w], GOES_ON, pointers[w % kept], np.empty_like(last_states))
        kernels.trace_back(pointers[w % kept], edges, window.offsets, last_states, path[window.steps])
        last_states[0] = path[window.steps.start]
    return True


def _advance(
    evidence: Evidence, window: Window, start: Floats, stops: Flags, pointers: Ints, last_states: Ints
) -> Floats:
    """Run the recursion over one window, and return the scores of its last step.

    It fills in pointers[t, state], and each sequence's best last state, which is negative if it is impossible.
    """
    tables = evidence.tables
    rows = aligned(3, tables.padded)
    bounds = tables.transitions.bounds
    listed = None if bounds is None else np.empty(tables.padded, np.uint16)
    model = *tables.transitions.scores, rows[2], bounds, listed, *evidence.rows(window, logs=True)
    kernels.advance(
        *model, window.offsets, start, tables.final_scores, stops, rows, pointers, last_states, tables.width
    )
    return rows[(window.size - 1) % 2]


class Trellis(NamedTuple):
    """scores[t, j] is the log-probability of the best path that ends in j; pointers[t, j] is its state at t - 1.

    The last step's scores include the chance of stopping, if the sequence stops there.
    """

    scores: Floats
    pointers: Ints


def trellis(hmm: HMM, observations: Observations, stops: bool = True) -> Trellis:
    """The decoder's working for one short sequence."""
    evidence = evidence_of(hmm, join([observations]))
    tables, states = evidence.tables, np.arange(len(hmm.states))
    pointers = np.zeros((len(observations), tables.padded), np.uint16)
    _advance(evidence, whole(evidence.data), tables.start_scores, GOES_ON, pointers, np.empty(1, np.int64))
    pointers = pointers[:, tables.transitions.columns_of_states()[states]]
    scores = np.sum([c.log_likelihoods(column) for c, column in hmm.by_channel(observations)], axis=0)
    scores[0] += tables.log_start[states]
    if stops:
        scores[-1] += tables.log_final
    for t in range(1, len(scores)):
        scores[t] += scores[t - 1, pointers[t]] + tables.transitions.logs[pointers[t], states]
    return Trellis(scores, pointers)


def fits_lanes(hmm: HMM, length: int) -> bool:
    """Whether sequences of this length are best decoded with one in each lane."""
    n, columns = len(hmm.states), len(hmm.column_names)
    if length * (n + columns) > MOST_ASKED_IN_A_LANE and not all(channel.is_in_kernels for channel in hmm.channels):
        return False
    return n <= MOST_STATES and n * len(hmm.channels) <= MOST_EMISSIONS and n * length <= MOST_POINTERS_IN_A_LANE


class LaneDecoder:
    """Viterbi with a sequence of up to `length` steps in each lane, for one thread.

    LANES sequences make a span, and end together. Span s takes the steps from offsets[s] up to offsets[s + 1], and
    a shorter sequence begins delays[s, lane] steps into it.
    """

    def __init__(self, hmm: HMM, length: int) -> None:
        tables, n = tables_for(hmm), len(hmm.states)
        log_A = np.zeros((n, n + 1))
        log_A[:, :n] = scores_of(hmm.transition)
        emissions = log(tables.stacked.T.copy()), None if hmm.is_categorical else tables.forms, tables.first_row
        self._tables = tables
        self._model = log_A, *emissions, scores_of(hmm.initial), tables.final_scores
        self._scratch = aligned(2, n, LANES), np.zeros((length, n, LANES), np.uint8)
        self.marked = np.empty((2, n, LANES))
        self._packed = np.empty((0, len(hmm.column_names), LANES), np.int32 if hmm.is_categorical else np.float64)

    def paths(
        self,
        observations: Observations,
        offsets: Ints,
        delays: Ints | None = None,
        marks: tuple[int, int] = (-1, -1),
        stops: Flags | None = None,
    ) -> Ints:
        """From observations[t, channel, lane] to path[t, lane], in which state n marks impossible sequences.

        The scores at the two steps `marks` are left in marked[mark, state, lane].
        stops[s, lane] is False for a sequence that was cut short; without it, none was.
        """
        delays = np.zeros((len(offsets) - 1, LANES), np.int64) if delays is None else delays
        stops = np.ones(delays.shape, bool) if stops is None else stops
        path = np.empty((len(observations), LANES), np.uint16)
        given = None
        if self._tables.asks:
            by_column = observations.swapaxes(0, 1).reshape(observations.shape[1], -1)
            given = self._tables.asked_log_likelihoods(by_column.T)
            observations = np.ascontiguousarray(observations[:, self._tables.columns])
        spans = offsets, delays, stops, marks, self.marked
        kernels.decode_lanes(*self._model, observations, given, *spans, *self._scratch, path, (0,) * LANES)
        return path

    def packed(
        self, observations: Observations, origins: Ints, delays: Ints, ends: Ints, offsets: Ints
    ) -> Observations:
        """The input of `paths`: step t of a lane, from its delay up to its end, is observations[origins[s, lane] + t].

        Valid until the next call: fresh memory would take longer to touch than to decode.
        """
        if len(self._packed) < offsets[-1]:
            self._packed = np.zeros_like(self._packed, shape=(offsets[-1], *self._packed.shape[1:]))
        kernels.into_lanes(observations, origins, delays, ends, offsets, self._packed)
        return self._packed[: offsets[-1]]


def paths_in_lanes(hmm: HMM, data: Sequences) -> Ints | None:
    """Sequences of about the same length are decoded together. None if that would not pay, or one is impossible."""
    if len(data) < LANES or data.steps < 10 * hmm.entries:
        return None
    lengths, channels = data.lengths, len(hmm.column_names)
    longest = int(lengths.max())
    if not fits_lanes(hmm, longest) or longest * channels > OBSERVATIONS_AT_ONCE // 4:
        return None
    # Longest first; 16-bit keys are sorted by radix. The last sequence fills the spare lanes.
    order = np.argsort((longest - lengths).astype(np.uint16), kind="stable")
    order = np.concatenate([order, np.full(-len(order) % LANES, order[-1])]).reshape(-1, LANES)
    ends = lengths[order[:, :1]].repeat(LANES, axis=1)
    delays, offsets = ends - lengths[order], offsets_of(ends[:, 0])
    if offsets[-1] * LANES > MOST_PADDING * data.steps:
        return None
    origins, decoder, path = data.offsets[order] - delays, LaneDecoder(hmm, longest), np.empty(data.steps, np.uint16)
    stops = data.stops[order]
    spans_at_once = max(1, OBSERVATIONS_AT_ONCE // (LANES * channels * longest))
    for s in range(0, len(order), spans_at_once):
        spans = slice(s, s + spans_at_once)
        span_offsets = offsets[s : spans.stop + 1] - offsets[s]
        placement = origins[spans], delays[spans], ends[spans], span_offsets
        packed = decoder.packed(data.observations, *placement)
        decoded = decoder.paths(packed, span_offsets, delays[spans], stops=stops[spans])
        kernels.out_of_lanes(decoded, *placement, path)
    return None if path.max() == len(hmm.states) else path


def decode_in_pieces(hmm: HMM, observations: Observations, path: Ints, stops: bool = True) -> bool:
    """Fill in the path of one long sequence from overlapping pieces, unless they fail to join.

    Viterbi soon forgets how a sequence began. Where two pieces meet, if their scores differ only by a constant,
    the later one has the true back-pointers; if their paths agree too, the earlier one has the true path. Scores
    are exact, so this is a proof and no approximation.
    """
    steps, longest = len(observations), LONGEST_PIECE // len(hmm.column_names)
    if steps < max(LANES * SHORTEST_PIECE, 10 * hmm.entries) or longest < SHORTEST_PIECE or not fits_lanes(hmm, 0):
        return False
    count = LANES * math.ceil(steps / (LANES * longest))
    margin = max(SHORTEST_MARGIN, steps // count // 12)
    # Each piece gives the path from one mark to the other. The margins outside them overlap its neighbours.
    stride = math.ceil((steps - 2 * margin) / count)
    length, marks = stride + 2 * margin, (margin, margin + stride)
    # Last piece first. Only the one that begins the sequence may reach back past its start, and is then delayed.
    origins = steps - length - stride * np.arange(count).reshape(-1, LANES)
    if origins[-1, -2] < 0:
        return False
    delays, ends = np.maximum(-origins, 0), np.full(origins.shape, length)
    kept_from, kept_to = np.full(origins.shape, marks[0]), np.full(origins.shape, marks[1])
    kept_from[-1, -1], kept_to[0, 0] = delays[-1, -1], length
    piece_stops = np.zeros(origins.shape, bool)
    piece_stops[0, 0] = stops

    decoder, offsets, later_entry = LaneDecoder(hmm, length), np.array([0, length]), None
    for s in range(len(origins)):
        span = slice(s, s + 1)
        packed = decoder.packed(observations, origins[span], delays[span], ends[span], offsets)
        decoded = decoder.paths(packed, offsets, delays[span], marks, piece_stops[span])
        if decoded[-1].max() == len(hmm.states):
            return False
        # Each piece must leave off as the one that follows it enters: the lane before, or the last span's last.
        entries = _joints(decoder.marked[0], decoded[marks[0]])
        exits = _joints(decoder.marked[1], decoded[marks[1]])
        if not np.array_equal(exits[1:], entries[:-1]):
            return False
        if later_entry is not None and not np.array_equal(exits[0], later_entry):
            return False
        later_entry = entries[-1]
        kernels.out_of_lanes(decoded, origins[span], kept_from[span], kept_to[span], offsets, path)
    return True


def _joints(scores: Floats, states: Ints) -> Floats:
    """What two pieces must agree on at a step: for each lane, scores[state, lane] less the best, and the state."""
    return np.column_stack([(scores - scores.max(axis=0)).T, states])
