"""What Python callers pass: frames, which are tables as files are, and arrays and lists, which have no names.

Frames are told by their attributes, so that pandas is never imported.
"""

import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hmmcos import limits
from hmmcos.arrays import Flags, Ints, Observations
from hmmcos.data.alphabet import CODES_OF_NINES, BadStep, Cells, numeric_codes, text_of
from hmmcos.data.delimited import TELLING_ROWS, begins_with_names
from hmmcos.data.encoder import Encoder, Options
from hmmcos.data.roles import Names, Roles, could_have_a_role, named_channels, roles_of
from hmmcos.data.sequences import LogLikelihoods, Sequences, join, offsets_of
from hmmcos.data.tables import Block, Request
from hmmcos.data.times import GAP
from hmmcos.errors import InputError, quote
from hmmcos.model.emissions.categorical import MISSING, Channel
from hmmcos.model.emissions.numeric import Numeric
from hmmcos.model.hmm import HMM, PLAIN_CHANNEL
from hmmcos.model.validation import default_labels

GIVE_A_LIST = "give a list of sequences, each an array with one row of observations per step"
# A tall array with fewer columns than the paper's sequences have steps is more likely a table of sensors.
FEWEST_STEPS_A_ROW = 15
LONGEST_SHORT_FRAME = 500

# By a column's number: the level of the index that it is; and for a categorical channel, each label's index.
Levels = dict[int, int]
Indices = dict[int, dict[Any, int]]


def is_frame(value: Any) -> bool:
    return hasattr(value, "columns") and hasattr(value, "to_numpy")


def is_labelled(value: Any) -> bool:
    """A DataFrame or a Series."""
    return hasattr(value, "to_numpy")


def is_one_table(value: Any) -> bool:
    """A frame, or a Series of observations rather than of sequences."""
    return is_frame(value) or (is_labelled(value) and not any(map(np.ndim, islice(value, 1))))


class FrameRows:
    """A frame as a table, of which the named levels of its index are columns too. So is an array with `columns=`."""

    line, usual_decimal_mark = 0, "."

    def __init__(self, frame: Any, encoder: Encoder) -> None:
        self.frame = frame if is_labelled(frame) else np.asanyarray(frame).reshape(len(frame), -1)
        if not len(frame):
            raise InputError("a sequence must have at least one step")
        keys = list(frame.columns) if is_frame(frame) else [*range((*self.frame.shape, 1)[1])]
        levels = _level_names(frame.index) if hasattr(getattr(frame, "index", None), "names") else ()
        self.names, self.levels = _names_and_levels(keys, levels, encoder, is_frame(frame))
        self.taken: dict[int, Observations] = {}

    def blocks(self, request: Request) -> Iterator[Block]:
        """One block, which takes a column from the frame only when it is looked at."""
        # pandas reads a header's second line as a row. A word in a used column is refused where it is read.
        if is_frame(self.frame) and not any(text_of(self[c][0]) for c in (*request.numbers, *request.labels)):
            head = self.frame.head(TELLING_ROWS).to_numpy()
            if begins_with_names([list(map(text_of, row)) for row in head]):
                raise InputError("the first row seems to give units or names, and is no step; drop it")
        yield Block(np.arange(1, len(self.frame) + 1), self)

    def __getitem__(self, c: int) -> Observations:
        if c in self.levels or is_frame(self.frame):
            if c not in self.taken:
                self.taken[c] = _column(self.frame, c, self.levels)
            return self.taken[c]
        return _array_of(self.frame) if is_labelled(self.frame) else self.frame[:, c]


def _level_names(index: Any) -> tuple[Any, ...]:
    """Without a name, a level of dates is the time, and an outer one, as `concat(keys=...)` makes, is an id."""
    names = list(index.names)
    if len(names) > 1 and names[0] is None:
        names[0] = "index_id"
    if names[-1] is None and (index.levels[-1] if len(names) > 1 else index).dtype.kind == "M":
        names[-1] = "time"
    return tuple(names)


def _names_and_levels(
    keys: Sequence[Any], levels: Iterable[Any], encoder: Encoder, has_header: bool = True
) -> tuple[Sequence[str], Levels]:
    """The names of a table's columns, of which the last may be levels of the index."""
    names = [str(key) for key in keys]
    # A lone column, and columns that nobody named, go to the channels in order.
    is_unnamed = list(keys) == list(range(len(names))) or (len(names) == 1 and encoder.hmm is not None)
    if is_unnamed and not encoder.options.wide and not encoder.options.channels:
        if len(names) == len(encoder.coders) and not could_have_a_role(names[0], encoder):
            names = list(encoder.coders)
        elif not encoder.coders and len(names) == 1 and not has_header:
            names = [PLAIN_CHANNEL]
    named = {k: str(level) for k, level in enumerate(levels) if level is not None}
    kept = [k for k, name in named.items() if could_have_a_role(name, encoder) and name not in Names(names)]
    return [*encoder.renamed(names), *(named[k] for k in kept)], dict(enumerate(kept, len(names)))


