"""The checks that make a model's parts valid, and the matching of their labels."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from hmmcos.arrays import Flags, Floats
from hmmcos.errors import ModelError, choices_hint, quote

ROW_SUM_TOLERANCE, NOTEWORTHY_ROW_SUM = 0.01, 1e-6
IF_STOPPING = "If the rest is a chance of stopping, give it as `final`: rescaling gives another model"
IF_SILENT = (
    "Every state must emit: write a begin state as `initial` and an end as `final`, the chance of stopping. "
    "Silent states in mid-chain are not supported"
)
SHAPES = {1: "a list of numbers", 2: "a matrix: rows of numbers, all of one length", 3: "a matrix for each state"}


# Numbers in order, or by name.
Entries = ArrayLike | Mapping[Any, Any] | Sequence[Any]


class ReadOnly:
    """Pickling and deep copying make arrays writable again, and tables cached from them would go stale."""

    # The names of a dataclass's fields.
    __match_args__: ClassVar[tuple[str, ...]]

    def __setstate__(self, state: dict[str, Any]) -> None:
        for value in state.values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False
        vars(self).update(state)

    def _unchecked_copy(self) -> Self:
        """Of a dataclass's fields. Nothing that was cached is carried over."""
        copy = object.__new__(type(self))
        ours, its = self.__dict__, copy.__dict__
        for name in self.__match_args__:
            its[name] = ours[name]
        return copy


def read_only(array: Floats) -> Floats:
    """The array itself, which is given up by its maker; or a copy, if the kernels could not read it."""
    array = np.ascontiguousarray(array)
    array.setflags(write=False)
    return array


def _copy_of(values: Entries, field: str, dimensions: int) -> Floats:
    shape = SHAPES[dimensions]
    try:
        array = np.add(np.asarray(values, dtype=float), 0.0, order="C")  # -0.0 would change the digest
    except (TypeError, ValueError):
        raise ModelError(f"{field} must be {shape}", field) from None
    if array.ndim != dimensions or not array.size:
        raise ModelError(f"{field} must be {shape}", field)
    return array


def checked_numbers(
    values: Entries, field: str, low: float, high: float, rule: str, dimensions: int = 1, each: str = "state"
) -> Floats:
    """A read-only copy of the numbers for each state. `rule` says in words what `low` and `high` demand."""
    array = _copy_of(values, field, dimensions)
    valid = (low <= array) & (array <= high)
    if not valid.all():
        place = np.argwhere(~valid)[0].tolist()
        found = f"{'is' if dimensions == 1 else 'holds'} {array[tuple(place)]:g}"
        raise ModelError(f"{field} of {each} {place[0] + 1} {found}, but must be {rule}", field, *place)
    array.flags.writeable = False
    return array


def checked_covariances(values: ArrayLike, states: int, columns: int) -> Floats:
    """A read-only copy of a symmetric, positive definite matrix for each state."""
    array = checked_numbers(values, "covariance", -1e150, 1e150, "a number within +/-1e150", dimensions=3)
    if array.shape != (states, columns, columns):
        wanted = f"a {columns} x {columns} matrix for each of the {states} state(s) that have a mean"
        raise ModelError(f"covariance is {' x '.join(map(str, array.shape))}, but must be {wanted}", "covariance")

    def refuse(is_wrong: Flags, problem: str) -> None:
        if is_wrong.any():
            state, *cell = np.argwhere(is_wrong)[0].tolist()
            message = f"covariance of state {state + 1} {problem.format(*(k + 1 for k in cell))}"
            raise ModelError(message, "covariance", state, *cell[:1])

    variances, mirrored = array.diagonal(axis1=1, axis2=2), array.transpose(0, 2, 1)
    refuse(variances < 1e-150, "needs a variance above 0 (at least 1e-150) on the diagonal of row {0}")
    units = np.sqrt(variances[:, :, None] * variances[:, None, :])
    refuse(
        abs(array - mirrored) > 1e-6 * units, "is not symmetric: row {0}, column {1} differs from row {1}, column {0}"
    )
    array = (array + mirrored) / 2
    refuse(abs(array) > 1.000001 * units, "is not positive definite: columns {0} and {1} have a correlation beyond 1")
    # The margin keeps every marginal positive definite too, whatever the rounding.
    margins = array / units - 1e-13 * np.eye(columns)
    if not are_positive_definite(margins):
        is_wrong = np.array([not are_positive_definite(margin) for margin in margins])
        refuse(is_wrong, "is not positive definite: some combination of its columns has no variance above 0")
    array.flags.writeable = False
    return array


def are_positive_definite(matrices: Floats) -> bool:
    try:
        np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        return False
    return True


