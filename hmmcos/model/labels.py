"""Matching the labels that a matrix brings, from a file or from pandas, to the model's."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hmmcos.errors import ModelError, quote


class Index(NamedTuple):
    """The labels along one axis of a pandas object. `is_default` ones are its own 0, 1, 2."""

    labels: tuple[str, ...]
    is_default: bool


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


def indexes_of(values: Any) -> list[Index]:
    """A Series has one and a DataFrame two. They are told by their attributes, so that pandas is never imported."""
    axes = values.axes if hasattr(values, "iloc") else []
    return [
        Index(tuple(map(str, axis)), (getattr(axis, "start", None), getattr(axis, "step", None)) == (0, 1))
        for axis in axes
    ]


def agreed_labels(given: Iterable[object] | None, indexes: Sequence[Index]) -> tuple[str, ...] | None:
    """The labels given, or else the first that somebody chose. A shuffled 0, 1, 2 yields to one in order."""
    if given is not None:
        return tuple(map(str, given))
    chosen = next((index.labels for index in indexes if not index.is_default), None)
    return chosen and next((index.labels for index in indexes if order_of(index.labels, chosen)), chosen)


def positions(index: Index | None, wanted: Sequence[str] | None, field: str) -> list[int] | None:
    """How to put an axis in the wanted order; None if it is to stay as it is."""
    if index is None or wanted is None:
        return None
    order = order_of(index.labels, wanted)
    if order is None and not index.is_default and index.labels != tuple(wanted):
        raise ModelError(f"the labels of {field} {mismatch(index.labels, wanted)}", field)
    return order


def by_label(values: ArrayLike, field: str, *wanted: Sequence[str] | None) -> ArrayLike:
    """A pandas object's numbers, with each axis in the order of its `wanted` labels. Anything else is left alone."""
    for axis, (index, labels) in enumerate(zip(indexes_of(values), wanted, strict=False)):
        if order := positions(index, labels, field):
            values = np.asarray(values).take(order, axis)
    return values
