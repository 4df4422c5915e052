"""Long values of a report, kept as arrays until they are written."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from hmmcos.arrays import Ints, Observations
from hmmcos.model.alphabet import Cells
from hmmcos.model.emissions.categorical import Channel
from hmmcos.model.hmm import HMM
from hmmcos.report.table import Row

ITEMS_AT_ONCE = 2**16
# Rows are written in blocks of about this many cells, which stay in the CPU's cache.
CELLS_AT_ONCE = 2**15

Block = list[Cells | Observations]


class Track(NamedTuple):
    """Where a sequence lies: step t covers the bases `spans[t]`, or else bin `first + t`."""

    chromosome: str
    first: int = 0
    bin_size: int = 1
    spans: Ints | None = None

    def bases(self, bounds: Ints) -> tuple[Ints, Ints]:
        """The start and end of the stretches of steps between these bounds."""
        if self.spans is not None:
            return self.spans[bounds[:-1], 0], self.spans[bounds[1:] - 1, 1]
        edges = (bounds + self.first) * self.bin_size
        return edges[:-1], edges[1:]


class Labelled:
    """A path, kept as indices until it is written. `grouping` has the groups' names and each state's group."""

    def __init__(
        self, indices: Ints, labels: Sequence[str], grouping: tuple[Sequence[str], Ints], track: Track | None = None
    ) -> None:
        self.indices, self.labels, self.grouping, self.track = indices, labels, grouping, track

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
    """Rows that come as blocks of columns, each of numbers or of labels. NaN and an index of -1 are unknown."""

    def __init__(self, names: Sequence[str], blocks: Iterable[Block]) -> None:
        self.names, self.blocks = names, blocks

    def lists(self, label: Callable[[str], Any], unknown: Any) -> Iterator[list[list[Any]]]:
        """Each block's columns as Python values. `label` is called once for each distinct label."""
        known: dict[int, tuple[Sequence[str], Observations]] = {}

        def listed(c: int, column: Cells | Observations) -> list[Any]:
            if isinstance(column, Cells):
                if c not in known or known[c][0] is not column.texts:
                    known[c] = column.texts, np.fromiter([*map(label, column.texts), unknown], object)
                return known[c][1].take(column.which).tolist()
            if column.dtype.kind == "f" and (gaps := np.isnan(column)).any():
                column = column.astype(object)
                column[gaps] = np.fromiter([unknown], object)
            return column.tolist()

        return ([listed(c, column) for c, column in enumerate(block)] for block in self.blocks)

    def __iter__(self) -> Iterator[Row]:
        for columns in self.lists(str, None):
            yield from (dict(zip(self.names, row, strict=True)) for row in zip(*columns, strict=True))


def observation_columns(hmm: HMM, observations: Observations) -> Block:
    """Symbols by their labels, and counts without a decimal point."""
    columns: Block = []
    for channel, column in zip(hmm.channels, observations.T, strict=True):
        if isinstance(channel, Channel):
            columns.append(Cells(channel.symbols, column.astype(np.int32, copy=False)))
        else:
            is_whole = (np.floor(column) == column).all() and np.abs(column).max() < 2**53
            columns.append(column.astype(np.int64) if is_whole else column)
    return columns
