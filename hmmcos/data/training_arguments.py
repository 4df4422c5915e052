"""What Python callers pass to `fit`, which has no model to say what it is."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hmmcos import limits
from hmmcos.arrays import Ints, Observations
from hmmcos.data.alphabet import Alphabet, Coder, Numbers, side_by_side
from hmmcos.data.arguments import GIVE_A_LIST, cut, is_one_table, joined, refuse_tall_array
from hmmcos.data.column_names import WHO, observed_columns
from hmmcos.data.encoding import (
    cells_of,
    coded,
    frame_column,
    frame_offsets,
    is_frame,
    is_labelled,
    place_of,
    required_column,
)
from hmmcos.data.sequences import Sequences, offsets_of
from hmmcos.data.training import Training, measured, training_from
from hmmcos.errors import InputError, choices_hint, quote
from hmmcos.model.emissions import NUMERIC_FAMILIES
from hmmcos.model.emissions.categorical import MISSING
from hmmcos.model.hmm import PLAIN_CHANNEL
from hmmcos.model.validation import default_labels, require_distinct

_GIVE_KIND = "give the kind of each column with gaussian=, poisson= or categorical="


def training_data(
    sequences: Any,
    states: Any = None,
    *,
    lengths: ArrayLike | None = None,
    symbols: Sequence[object] | Mapping[str, Sequence[object]] | None = None,
    state_labels: Sequence[object] | None = None,
    kinds: Mapping[str, Any] | None = None,
) -> Training:
    """A caller's sequences for a new model. Integer arrays hold indices; text and pandas objects hold labels.

    `states` has each sequence's true states (flat, with `lengths`), or names a column of the frames. `symbols`
    declares one channel's labels, or several channels' by name. `kinds` has, for an emission family, the names or
    numbers of its columns, or True for all. In a frame, the columns that are named there are the channels.
    """
    for key in (kinds or {}).keys() - (known := ["categorical", *NUMERIC_FAMILIES]):
        raise InputError(f"fit takes no argument {key!r}; {choices_hint(key, known)}")
    named = {family: given for family, given in (kinds or {}).items() if given is not None}
    is_flat = lengths is not None or is_one_table(sequences)
    if not is_flat and not (isinstance(states, np.ndarray) and states.shape == getattr(sequences, "shape", None)):
        refuse_tall_array(sequences)
    parts = [sequences] if is_flat else _listed(sequences)
    columns, offsets, is_labels = _columns(parts, named, states, symbols)
    offsets = offsets if lengths is None else cut(int(offsets[-1]), lengths)
    families = _families(list(columns), named)
    declared = _declared(symbols, [name for name in columns if families.get(name) not in NUMERIC_FAMILIES])
    coders, found = {}, []
    for name, column in columns.items():
        if column.dtype.kind == "f" and not (is_labels or families or declared):
            raise InputError(f"a sequence holds whole-number symbol indices or labels; {_GIVE_KIND}")
        coders[name], values = _channel(name, column, offsets, families.get(name), declared.get(name), is_labels)
        found.append(values)
    data = Sequences(side_by_side(list(coders.values()), found, int(offsets[-1])), offsets)
    if states is None:
        return training_from(data, coders, None, None)
    truth, is_labels = true_states(states, parts, offsets, is_flat)
    alphabet, indices = learnt_labels(truth, offsets, state_labels, "S", is_labels)
    return training_from(data, coders, indices, alphabet)


def _columns(
    parts: list[Any], kinds: Mapping[str, Any], states: Any, symbols: Any
) -> tuple[dict[str, Observations], Ints, bool]:
    """Each channel's values by its name, the offsets, and whether whole numbers are labels."""
    if parts and all(map(is_frame, parts)):
        if not all(map(len, parts)):
            raise InputError("a sequence must have at least one step")
        offsets = offsets_of(np.concatenate([np.diff(frame_offsets(part)) for part in parts]))
        return _frame_columns(parts, kinds, states if isinstance(states, str) else None), offsets, True
    table, offsets, is_labels = _values(parts)
    limits.require_between("the number of channels", table.shape[1], 1, limits.CHANNELS)
    names = [PLAIN_CHANNEL] if table.shape[1] == 1 else default_labels("C", table.shape[1])
    names = list(symbols) if isinstance(symbols, Mapping) and len(symbols) == len(names) else names
    return dict(zip(names, table.T, strict=True)), offsets, is_labels


def _declared(symbols: Any, names: list[str]) -> Mapping[str, Sequence[object]]:
    if not isinstance(symbols, Mapping):
        return {} if symbols is None else dict.fromkeys(names, tuple(symbols))
    if stray := [str(name) for name in symbols if name not in names]:
        raise InputError(f"symbols names no categorical channel {quote(stray[0])}; {choices_hint(stray[0], names)}")
    return symbols


def _channel(
    name: str,
    column: Observations,
    offsets: Ints,
    family: str | None,
    symbols: Sequence[object] | None,
    is_labels: bool,
) -> tuple[Coder, Observations]:
    if kind := NUMERIC_FAMILIES.get(family or ""):
        numbers = Numbers(name, kind)
        column = np.ma.filled(column.astype(float), np.nan) if _is_masked(column) else column
        return numbers, coded(numbers, column, offsets)
    is_sure = family is not None or symbols is not None
    alphabet, indices = learnt_labels(column, offsets, symbols, "E", is_labels or _has_decimals(column))
    if not is_sure and (sign := measured(alphabet.labels, are_symbols=name == PLAIN_CHANNEL)):
        raise InputError(f"the column {quote(name)} {sign}; {_GIVE_KIND}")
    return alphabet, indices


