"""Python values as observations, by the rules of files. Frames are told by their attributes: pandas is not imported."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from hmmcos.arrays import Ints, Observations
from hmmcos.data.alphabet import Alphabet, BadStep, Cells, Coder, Numbers, coder_for, side_by_side
from hmmcos.errors import InputError, choices_hint, quote
from hmmcos.model.emissions.categorical import MISSING, Channel
from hmmcos.model.hmm import HMM, PLAIN_CHANNEL

_NO_VALUE = ("None", "nan", "<NA>", "NaT", "--")


def is_frame(value: Any) -> bool:
    return hasattr(value, "columns") and hasattr(value, "to_numpy")


def is_labelled(value: Any) -> bool:
    """A DataFrame or a Series."""
    return hasattr(value, "to_numpy")


def frame_column(frame: Any, *names: str) -> Observations | None:
    """The column with the first of these names that the frame has, in any case."""
    for name in names:
        found = [column for column in frame.columns if str(column).casefold() == name.casefold()]
        if len(found) > 1:
            raise InputError(f"there are two columns named {quote(name)}; rename one")
        if found:
            return frame[found[0]].to_numpy()
    return None


def required_column(frame: Any, *names: str) -> Observations:
    if (column := frame_column(frame, *names)) is None:
        hint = choices_hint(names[0], map(str, frame.columns))
        raise InputError(f"the frame has no column {quote(names[0])}; {hint}")
    return column


def frame_offsets(frame: Any) -> Ints:
    """A frame is one sequence, unless it has a column `sequence`."""
    if (column := frame_column(frame, "sequence")) is None:
        return np.array([0, len(frame)])
    names, which = cells_of(column)
    firsts = np.flatnonzero(np.diff(which, prepend=-1))
    if len(firsts) > len(names) or "" in names:
        raise InputError("every row must name its sequence, and a sequence's rows stay together; sort the frame")
    return np.append(firsts, len(which))


def cells_of(column: Observations) -> Cells:
    """As a file would have them: 6.0 is 6, and None and NaN are empty."""
    values: Sequence[Any]
    which: Ints
    if column.dtype.kind in "iufb":
        distinct, which = np.unique(column, return_inverse=True)
        values = list(distinct)
    else:
        try:
            values, which = Cells.of(column.tolist())
        except TypeError:
            raise InputError("a step must hold one label or number for each channel") from None
    texts, codes = Cells.of([*map(_text, values)])
    return Cells(texts, codes[which])


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return "" if str(value) in _NO_VALUE else str(value).removesuffix(".0")


def coded(coder: Coder, column: Observations, offsets: Ints | None = None) -> Observations:
    try:
        if isinstance(coder, Numbers) and column.dtype.kind in "iufb":
            return coder.read(column.astype(float, copy=False))
        return coder.read(cells_of(column))
    except BadStep as bad:
        raise InputError(bad.at(place_of(bad.step, offsets))) from None


def place_of(step: int, offsets: Ints | None) -> str:
    if offsets is None or len(offsets) == 2:
        return f"position {step + 1}"
    s = int(offsets.searchsorted(step, "right")) - 1
    return f"position {step - offsets[s] + 1} of sequence {s + 1}"


def encode(hmm: HMM, labels: Iterable[object]) -> Observations:
    """Labels as indices, and numbers as they are. With several channels, a step is a tuple or a row of a frame.

    None, NaN, "" and "?" are missing: masked, or NaN if the model has a numeric channel.
    """
    coders, columns = [*map(coder_for, hmm.channels)], _columns(hmm, labels)
    found = []
    for coder, column in zip(coders, columns, strict=True):
        if is_labelled(labels) and isinstance(coder, Alphabet) and holds_indices(column, coder):
            column = np.array(coder.labels, object)[column]
        indices = coded(coder, column)
        is_mixed = isinstance(coder, Alphabet) and not hmm.is_categorical
        found.append(np.where(indices == MISSING, np.nan, indices) if is_mixed else indices)
    table = side_by_side(coders, found, len(columns[0]))
    table = table[:, 0] if len(coders) == 1 else table
    if not hmm.is_categorical:
        return table
    return np.ma.masked_equal(table.astype(np.int64), MISSING) if (table == MISSING).any() else table.astype(np.int64)


def holds_indices(column: Observations, alphabet: Alphabet) -> bool:
    """Whole numbers can only be indices where no symbol is a number."""
    if column.dtype.kind not in "iu" or not len(column) or column.min() < 0 or column.max() >= len(alphabet.labels):
        return False
    return not any(label.lstrip("-").removesuffix(".0").isdigit() for label in alphabet.labels)


def _columns(hmm: HMM, values: Any) -> list[Observations]:
    first, count = hmm.channels[0], len(hmm.channels)
    if is_frame(values):
        names = list(values.columns)
        if len(names) == count == 1 or names == list(range(count)):
            return [values[name].to_numpy() for name in names]
        return [required_column(values, c.name, *[PLAIN_CHANNEL] * (count == 1)) for c in hmm.channels]
    if isinstance(values, str) and " " in values and not (isinstance(first, Channel) and " " in first.symbols):
        values = values.split()
    values = values.to_numpy() if is_labelled(values) else values
    is_plain = type(values) is np.ndarray and (values.dtype != object or count == 1)
    steps = values if is_plain else np.array(list(values), dtype=object)
    if steps.shape[1:] != (count,) and (count > 1 or steps.ndim != 1):
        raise InputError(f"each step must hold {count} label(s), one for each channel")
    return list(steps.reshape(len(steps), count).T)
