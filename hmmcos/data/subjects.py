"""Keeps a new model from running several subjects together. Whatever is guessed here leads only to a refusal."""

import math
import re
from contextlib import suppress
from datetime import UTC, datetime
from itertools import groupby

import numpy as np

from hmmcos.data.coding import Coding
from hmmcos.data.column_names import DATE, TIME, WHERE_OR_WHEN, WHO
from hmmcos.data.delimited import Header
from hmmcos.data.header import TELLING_ROWS
from hmmcos.data.layout import Layout
from hmmcos.data.rows import Block
from hmmcos.data.training import measured
from hmmcos.errors import quote
from hmmcos.model.hmm import PLAIN_CHANNEL

_TIME = re.compile(rf"{TIME}|(time|date)[ _(].*", re.IGNORECASE)


class Subjects:
    """Watches a table that has no sequence column for one that tells subjects apart.

    That is a column named like `id` whose values repeat, one that tells apart rows of the same time, or any in
    which each value has one run of rows, unless the time goes steadily on from each run to the next.
    """

    def __init__(self, header: Header, sample: list[list[str]], layout: Layout, coding: Coding) -> None:
        self.header, self.coding, self.channels, self.rows = header, coding, layout.channels, 0
        # Each suspect's runs so far, and the suspects that changed where the time did not go steadily on.
        self.runs: dict[int, list[str]] = {}
        self.at_breaks: set[int] = set()
        self.clock = _Clock(header, sample, layout)
        if layout.sequence is None and not coding.choices.one_sequence:
            self._find_suspects(sample, layout)
        self.watched = {*self.runs, *self.clock.columns} if self.runs else set()

    def _find_suspects(self, sample: list[list[str]], layout: Layout) -> None:
        names, coding = self.header.names, self.coding
        declared = {column.casefold() for column, _ in coding.choices.named} | {PLAIN_CHANNEL}
        places = [c for c, name in enumerate(names) if WHERE_OR_WHEN.fullmatch(name) or _has_dates(sample, c)]
        times = [tuple(row[c] for c in places) for row in sample]
        for c, name in enumerate(names):
            if c in (layout.state, *places) or name.casefold() in declared:
                continue
            values = [row[c] for row in sample]
            if not coding.is_learning:
                if c not in layout.channels and WHO.fullmatch(name) and _repeat(values):
                    coding.note(f"if {quote(name)} tells sequences apart, give --sequence-column", self.header.line)
            elif places and _tells_times_apart(values, times):
                self._refuse(c)
            elif WHO.fullmatch(name) or (layout.chromosome is None and not _repeat(_runs(values))):
                self.runs[c] = []

    def survey(self, block: Block) -> None:
        self.rows += len(block.lines)
        for c, runs in list(self.runs.items()):
            texts, which = block.cells(c)
            changes = np.diff(which, prepend=-1).nonzero()[0]
            runs[-1:] = _runs([*runs[-1:], *(texts[i].strip() for i in which[changes].tolist())])
            is_named = WHO.fullmatch(self.header.names[c])
            if is_named and 1 < len(set(runs)) < self.rows:
                self._refuse(c)
            if len(runs) == self.rows > 1 or (not is_named and _repeat(runs)):
                del self.runs[c]
                self.watched.remove(c)
            elif not all(self.clock.goes_on(block, row) for row in changes.tolist()):
                self.at_breaks.add(c)
        if self.runs:
            self.clock.remember(block)
        else:
            self.watched.clear()

    def require_one(self) -> None:
        for c, runs in self.runs.items():
            # Two runs say little, unless they would make a channel of what is no switch.
            is_telling = c in self.channels and self.rows > 2 * TELLING_ROWS and set(runs) != {"0", "1"}
            are_many = len(runs) >= (2 if is_telling else 3)
            are_long = self.rows >= max(2 * len(runs), TELLING_ROWS)
            if c in self.at_breaks and are_many and are_long and not measured(runs, are_symbols=True):
                self._refuse(c)

    def _refuse(self, column: int) -> None:
        name = self.header.names[column]
        fix = f"give --sequence-column {name}, or --one-sequence if the rows do follow one another"
        raise self.coding.error(f"the column {quote(name)} seems to tell sequences apart; {fix}", self.header.line)


class _Clock:
    """The first column of times, as numbers or ISO dates, that rise through the sample. There may be none."""

    def __init__(self, header: Header, sample: list[list[str]], layout: Layout) -> None:
        self.columns: list[int] = []
        self.longest_step, self.last = 0.0, ""
        for c, name in enumerate(header.names):
            if c not in layout.channels and (_TIME.fullmatch(name) or _has_dates(sample, c)):
                steps = np.diff([_as_time(row[c]) for row in sample])
                if len(steps) and (steps > 0).all():
                    self.columns, self.longest_step = [c], 2 * float(np.median(steps))
                    break

    def goes_on(self, block: Block, row: int) -> bool:
        """Whether this row is the table's first, or comes a usual step after the one above."""
        if not self.columns:
            return False
        above = self._text(block, row - 1) if row else self.last
        is_first = row == 0 and not above
        return is_first or 0 < _as_time(self._text(block, row)) - _as_time(above) <= self.longest_step

    def remember(self, block: Block) -> None:
        if self.columns:
            self.last = self._text(block, -1)

    def _text(self, block: Block, row: int) -> str:
        texts, which = block.cells(self.columns[0])
        return texts[which[row]].strip()


def _as_time(text: str) -> float:
    with suppress(ValueError):
        number = float(text.replace(",", "."))
        return number if math.isfinite(number) else math.nan
    with suppress(ValueError):
        return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()
    return math.nan


def _has_dates(sample: list[list[str]], column: int) -> bool:
    return bool(sample and DATE.fullmatch(sample[0][column]))


def _runs(values: list[str]) -> list[str]:
    return [value for value, _ in groupby(filter(None, values))]


def _repeat(values: list[str]) -> bool:
    return len(set(values)) < len(values)


def _tells_times_apart(values: list[str], times: list[tuple[str, ...]]) -> bool:
    """Values and times both repeat, but never together."""
    both_repeat = len(values) >= max(TELLING_ROWS, 2 * len(set(values)), 1.5 * len(set(times)))
    pairs = set(zip(values, times, strict=True))
    return both_repeat and len(pairs) == len(values) and not measured([*set(values)], are_symbols=True)
