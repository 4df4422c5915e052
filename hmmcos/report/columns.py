"""Long values of a report, kept as arrays until they are written."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from hmmcos.arrays import Ints, Observations
from hmmcos.data.alphabet import Cells
from hmmcos.data.sequences import offsets_of
from hmmcos.model.emissions.categorical import Channel
from hmmcos.model.hmm import HMM
from hmmcos.report.table import Row

ITEMS_AT_ONCE = 2**16
# Rows are written in blocks of about this many cells, which stay in the CPU's cache.
CELLS_AT_ONCE = 2**16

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

    def __iter__(self) -> Iterator[Row]:
        for block in self.blocks:
            yield from (dict(zip(self.names, row, strict=True)) for row in zip(*map(_listed, block), strict=True))

    def texts(self, before: Sequence[str], end: str, unknown: str, label: Callable[[str], str]) -> Iterator[str]:
        """A block at a time, with these texts before each cell and after each row. Numbers read back bit for bit."""
        from hmmcos.kernels import text

        fixed, known = _pooled([*before, end, unknown]), dict[int, tuple[Sequence[str], tuple[bytes, Ints]]]()
        for block in self.blocks:
            rows = len(block[0].which if isinstance(block[0], Cells) else block[0])
            cells, kinds, pools = np.empty((len(block), rows), np.int64), [], [fixed]
            room = rows * (len(fixed[0]) + len(block) * text.LONGEST_NUMBER)
            for c, column in enumerate(block):
                if isinstance(column, Cells):
                    if c not in known or known[c][0] is not column.texts:
                        known[c] = column.texts, _pooled([unknown, *map(label, column.texts)])
                    cells[c] = column.which
                    room += int(known[c][1][1][cells[c] + 1].sum())
                    cells[c] += 1 + sum(len(sizes) for _, sizes in pools)
                    pools.append(known[c][1])
                    kinds.append(text.LABEL)
                else:
                    is_float = column.dtype.kind == "f"
                    cells[c].view(float if is_float else np.int64)[:] = column
                    kinds.append(text.FLOAT if is_float else text.WHOLE)
            contents, sizes = zip(*pools, strict=True)
            pool, starts = np.frombuffer(b"".join(contents), np.uint8), offsets_of(np.concatenate(sizes))
            out = np.empty(room, np.uint8)
            size = text.write_rows(cells, np.array(kinds), pool, starts, text.decimal_scales(), out)
            yield str(out[:size].data, "utf-8")


def _pooled(texts: Sequence[str]) -> tuple[bytes, Ints]:
    encoded = [text.encode(errors="backslashreplace") for text in texts]
    return b"".join(encoded), np.fromiter(map(len, encoded), np.int64, len(encoded))


def _listed(column: Cells | Observations) -> list[Any]:
    if isinstance(column, Cells):
        return [None if i < 0 else column.texts[i] for i in column.which.tolist()]
    return [None if value != value else value for value in column.tolist()]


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