def true_states(states: Any, parts: list[Any], offsets: Ints, is_flat: bool) -> tuple[Observations, bool]:
    """End to end, and whether whole numbers are labels."""
    if isinstance(states, str):
        if not all(map(is_frame, parts)):
            raise InputError("states can name a column only where the sequences are frames")
        return np.concatenate([required_column(part, states) for part in parts]), True
    is_one_path = is_flat or is_one_table(states)
    paths = [states] if is_one_path else _listed(states)
    if not is_one_path and len(paths) != len(parts):
        raise InputError("each sequence needs an array of its own, with as many states as it has steps")
    truth, bounds, is_labels = _values(paths)
    if truth.shape != (offsets[-1], 1) or (len(bounds) > 2 and not np.array_equal(bounds, offsets)):
        raise InputError("each sequence needs as many states as it has steps")
    return truth[:, 0], is_labels


def _listed(sequences: Any) -> list[Any]:
    if isinstance(sequences, str) or not isinstance(sequences, Iterable):
        raise InputError(GIVE_A_LIST)
    return list(sequences)


def _values(parts: list[Any]) -> tuple[Observations, Ints, bool]:
    """The steps end to end, the offsets, and whether they are labels even where they are whole numbers."""
    is_labels = any(map(is_labelled, parts))
    parts = [(part.split() if " " in part else list(part)) if isinstance(part, str) else part for part in parts]
    # Among strings, NumPy would make the label "nan" of a missing value.
    parts = [np.array(p, object) if isinstance(p, list) and _has_text(p) else p for p in parts]
    data, mask = joined(parts)
    if data.observations.ndim != 2:
        raise InputError(GIVE_A_LIST)
    return data.observations if mask is None else np.ma.array(data.observations, mask=mask), data.offsets, is_labels


def _has_text(values: list[Any]) -> bool:
    return any(isinstance(value, str) for value in np.array(values, object).flat)


def _is_masked(column: Observations) -> bool:
    return isinstance(column, np.ma.MaskedArray) and column.dtype.kind in "iufb"


def _has_decimals(column: Observations) -> bool:
    return column.dtype.kind == "f" and bool((np.floor(column) < column).any())


def _frame_columns(frames: list[Any], kinds: Mapping[str, Any], state_column: str | None) -> dict[str, Observations]:
    header = [str(name) for name in frames[0].columns]
    names = [str(name) for given in kinds.values() if given is not True for name in _each(given)]
    if not names or any(given is True for given in kinds.values()):
        names = list(dict.fromkeys([*(header[c] for c in observed_columns(header, [state_column])), *names]))
    if not names:
        raise InputError(f"no column of the frame seems to hold observations; {_GIVE_KIND}")
    for frame in frames:
        for name in filter(WHO.fullmatch, header) if frame_column(frame, "sequence") is None else ():
            if name not in names and 1 < len(cells_of(required_column(frame, name)).texts) < len(frame):
                fix = "rename it to `sequence`, or drop it if the rows do follow one another"
                raise InputError(f"the column {quote(name)} seems to tell sequences apart; {fix}")
    columns = {name: np.concatenate([required_column(frame, name) for frame in frames]) for name in names}
    if dates := [name for name, column in columns.items() if column.dtype.kind in "mM"]:
        raise InputError(f"the column {quote(dates[0])} holds dates or times; drop it, or name the channels")
    return columns


def _each(given: Any) -> list[Any]:
    return [] if given is False else [given] if isinstance(given, str | int | np.integer) else list(given)


def _families(names: list[str], kinds: Mapping[str, Any]) -> dict[str, str]:
    families = {name: family for family, given in kinds.items() if given is True for name in names}
    for family, given in kinds.items():
        for column in () if given is True else _each(given):
            if str(column) not in names and column not in range(len(names)):
                raise InputError(f"{family} names no column {quote(str(column))}; {choices_hint(str(column), names)}")
            families[str(column) if str(column) in names else names[column]] = family
    return families


def learnt_labels(
    column: Observations, offsets: Ints, declared: Sequence[object] | None, prefix: str, is_labels: bool
) -> tuple[Alphabet, Ints]:
    """Without declared labels, indices get the default ones: S1, S2 and so on for states."""
    labels = None if declared is None else [*map(str, declared)]
    require_distinct(labels or (), "the labels")
    if is_labels or column.dtype.kind not in "iubf":
        alphabet = Alphabet(labels or (), is_open=labels is None)
        return alphabet, coded(alphabet, column.astype(object) if _is_masked(column) else column, offsets)
    is_missing = np.ma.getmaskarray(column) | np.isnan(np.ma.getdata(column))
    values, size = np.where(is_missing, 0, np.ma.getdata(column)), len(labels) if labels else limits.SYMBOLS
    if (wrong := (values < 0) | (values >= size) | (np.floor(values) < values)).any():
        step, what = int(wrong.argmax()), "state" if prefix == "S" else "symbol"
        problem = f"{what} index {values[step]:g} at {place_of(step, offsets)} is out of range"
        raise InputError(f"{problem}: it must be a whole number from 0 to {size - 1}")
    alphabet = Alphabet(labels or default_labels(prefix, int(values.max()) + 1))
    return alphabet, np.where(is_missing, MISSING, values.astype(np.int32))
