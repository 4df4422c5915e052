"""What Python callers pass as sequences, checked and turned into `Sequences`."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hmmcos import limits
from hmmcos.arrays import Flags, Ints, Observations
from hmmcos.errors import InputError, quote
from hmmcos.model.alphabet import Alphabet, BadStep, Cells
from hmmcos.model.emissions.categorical import MISSING, Channel
from hmmcos.model.emissions.numeric import Numeric
from hmmcos.model.hmm import HMM
from hmmcos.model.sequences import LogLikelihoods, Sequences, join, offsets_of

_NO_VALUE = dict.fromkeys(("None", "nan", "<NA>"), "")


def _joined(sequences: Iterable[ArrayLike]) -> tuple[Sequences, Flags | None]:
    """The sequences end to end, a column a channel, and which entries were masked."""
    if getattr(sequences, "shape", ())[1:] == (1,) and len(np.asarray(sequences)) > 1:
        raise InputError("a column could be one sequence or many of one step; write [x] or list(x) to say which")
    try:
        parts = [np.asanyarray(sequence) for sequence in sequences]
        masked = any(type(part) is not np.ndarray for part in parts)
        joined = join([np.ma.filled(part, 0) for part in parts] if masked else parts)
    except (TypeError, ValueError):
        raise InputError("give a list of sequences, each an array with one row of observations a step") from None
    if not all(map(len, parts)):
        raise InputError("a sequence must have at least one step")
    table = joined.observations[:, None] if joined.observations.ndim == 1 else joined.observations
    mask = np.concatenate([np.ma.getmaskarray(part) for part in parts]).reshape(table.shape) if masked else None
    return Sequences(table, joined.offsets), mask


def _require_columns(data: Sequences, count: int, what: str) -> None:
    if data.observations.shape[1:] != (count,):
        raise InputError(f"a step must hold {count} {what}(s), but has the shape {data.observations.shape[1:]}")


def _refuse_first(data: Sequences, column: Observations, wrong: Flags, where: str, rule: str) -> None:
    if wrong.any():
        step = int(wrong.argmax())
        s = int(data.offsets.searchsorted(step, "right")) - 1
        place = f"position {step - data.offsets[s] + 1}" + (f" of sequence {s + 1}" if len(data) > 1 else "")
        raise InputError(f"{where} holds {column[step]:g} at {place}, but {rule}")


def checked(sequences: Iterable[ArrayLike], sizes: Sequence[int] | None, what: str = "symbol") -> Sequences:
    """A caller's index arrays, held to channels of these sizes if known. Masked entries are missing."""
    data, mask = _joined(sequences)
    symbols = data.observations
    if symbols.dtype.kind not in "iub":
        raise InputError(f"a sequence holds whole-number {what} indices; hmmcos.encode converts labels")
    sizes = sizes or [limits.SYMBOLS] * max(1, min(symbols.shape[1], limits.CHANNELS))
    _require_columns(data, len(sizes), what)
    for c, size in enumerate(sizes):
        column = symbols[:, c]
        for index in (column.item(column.argmin()), column.item(column.argmax())):
            if not 0 <= index < size:
                raise InputError(f"{what} index {index} is out of range: it must be from 0 to {size - 1}")
    return data if mask is None else Sequences(np.where(mask, MISSING, symbols.astype(np.int32)), data.offsets)


def _checked_numbers(sequences: Iterable[ArrayLike], hmm: HMM) -> Sequences:
    """For a model with numeric channels: floats, in which NaN is missing and a symbol is its index."""
    data, mask = _joined(sequences)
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


def for_model(hmm: HMM, sequences: Any, lengths: ArrayLike | None = None) -> Sequences:
    """A list of sequences, or one flat array and the lengths that cut it up."""
    parts = sequences if lengths is None else [sequences]
    data = checked(parts, [c.width for c in hmm.channels]) if hmm.is_categorical else _checked_numbers(parts, hmm)
    if lengths is None:
        return data
    lengths = np.asarray(lengths)
    whole = lengths.ndim == 1 and lengths.dtype.kind in "iu" and ((lengths > 0) & (lengths <= data.steps)).all()
    if not whole or lengths.sum() != data.steps:
        raise InputError(f"lengths must be positive whole numbers that add up to the {data.steps:,} steps")
    return Sequences(data.observations, offsets_of(lengths))


def one_sequence(hmm: HMM, sequence: ArrayLike | None, log_likelihoods: ArrayLike | None) -> Sequences:
    """Observations, or else each step's log-likelihood in each state."""
    if (sequence is None) == (log_likelihoods is None):
        raise InputError("give either a sequence or log_likelihoods=, and not both")
    if log_likelihoods is None:
        return for_model(hmm, [sequence])
    data, mask = _joined([log_likelihoods])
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


def checked_states(states: Iterable[ArrayLike], data: Sequences, count: int) -> Ints:
    """The true states of the sequences, end to end."""
    truth = checked(states, [count], "state")
    if not np.array_equal(truth.offsets, data.offsets):
        raise InputError("each sequence needs as many states as it has steps")
    return truth.observations[:, 0].astype(np.int32)


def encode(hmm: HMM, readings: Iterable[object]) -> Observations:
    """Labels as indices, and numbers as they are; with several channels, a step is a tuple.

    None, NaN, "" and "?" are missing: masked, or NaN if the model has a numeric channel.
    """
    first = hmm.channels[0]
    if isinstance(readings, str) and " " in readings and not (isinstance(first, Channel) and " " in first.symbols):
        readings = readings.split()
    steps = np.array(list(readings), dtype=object)
    if steps.shape[1:] != (() if len(hmm.channels) == 1 else (len(hmm.channels),)):
        raise InputError(f"each step must hold {len(hmm.channels)} label(s), one for each channel")
    columns: list[Observations] = []
    for channel, values in zip(hmm.channels, steps.reshape(-1, len(hmm.channels)).T, strict=True):
        texts = [value if isinstance(value, str) else _NO_VALUE.get(str(value), str(value)) for value in values]
        if isinstance(channel, Channel):
            indices = _indices(Alphabet(channel.symbols, channel.unknown), texts)
            columns.append(np.where(indices == MISSING, np.nan, indices))
        else:
            columns.append(np.array([np.nan if text in ("", "?") else text for text in texts], float))
    table = np.stack(columns, axis=1).reshape(steps.shape)
    if not hmm.is_categorical:
        return table
    indices = np.nan_to_num(table, nan=MISSING).astype(np.int64)
    return np.ma.masked_equal(indices, MISSING) if (indices == MISSING).any() else indices


def _indices(alphabet: Alphabet, texts: list[str]) -> Ints:
    try:
        return alphabet.read(Cells.of(texts))
    except BadStep as bad:
        raise InputError(bad.at(f"position {bad.step + 1}")) from None
