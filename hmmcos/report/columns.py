"""Long values of a report, kept as arrays until they are written; and the report of `sample`, which is all such."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from hmmcos.arrays import Ints, Observations
from hmmcos.data.alphabet import Cells
from hmmcos.data.sequences import Sequences, offsets_of
from hmmcos.model.emissions.categorical import Channel
from hmmcos.model.hmm import HMM
from hmmcos.model.scenario import Scenario
from hmmcos.report.table import Column, Report, Row, Table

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
            if len(names) < len(self.labels):
                part = group_of.take(part)
            changes.append((part[1:] != part[:-1]).nonzero()[0] + at + 1)
        firsts = np.concatenate(changes)
        return np.append(firsts, len(self.indices)), group_of[self.indices[firsts]], names


class Columnar:
    """Rows that come as blocks of columns, each of numbers or of labels. NaN and an index of -1 are unknown.

    Live rows cannot wait to be measured, so they bring the `widths` of their columns.
    """

    def __init__(self, names: Sequence[str], blocks: Iterable[Block], widths: Sequence[int] = ()) -> None:
        self.names, self.blocks, self.widths = names, blocks, widths

    def __iter__(self) -> Iterator[Row]:
        for block in self.blocks:
            yield from (dict(zip(self.names, row, strict=True)) for row in zip(*map(_listed, block), strict=True))

    def texts(self, before: Sequence[str], end: str, unknown: str, label: Callable[[str], str]) -> Iterator[str]:
        """A block at a time, with these texts before each cell and after each row. Numbers read back bit for bit."""
        punctuation = _pool_of([*before, end])
        # Blocks mostly share their labels, which are then encoded once.
        labels: dict[int, tuple[Sequence[str], _Pool]] = {}
        for block in self.blocks:
            columns: list[tuple[Ints, _Pool | None]] = []
            for c, column in enumerate(block):
                if isinstance(column, Cells):
                    if c not in labels or labels[c][0] is not column.texts:
                        labels[c] = column.texts, _pool_of([unknown, *map(label, column.texts)])
                    columns.append((np.add(column.which, 1, dtype=np.int64), labels[c][1]))
                elif column.dtype.kind in "fO":
                    columns.append((np.arange(len(column)), _pool_of_floats(column, unknown)))
                else:
                    columns.append((column, None))
            yield _joined(punctuation, columns)


class _Pool(NamedTuple):
    """Texts end to end in UTF-8. Each is followed by one spare byte, which `sizes` count."""

    content: bytes
    sizes: Ints


def _pool_of(texts: Sequence[str]) -> _Pool:
    encoded = [text.encode(errors="backslashreplace") + b"," for text in texts]
    return _Pool(b"".join(encoded), np.fromiter(map(len, encoded), np.int64, len(encoded)))


def _pool_of_floats(values: Observations, unknown: str) -> _Pool:
    """As a JSON list has them, in the fewest digits that read back."""
    content = msgspec.json.encode(values.tolist())[1:-1] + b","
    if values.dtype == object or not np.isfinite(values).all():
        content = content.replace(b"null", unknown.encode())
    commas = np.flatnonzero(np.frombuffer(content, np.uint8) == ord(","))
    return _Pool(content, np.diff(commas, prepend=-1))


def _joined(punctuation: _Pool, columns: Sequence[tuple[Ints, _Pool | None]]) -> str:
    """Each column holds indices into its pool, or without one, whole numbers."""
    from hmmcos.kernels.text import LONGEST_WHOLE, join_rows

    rows = len(columns[0][0])
    cells = np.empty((len(columns), rows), np.int64)
    pools = [punctuation]
    texts_so_far = len(punctuation.sizes)
    room = rows * len(punctuation.content)
    for c, (values, pool) in enumerate(columns):
        cells[c] = values
        if pool is None:
            room += rows * LONGEST_WHOLE
        else:
            room += int(pool.sizes.take(values).sum())
            cells[c] += texts_so_far
            texts_so_far += len(pool.sizes)
            pools.append(pool)
    is_whole = np.array([pool is None for _, pool in columns])
    content = np.frombuffer(b"".join(pool.content for pool in pools), np.uint8)
    starts = offsets_of(np.concatenate([pool.sizes for pool in pools]))
    out = np.empty(room, np.uint8)
    size = join_rows(cells, is_whole, content, starts, out)
    return str(out[:size].data, "utf-8")


def _listed(column: Cells | Observations) -> list[Any]:
    if isinstance(column, Cells):
        return [None if i < 0 else column.texts[i] for i in column.which.tolist()]
    return [None if value != value else value for value in column.tolist()]


def observation_columns(hmm: HMM, observations: Observations) -> Block:
    """Symbols by their labels, and whole numbers without a decimal point, whatever stands beside them."""
    columns: Block = []
    for channel, column in zip(hmm.owners, observations.T, strict=True):
        if isinstance(channel, Channel):
            columns.append(Cells(channel.symbols, column.astype(np.int32, copy=False)))
        else:
            columns.append(_with_integers(column))
    return columns


def _with_integers(numbers: Observations) -> Observations:
    is_whole = (np.floor(numbers) == numbers) & (np.abs(numbers) < 2**53)
    if is_whole.all():
        return numbers.astype(np.int64)
    if not is_whole.any():
        return numbers
    mixed = numbers.astype(object)
    mixed[is_whole] = numbers[is_whole].astype(np.int64)
    return mixed


def sample_columns(hmm: HMM, sampled: Iterable[tuple[Ints, Sequences]]) -> Iterator[Block]:
    """Some steps at a time, as columns: the sequence's number, the state, and each channel's observation."""
    first, size = 1, CELLS_AT_ONCE // (2 + len(hmm.column_names))
    for states, data in sampled:
        for at in range(0, len(states), size):
            steps_here = np.diff(data.offsets.clip(at, at + size))
            numbers = np.arange(first, first + len(data)).repeat(steps_here)
            observed = observation_columns(hmm, data.observations[at : at + size])
            yield [numbers, Cells(hmm.states, states[at : at + size]), *observed]
        first += len(data)


def sample_report(scenario: Scenario, length: int, seed: int, blocks: Iterable[Block]) -> Report:
    hmm = scenario.model
    rows = Columnar(["sequence", "state", *hmm.column_names], blocks)
    are_text = [False, True, *(isinstance(channel, Channel) for channel in hmm.owners)]
    columns = [plain_column(name, is_text) for name, is_text in zip(rows.names, are_text, strict=True)]
    return Report({"scenario": hmm.name, "length": length, "seed": seed}, rows, [Table(columns, rows)])


def plain_column(key: str, is_text: bool) -> Column:
    return Column(key, lambda row: "?" if row[key] is None else str(row[key]), is_text)
