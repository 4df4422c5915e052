"""What Python callers pass as sequences, checked and turned into `Sequences`.

`fit` has no model to check them against, and goes through `training_arguments.training_data`.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hmmcos import limits
from hmmcos.arrays import Flags, Ints, Observations
from hmmcos.data.encoding import encode, frame_offsets, is_frame, is_labelled, place_of
from hmmcos.data.sequences import LogLikelihoods, Sequences, join, offsets_of
from hmmcos.errors import InputError, quote
from hmmcos.model.emissions.categorical import MISSING, Channel
from hmmcos.model.emissions.numeric import Numeric
from hmmcos.model.hmm import HMM

GIVE_A_LIST = "give a list of sequences, each an array with one row of observations per step"
# A tall array with fewer columns than the paper's sequences have steps is more likely a table of sensors.
FEWEST_STEPS_A_ROW = 15


def joined(sequences: Iterable[ArrayLike]) -> tuple[Sequences, Flags | None]:
    """The sequences end to end, one column per channel, and which entries were masked."""
    if getattr(sequences, "shape", ())[1:] == (1,) and len(np.asarray(sequences)) > 1:
        raise InputError("a column could be one sequence or many of one step; write [x] or list(x) to say which")
    try:
        parts = [np.asanyarray(sequence) for sequence in sequences]
        masked = any(type(part) is not np.ndarray for part in parts)
        data = join([np.ma.filled(part, 0) for part in parts] if masked else parts)
    except (TypeError, ValueError):
        raise InputError(GIVE_A_LIST) from None
    if not all(map(len, parts)):
        raise InputError("a sequence must have at least one step")
    table = data.observations[:, None] if data.observations.ndim == 1 else data.observations
    mask = np.concatenate([np.ma.getmaskarray(part) for part in parts]).reshape(table.shape) if masked else None
    return Sequences(table, data.offsets), mask


def _require_columns(data: Sequences, count: int, what: str) -> None:
    if data.observations.shape[1:] != (count,):
        raise InputError(f"a step must hold {count} {what}(s), but has the shape {data.observations.shape[1:]}")


def _refuse_first(data: Sequences, column: Observations, wrong: Flags, where: str, rule: str) -> None:
    if wrong.any():
        step = int(wrong.argmax())
        raise InputError(f"{where} holds {column[step]:g} at {place_of(step, data.offsets)}, but {rule}")


def checked(sequences: Iterable[ArrayLike], sizes: Sequence[int] | None, what: str = "symbol") -> Sequences:
    """A caller's index arrays, held to channels of these sizes if known. Masked entries are missing."""
    if sizes is None:
        refuse_tall_array(sequences)
    data, mask = joined(sequences)
    symbols = data.observations
    if symbols.dtype.kind not in "iub":
        raise InputError(f"a sequence holds whole-number {what} indices; hmmcos.encode converts labels")
    sizes = sizes or [limits.SYMBOLS] * max(1, min(symbols.shape[1], limits.CHANNELS))
    _require_columns(data, len(sizes), what)
    if not symbols.dtype.isnative or symbols.dtype.kind == "b":
        symbols = symbols.astype(np.int64)
    unsigned = symbols.view(f"u{symbols.itemsize}")  # in which a negative index is the largest
    for c, size in enumerate(sizes):
        if not 0 <= (index := symbols.item(unsigned[:, c].argmax(), c)) < size:
            raise InputError(f"{what} index {index} is out of range: it must be from 0 to {size - 1}")
    return Sequences(symbols if mask is None else np.where(mask, MISSING, symbols.astype(np.int32)), data.offsets)


def _checked_numbers(sequences: Iterable[ArrayLike], hmm: HMM) -> Sequences:
    """For a model with numeric channels: floats, in which NaN is missing and a symbol is its index."""
    data, mask = joined(sequences)
    _require_columns(data, len(hmm.channels), "observation")
    try:
        values = np.ascontiguousarray(data.observations, float)
    except (TypeError, ValueError):
        raise InputError("this model has numeric channels, so a step holds numbers; hmmcos.encode converts") from None
    if mask is not None or any(isinstance(channel, Channel) for channel in hmm.channels):
        values = np.where(False if mask is None else mask, np.nan, values)
    for channel, column in zip(hmm.channels, values.T, strict=True):
        where = f"channel {quote(channel.name)}"
        if isinstance(channel, Numeric):
            wrong, rule = channel.invalid(column)
            _refuse_first(data, column, wrong, where, rule)
        else:
            wrong = (column < 0) | (column >= channel.width) | (np.floor(column) < column)
            _refuse_first(data, column, wrong, where, f"a symbol's index is from 0 to {channel.width - 1}")
            column[np.isnan(column)] = MISSING
    return Sequences(values, data.offsets)