def _column(frame: Any, c: int, levels: Levels) -> Observations:
    if c in levels:
        return _array_of(frame.index.get_level_values(levels[c]))
    try:
        # pandas' public ways wrap each column in a Series, which takes half as long as decoding 100 steps.
        values = frame._get_column_array(c)
    except AttributeError:
        values = frame[frame.columns[c]]
    return values if type(values) is np.ndarray else _array_of(values)


def _array_of(series: Any) -> Observations:
    """Times with a zone come as UTC, and not as an object each."""
    is_zoned = getattr(series.dtype, "tz", None) is not None
    return np.asarray(series.to_numpy(f"M8[{series.dtype.unit}]") if is_zoned else series.to_numpy())


def listed(sequences: Any) -> list[Any]:
    if isinstance(sequences, str) or not isinstance(sequences, Iterable):
        raise InputError(GIVE_A_LIST)
    return list(sequences)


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


def cut(steps: int, lengths: ArrayLike) -> Ints:
    """The offsets of a flat array's sequences."""
    lengths = np.asarray(lengths)
    if lengths.ndim == 1 and lengths.dtype.kind in "iu":
        offsets = offsets_of(lengths)
        if offsets[-1] == steps and not np.count_nonzero(offsets[1:] <= offsets[:-1]):
            return offsets
    raise InputError(f"lengths must be positive whole numbers that add up to the {steps:,} steps")


def place_of(step: int, offsets: Ints) -> str:
    if len(offsets) == 2:
        return f"position {step + 1}"
    s = int(offsets.searchsorted(step, "right")) - 1
    return f"position {step - offsets[s] + 1} of sequence {s + 1}"


def refuse_tall_array(sequences: Any) -> None:
    """Or its `tolist()`, if that holds measurements. A few short lists of symbols are a textbook's example."""
    by_row = "list(X)"
    if isinstance(sequences, list) and len(sequences) > FEWEST_STEPS_A_ROW and _are_rows_of_floats(sequences):
        sequences, by_row = np.array(sequences, object), "list(np.array(X))"
    if isinstance(sequences, np.ndarray) and sequences.ndim == 2 and len(sequences) > sequences.shape[1]:
        rows, columns = sequences.shape
        if columns < FEWEST_STEPS_A_ROW:
            problem = f"could be one sequence of {columns} channel(s), or one sequence per row"
            raise InputError(f"a {rows:,} x {columns} array {problem}; write [X] or {by_row} to say which")


def _are_rows_of_floats(rows: list[Any]) -> bool:
    are_short = all(isinstance(row, list | tuple) and len(row) < FEWEST_STEPS_A_ROW for row in rows)
    return are_short and any(isinstance(value, float) for value in rows[0])


def refuse_one_hot(hmm: HMM, sequences: Any) -> None:
    channel = hmm.channels[0]
    if isinstance(sequences, np.ndarray) and sequences.ndim == 2 and isinstance(channel, Channel):
        is_as_wide = sequences.shape[1] in (channel.width, channel.width - bool(channel.unknown)) and sequences.size > 4
        if is_as_wide and np.count_nonzero(sequences) == len(sequences) > 1 and (sequences == 1).any(axis=1).all():
            raise InputError("this array looks one-hot; give [X.argmax(axis=1)], or list(X) if a row is a sequence")


def checked_arrays(hmm: HMM, sequences: Iterable[ArrayLike], missing_marks: Collection[str] = ()) -> Sequences:
    """The direct route, for arrays that are in a model's terms already: symbols as indices, and numbers."""
    data, mask = joined(sequences)
    _require_columns(data, len(hmm.column_names), "symbol" if hmm.is_categorical else "observation")
    if hmm.is_categorical:
        return Sequences(_checked_indices(hmm, data.observations, mask), data.offsets)
    try:
        values = np.ascontiguousarray(data.observations, float)
    except (TypeError, ValueError):
        raise InputError("this model has numeric channels, so a step holds numbers; hmmcos.encode converts") from None
    if missing_marks:
        values = np.where(np.isin(values, numeric_codes(missing_marks)), np.nan, values)
    kinds = _columns_by_kind(hmm)
    if mask is not None or Channel in kinds:
        values = np.where(False if mask is None else mask, np.nan, values)
    for kind, columns in kinds.items():
        cells = values if len(kinds) == 1 else values[:, columns]
        if issubclass(kind, Numeric):
            wrong, rule = kind.invalid(cells)
        else:
            wrong = (cells < 0) | (cells >= [hmm.owners[c].width for c in columns]) | (np.floor(cells) < cells)
            rule = "a symbol's index is from 0 to {last}"
            values[:, columns] = np.where(np.isnan(cells), MISSING, cells)
        if np.count_nonzero(wrong):
            k = int(wrong.any(axis=0).argmax())
            where, last = f"channel {quote(hmm.column_names[columns[k]])}", hmm.owners[columns[k]].width - 1
            raise _wrong_value(data, cells[:, k], wrong[:, k], where, rule.format(last=last))
    return Sequences(values, data.offsets)


