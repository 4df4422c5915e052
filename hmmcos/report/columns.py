"""Long values of a report, kept as arrays until they are written."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from hmmcos.arrays import Ints
from hmmcos.report.table import Row

ITEMS_AT_ONCE = 2**16


class Labelled:
    """A path, kept as indices until it is written. `grouping` has the groups' names and each state's group."""

    def __init__(self, indices: Ints, labels: Sequence[str], grouping: tuple[Sequence[str], Ints]) -> None:
        self.indices, self.labels, self.grouping = indices, labels, grouping

    def runs(self, by_group: bool) -> tuple[Ints, Ints, Sequence[str]]:
        """The bounds between runs from 0 to the length, each run's index, and the labels of those indices."""
        names, group_of = self.grouping if by_group else (self.labels, np.arange(len(self.labels)))
        changes = [np.zeros(1, np.int64)]
        for at in range(0, len(self.indices), ITEMS_AT_ONCE):
            part = self.indices[at : at + ITEMS_AT_ONCE + 1]
            part = part if len(names) == len(self.labels) else group_of.take(part)
            changes.append((part[1:] != part[:-1]).nonzero()[0] + at + 1)
        firsts = np.concatenate(changes)
        return np.append(firsts, len(self.indices)), group_of[self.indices[firsts]], names


class Columnar:
    """Rows that come as blocks of columns, each of numbers or of indices into its labels."""

    def __init__(self, labels: Mapping[str, Sequence[str] | None], blocks: Iterable[list[Ints]]) -> None:
        self.labels, self.blocks = labels, blocks

    def tuples(self, shown: Callable[[str], str] = str) -> Iterator[tuple[Any, ...]]:
        tables = [np.array([*map(shown, labels)], object) if labels else None for labels in self.labels.values()]
        for block in self.blocks:
            columns = (c if table is None else table[c] for c, table in zip(block, tables, strict=True))
            yield from zip(*(column.tolist() for column in columns), strict=True)

    def __iter__(self) -> Iterator[Row]:
        return (dict(zip(self.labels, row, strict=True)) for row in self.tuples())