def checked_rows(values: Entries, field: str, dimensions: int) -> Floats:
    """A read-only copy in which every row is a distribution."""
    array = _copy_of(values, field, dimensions)
    rows = array.reshape(-1, array.shape[-1])
    with np.errstate(all="ignore"):
        sums = rows.sum(axis=1)
    off = np.abs(sums - 1)
    if not (rows.min() >= 0 and off.max() <= ROW_SUM_TOLERANCE + 1e-12):
        raise _explain_bad_row(rows, sums, field, dimensions)
    # Rows that are off by rounding alone are left, so that a saved model reads back bit for bit.
    if off.max() > 1e-13:
        rows /= np.where(off > 1e-13, sums, 1)[:, None]
    array.flags.writeable = False
    return array


def normalized(weights: Floats) -> Floats:
    """Each row over its sum. What cannot be rescaled is left for `checked_rows` to explain."""
    with np.errstate(all="ignore"):
        sums = weights.sum(axis=-1, keepdims=True)
        return np.where((sums > 0) & np.isfinite(sums) & (weights.min() >= 0), weights / sums, weights)


def _explain_bad_row(rows: Floats, sums: Floats, field: str, dimensions: int) -> ModelError:
    invalid = ~(np.isfinite(rows) & (rows >= 0))
    is_bad = invalid.any(axis=1) if invalid.any() else np.abs(sums - 1) > ROW_SUM_TOLERANCE + 1e-12
    row = int(is_bad.argmax())
    name = field if dimensions == 1 else f"{field} row {row + 1}"
    if invalid.any():
        problem = f"holds {rows[invalid][0]:g}, but a probability is a number from 0 to 1"
    elif not sums[row]:
        problem = "is all zeros; give at least one entry a weight"
        if field == "emission":
            problem += f". {IF_SILENT}"
        elif field == "transition":
            problem += ", or if sequences end there, give the state a `final` of 1"
    elif dimensions == 2 and np.allclose(rows.clip(max=2).sum(axis=0), 1, atol=ROW_SUM_TOLERANCE):
        problem = f"sums to {sums[row]:g}, but the columns sum to 1: transpose the matrix (a row is a state)"
    elif rows.shape[1] % 2 == 0 and not rows[row, ::2].any() and not (rows[row] % 1).any():
        problem = f"sums to {sums[row]:g}, not 1; if it has decimal commas, write 0.5 for 0,5"
    else:
        problem = f"sums to {sums[row]:g}, not 1; correct it, or set `normalize: true` if these are weights"
        if sums[row] < 1 and dimensions == 2:
            problem += f". {IF_STOPPING}"
    return ModelError(f"{name} {problem}", field, row)


@lru_cache(maxsize=64)
def default_labels(prefix: str, count: int) -> tuple[str, ...]:
    return tuple(f"{prefix}{i + 1}" for i in range(count))


def checked_labels(given: Iterable[object] | None, field: str, prefix: str, count: int, axis: str) -> tuple[str, ...]:
    """`count` distinct labels for the emission matrix's `axis`; by default `prefix` and a number."""
    if given is None:
        return default_labels(prefix, count)
    labels = tuple(map(str, given))
    if len(labels) != count:
        raise ModelError(f"{field} lists {len(labels)} labels, but emission has {count} {axis}", field)
    require_distinct(labels, field)
    return labels


def require_distinct(labels: Sequence[str], field: str) -> None:
    if "" in labels:
        raise ModelError(f"{field} has an empty label", field, labels.index(""))
    if len(set(labels)) < len(labels):
        label = Counter(labels).most_common(1)[0][0]
        second = labels.index(label, labels.index(label) + 1)
        raise ModelError(f"duplicate label {quote(label)} in {field}; each must differ", field, second)


def matching_order(ours: Sequence[str], theirs: Sequence[str], what: str, prefix: str) -> list[int]:
    """Where each of their labels is among ours. A side that was never labelled goes by position."""
    if set(ours) == set(theirs):
        place = {label: i for i, label in enumerate(ours)}
        return [place[label] for label in theirs]
    if len(ours) != len(theirs) or default_labels(prefix, len(ours)) not in (ours, theirs):
        raise ModelError(f"must have the same {what}")
    return list(range(len(ours)))


class Index(NamedTuple):
    """The labels along one axis of a pandas object, or the keys of a mapping. Nobody chose `is_default` ones."""

    labels: tuple[str, ...]
    is_default: bool
    is_keyed: bool = False


def are_counted(labels: Sequence[str]) -> bool:
    """Counted from 0 or 1 by the program that saved them: 0 1 2, V1 V2, A1 A2."""
    prefix = labels[0][:-1]
    return any(all(label == f"{prefix}{i}" for i, label in enumerate(labels, first)) for first in (0, 1))