@lru_cache(maxsize=8)
def _columns_by_kind(hmm: HMM) -> dict[type, list[int]]:
    """All the columns of one family are checked at once."""
    kinds: dict[type, list[int]] = {}
    for c, channel in enumerate(hmm.owners):
        kinds.setdefault(type(channel), []).append(c)
    return kinds


def plain_frame(hmm: HMM, frame: Any) -> Sequences | None:
    """A shortcut for loops of short calls. None unless the frame is one sequence in which there is nothing to note."""
    if not (0 < len(frame) <= LONGEST_SHORT_FRAME and hasattr(frame, "index")):
        return None
    plan = _plan_for(hmm, tuple(frame.columns.tolist()), _level_names(frame.index))
    if plan is None:
        return None
    roles, levels, indices = plan
    channels = [c for c in roles.channels if c is not None]
    try:
        if any(len(set(_column(frame, c, levels).tolist())) > 1 for c in roles.keys + roles.identifiers):
            return None
        if roles.times and not _rises_steadily(_column(frame, roles.times[0], levels)):
            return None
        if len(channels) == len(roles.names.typed) and not (indices or levels):
            table = frame.to_numpy().take(channels, axis=1)
        else:
            columns = [_column(frame, c, levels) for c in channels]
            for c, index in indices.items():
                columns[c] = np.array([index[label] for label in columns[c].tolist()], np.int32)
            table = np.array(columns).T
        if table.dtype.kind not in "iufb" or math.isnan(table.item(0)):
            return None
        data = checked_arrays(hmm, [table])
    except (KeyError, TypeError, ValueError):
        return None
    large = data.observations[np.abs(data.observations) >= 99]
    return data if CODES_OF_NINES.keys().isdisjoint(large.tolist()) else None


def _rises_steadily(times: Observations) -> bool:
    """With nothing near a gap."""
    if times.dtype.kind not in "iufMm":
        return False
    moments = times.astype(float)
    rises = np.sort(moments[1:] - moments[:-1])
    return len(rises) > 0 and 0 < rises[-1] < GAP / 10 * rises[0]


@lru_cache(maxsize=32)
def _plan_for(hmm: HMM, keys: tuple[Any, ...], index_names: tuple[Any, ...]) -> tuple[Roles, Levels, Indices] | None:
    """What a frame's header settles."""
    encoder = Encoder(Options(), hmm)
    names, levels = _names_and_levels(keys, index_names, encoder)
    if hmm.columns.missing or not all(map(Names(names).__contains__, hmm.column_names)):
        return None
    try:
        roles = roles_of(names, encoder)
    except InputError:
        return None
    if roles.coordinates or len(roles.times) > 1:
        return None
    indices: Indices = {}
    for c, channel in enumerate(hmm.owners):
        if isinstance(channel, Channel):
            indices[c] = {label: k for k, label in enumerate(channel.symbols)}
            indices[c] |= {int(label): k for label, k in indices[c].items() if re.fullmatch("0|[1-9][0-9]{0,8}", label)}
    return roles, levels, indices


def _checked_indices(hmm: HMM, symbols: Observations, mask: Flags | None) -> Ints:
    if symbols.dtype.kind not in "iub":
        raise InputError("a sequence holds whole-number symbol indices; hmmcos.encode converts labels")
    if not symbols.dtype.isnative or symbols.dtype.kind == "b":
        symbols = symbols.astype(np.int64)
    unsigned = symbols.view(f"u{symbols.itemsize}")  # in which a negative index is the largest
    for c, channel in enumerate(hmm.channels):
        if not 0 <= (index := symbols.item(unsigned[:, c].argmax(), c)) < channel.width:
            raise InputError(f"symbol index {index} is out of range: it must be from 0 to {channel.width - 1}")
    return symbols if mask is None else np.where(mask, MISSING, symbols.astype(np.int32))