def is_one_table(value: Any) -> bool:
    """A frame, or a Series of observations rather than of sequences."""
    return is_frame(value) or (is_labelled(value) and not any(map(np.ndim, islice(value, 1))))


def refuse_tall_array(sequences: Any) -> None:
    if isinstance(sequences, np.ndarray) and sequences.ndim == 2 and len(sequences) > sequences.shape[1]:
        rows, columns = sequences.shape
        if columns < FEWEST_STEPS_A_ROW:
            problem = (
                f"a {rows:,} x {columns} array could be one sequence of {columns} channel(s), or one sequence per row"
            )
            raise InputError(f"{problem}; write [X] or list(X) to say which")


def _refuse_one_hot(hmm: HMM, sequences: Any) -> None:
    channel = hmm.channels[0]
    if isinstance(sequences, np.ndarray) and sequences.ndim == 2 and isinstance(channel, Channel):
        is_as_wide = sequences.shape[1] in (channel.width, channel.width - bool(channel.unknown)) and sequences.size > 4
        if is_as_wide and np.count_nonzero(sequences) == len(sequences) > 1 and (sequences == 1).any(axis=1).all():
            raise InputError("this array looks one-hot; give [X.argmax(axis=1)], or list(X) if a row is a sequence")


def cut(steps: int, lengths: ArrayLike) -> Ints:
    """The offsets of a flat array's sequences."""
    lengths = np.asarray(lengths)
    whole = lengths.ndim == 1 and lengths.dtype.kind in "iu" and ((lengths > 0) & (lengths <= steps)).all()
    if not whole or lengths.sum() != steps:
        raise InputError(f"lengths must be positive whole numbers that add up to the {steps:,} steps")
    return offsets_of(lengths)


def for_model(hmm: HMM, sequences: Any, lengths: ArrayLike | None = None) -> Sequences:
    """A list of sequences, one flat array and the lengths that cut it up, or a frame. Frames hold labels."""
    if lengths is None and is_one_table(sequences):
        lengths = np.diff(frame_offsets(sequences)) if is_frame(sequences) else [len(sequences)]
    elif lengths is None:
        _refuse_one_hot(hmm, sequences)
        sequences = list(sequences) if isinstance(sequences, Iterator) else sequences
    parts = sequences if lengths is None else [sequences]
    if not isinstance(parts, np.ndarray) and isinstance(parts, Iterable) and any(map(is_labelled, parts)):
        if lengths is None and any(is_frame(part) and len(frame_offsets(part)) > 2 for part in parts):
            raise InputError("this frame holds several sequences; give it to `decode` or `score` as it is, in no list")
        parts = [encode(hmm, part) if is_labelled(part) else part for part in parts]
    data = checked(parts, [c.width for c in hmm.channels]) if hmm.is_categorical else _checked_numbers(parts, hmm)
    return data if lengths is None else Sequences(data.observations, cut(data.steps, lengths))


def one_sequence(hmm: HMM, sequence: ArrayLike | None, log_likelihoods: ArrayLike | None) -> Sequences:
    """Observations, or else each step's log-likelihood in each state."""
    if (sequence is None) == (log_likelihoods is None):
        raise InputError("give either a sequence or log_likelihoods=, and not both")
    if log_likelihoods is None:
        return for_model(hmm, [sequence])
    data, mask = joined([log_likelihoods])
    _require_columns(data, len(hmm.states), "log-likelihood")
    if data.observations.dtype.kind not in "fiu" or (mask is not None and mask.any()):
        raise InputError("log_likelihoods must all be numbers; a step with no observation is a row of zeros")
    logs = np.ascontiguousarray(data.observations, float)
    if not logs.max() < np.inf:
        wrong = ~(logs < np.inf)
        state = int(wrong.argmax()) % len(hmm.states)
        where = f"the column of state {quote(hmm.states[state])}"
        _refuse_first(data, logs[:, state], wrong[:, state], where, "a log-likelihood is finite or -inf")
    return LogLikelihoods(logs, data.offsets)