def order_of(found: Sequence[str], wanted: Sequence[str]) -> list[int] | None:
    """Where each wanted label is among those found, if they are the same but for order and case."""
    for spell in (str, str.casefold):
        place = {spell(label): i for i, label in enumerate(found)}
        if len(place) == len(found) and sorted(place) == sorted(map(spell, wanted)):
            return [place[spell(label)] for label in wanted]
    return None


def mismatch(found: Sequence[str], wanted: Sequence[str]) -> str:
    return f"({quote(', '.join(found))}) are not the model's ({quote(', '.join(wanted))})"


def is_keyed(values: Any) -> bool:
    """Whether it is a mapping, or a list with one among its rows."""
    if isinstance(values, list | tuple):
        return any(isinstance(row, Mapping) for row in values)
    return isinstance(values, Mapping)


def in_order(entries: Mapping[Any, Any], labels: Sequence[str], field: str, absent: Any = None) -> list[Any]:
    """The entry for each label. `absent` stands for those left out; without it, none may be."""
    by_name = {str(key): entry for key, entry in entries.items()}
    require_distinct([*map(str, entries)], field)
    known = set(labels)
    for key in (key for key in by_name if key not in known):
        hint = choices_hint(key, labels)
        if key.casefold() in ("start", "begin", "end", "stop"):
            hint += f". {IF_SILENT}"
        raise ModelError(f"unknown name {quote(key)} in {field}; {hint}", field, key)
    if absent is None and len(by_name) < len(known):
        lacking = next(label for label in labels if label not in by_name)
        hint = f". {IF_SILENT}" if field == "emission" else ""
        raise ModelError(f"{field} has no entry for {quote(lacking)}{hint}", field)
    return [by_name.get(label, absent) for label in labels]


def symbols_named(rows: Sequence[Any]) -> list[str] | None:
    """The keys of these rows as they first occur. Rows that are lists need one order: that of the fullest mapping."""
    mappings = [row for row in rows if isinstance(row, Mapping)]
    if 0 < len(mappings) < len(rows):
        mappings = [max(mappings, key=len)]
    return list(dict.fromkeys(str(key) for row in mappings for key in row)) or None


def indexes_of(values: Any) -> list[Index]:
    """A mapping and a Series have one, and a DataFrame two. These are told by attributes, so as not to need pandas."""
    if is_keyed(values):
        keys = tuple(map(str, values)) if isinstance(values, Mapping) else ()
        return [Index(keys, is_default=not keys, is_keyed=bool(keys))]
    axes = values.axes if hasattr(values, "iloc") else []
    return [
        Index(tuple(map(str, axis)), (getattr(axis, "start", None), getattr(axis, "step", None)) == (0, 1))
        for axis in axes
    ]


def agreed_labels(given: Iterable[object] | None, indexes: Sequence[Index]) -> tuple[str, ...] | None:
    """The labels given, or else the fullest that somebody chose. A shuffled 0, 1, 2 yields to one in order."""
    if given is not None:
        return tuple(map(str, given))
    chosen = max((index.labels for index in indexes if not index.is_default), key=len, default=None)
    if not chosen:
        return None
    return next((index.labels for index in indexes if order_of(index.labels, chosen)), chosen)


def positions(index: Index | None, wanted: Sequence[str] | None, field: str) -> list[int] | None:
    """How to put an axis in the wanted order; None if it is to stay as it is."""
    if index is None or wanted is None:
        return None
    if index.is_keyed:
        return in_order({label: i for i, label in enumerate(index.labels)}, wanted, field)
    order = order_of(index.labels, wanted)
    if order is None and not index.is_default and index.labels != tuple(wanted):
        raise ModelError(f"the labels of {field} {mismatch(index.labels, wanted)}", field)
    return order


def by_label(values: Any, field: str, *wanted: Sequence[str] | None, absent: float | None = 0) -> Any:
    """The numbers of mappings or a pandas object, with each axis in the order of its `wanted` labels.

    `absent` is what a mapping leaves out, if it may. Anything without labels is left alone.
    """
    if wanted and is_keyed(values):
        labels, *inner = wanted
        if isinstance(values, Mapping):
            left_out: Any = {} if inner and absent is not None else absent
            values = in_order(values, labels or [*map(str, values)], field, left_out)
        return [by_label(row, field, *inner, absent=absent) for row in values]
    for axis, (index, labels) in enumerate(zip(indexes_of(values), wanted, strict=False)):
        if order := positions(index, labels, field):
            values = np.asarray(values).take(order, axis)
    return values