def checked_log_likelihoods(hmm: HMM, log_likelihoods: ArrayLike) -> LogLikelihoods:
    data, mask = joined([log_likelihoods])
    _require_columns(data, len(hmm.states), "log-likelihood")
    if data.observations.dtype.kind not in "fiu" or (mask is not None and mask.any()):
        raise InputError("log_likelihoods must all be numbers; a step with no observation is a row of zeros")
    logs = np.ascontiguousarray(data.observations, float)
    if not logs.max() < np.inf:
        wrong = ~(logs < np.inf)
        state = int(wrong.argmax()) % len(hmm.states)
        where = f"the column of state {quote(hmm.states[state])}"
        raise _wrong_value(data, logs[:, state], wrong[:, state], where, "a log-likelihood is finite or -inf")
    return LogLikelihoods(logs, data.offsets)


def _require_columns(data: Sequences, count: int, what: str) -> None:
    if data.observations.shape[1:] != (count,):
        raise InputError(f"a step must hold {count} {what}(s), but has the shape {data.observations.shape[1:]}")


def _wrong_value(data: Sequences, column: Observations, wrong: Flags, where: str, rule: str) -> InputError:
    step = int(wrong.argmax())
    return InputError(f"{where} holds {column[step]:g} at {place_of(step, data.offsets)}, but {rule}")


def as_values(sequences: Sequence[Any]) -> Sequences:
    """Lists, strings and arrays end to end, with their values as they are. Masked entries stay masked."""
    parts = []
    for part in sequences:
        if isinstance(part, str):
            part = part.split() if " " in part else list(part)
        # Among strings, NumPy would make the label "nan" of a missing value.
        if isinstance(part, list | tuple) and any(isinstance(value, str) for value in np.array(part, object).flat):
            part = np.array(part, object)
        parts.append(part)
    data, mask = joined(parts)
    if data.observations.ndim != 2:
        raise InputError(GIVE_A_LIST)
    return data if mask is None else Sequences(np.ma.array(data.observations, mask=mask), data.offsets)


def encoded_for_new_model(values: Sequences, encoder: Encoder) -> Sequences:
    """Columns are named `symbol`, or C1, C2 and so on. Whole numbers are indices, unless they are given a family."""
    options, count = encoder.options, values.observations.shape[1]
    limits.require_between("the number of channels", count, 1, limits.CHANNELS)
    names = Names([PLAIN_CHANNEL] if count == 1 else default_labels("C", count))
    if isinstance(encoder.symbols, Mapping) and len(encoder.symbols) == count:
        names = Names(encoder.symbols)
    channels: dict[tuple[int, ...], str | None] = {**named_channels(names, options, ())}
    named = {c for channel in channels for c in channel}
    channels |= {(c,): None for c in range(count) if c not in named}
    if [c for channel in sorted(channels) for c in channel] != list(range(count)):
        raise InputError("in an array, the columns of one channel must be neighbours")
    columns = list(values.observations.T)
    for channel, family in sorted(channels.items()):
        c = channel[0]
        symbols: Sequence[str] | None = encoder.declared_symbols(names.typed[c])
        if columns[c].dtype.kind == "f" and not (named or encoder.symbols):
            fix = "give the kind of each column with gaussian=, poisson= or categorical="
            raise InputError(f"a sequence holds whole-number symbol indices or labels; {fix}")
        if family in (None, Channel.family) and are_indices(columns[c]):
            columns[c] = as_labels(columns[c], symbols, "E", values.offsets)
            symbols = columns[c].texts[:-1]
        encoder.add_channel([names.typed[c] for c in channel], family, symbols)
    return Sequences(encoded(encoder, columns, values.offsets), values.offsets)


def encoded(encoder: Encoder, columns: Sequence[Any], offsets: Ints) -> Observations:
    try:
        observations = encoder.encode(columns, int(offsets[-1]), as_typed=True)
    except BadStep as bad:
        raise InputError(bad.at(place_of(bad.step, offsets))) from None
    encoder.end_of_source()
    return observations


def are_indices(column: Observations) -> bool:
    return column.dtype.kind in "iub" or (column.dtype.kind == "f" and not (np.floor(column) < column).any())


def as_labels(indices: Observations, labels: Sequence[str] | None, prefix: str, offsets: Ints) -> Cells:
    """Where no labels are declared, indices get the default ones: S1, S2 and so on for states."""
    is_missing = np.ma.getmaskarray(indices) | np.isnan(np.ma.getdata(indices))
    values, size = np.where(is_missing, 0, np.ma.getdata(indices)), len(labels) if labels else limits.SYMBOLS
    if (wrong := (values < 0) | (values >= size)).any():
        step, what = int(wrong.argmax()), "state" if prefix == "S" else "symbol"
        problem = f"{what} index {values[step]:g} at {place_of(step, offsets)} is out of range"
        raise InputError(f"{problem}: it must be a whole number from 0 to {size - 1}")
    labels = labels or default_labels(prefix, int(values.max()) + 1)
    return Cells([*labels, ""], np.where(is_missing, len(labels), values.astype(np.int32)))
