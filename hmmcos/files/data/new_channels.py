"""Keeps a new model from being fitted to the wrong things. Whatever is guessed here leads only to a refusal."""

import re
from collections.abc import Sequence
from itertools import groupby

import numpy as np

from hmmcos.errors import quote
from hmmcos.files.data.coding import Coding
from hmmcos.files.data.header import TELLING_ROWS, Header
from hmmcos.files.data.layout import Layout
from hmmcos.files.data.rows import Block
from hmmcos.model.column_names import TIME, WHERE_OR_WHEN, WHO, observed_columns
from hmmcos.model.emissions.categorical import Channel
from hmmcos.model.hmm import PLAIN_CHANNEL
from hmmcos.model.training import measured

FEWEST_WIDE_STEPS, FEW_LABELS = 3, 20
NAME_THEM = "name the channels with --categorical, --gaussian or --poisson"

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(r"(\d{4}-\d\d|\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d\d?:\d\d)\b.*|\d{4}-\d\d-\d\dT.*")
_STEP_NAME = re.compile(rf"{_MONTH}[ _.-]?\d*|({TIME}|age)[ _.-]?\d+|x?(19|20)\d\d.*")
_NUMBERED = re.compile(r".*\d")


def add_channels(header: Header, sample: list[list[str]], coding: Coding) -> None:
    """Where no option names them: `symbol`, or else every column that does not say who, where or when."""
    chosen = coding.choices
    taken = observed_columns(header.names, [chosen.state_column, chosen.sequence_column])
    if PLAIN_CHANNEL in header.folded:
        coding.add_channel(PLAIN_CHANNEL, PLAIN_CHANNEL)
        return
    if steps := _steps_in_columns(header, taken, sample):
        span = f"{header.names[steps[0]]}:{header.names[steps[-1]]}"
        problem = f"a row seems to be a whole sequence; give --wide {span}, or if a row is a step, {NAME_THEM}"
        raise coding.error(problem, header.line)
    if not taken:
        raise coding.error(f"no column seems to hold observations; {NAME_THEM}", header.line)
    for c in taken:
        values = [row[c] for row in sample if row[c] not in ("", "?")]
        is_unique = len(set(values)) == len(values) > 2 * TELLING_ROWS and not measured(values, are_symbols=False)
        if is_unique or (values and all(map(_DATE.fullmatch, values))):
            what = "identifiers" if is_unique else "dates or times"
            raise coding.error(f"the column {quote(header.names[c])} seems to hold {what}; {NAME_THEM}", header.line)
        coding.add_channel(header.names[c], header.names[c])
    require_symbols(coding, {header.names[c]: list(dict.fromkeys(row[c] for row in sample)) for c in taken})
    coding.note(f"the observations are taken from the column(s) {', '.join(coding.channels)}", header.line)


def _steps_in_columns(header: Header, taken: list[int], sample: list[list[str]]) -> list[int]:
    """Columns that are named as times; or numbered ones, each more like the next than like the row below."""

    def longest_run(pattern: re.Pattern[str]) -> list[int]:
        runs = groupby(taken, lambda c: bool(pattern.fullmatch(folded[c]) or _DATE.fullmatch(folded[c])))
        return max((list(run) for matches, run in runs if matches), key=len, default=[])

    folded = header.folded
    if len(steps := longest_run(_STEP_NAME)) >= FEWEST_WIDE_STEPS:
        return steps
    if len(steps := longest_run(_NUMBERED)) < FEWEST_WIDE_STEPS or len(sample) < 2:
        return []
    cells = np.array([[row[c] for c in steps] for row in sample], object)
    across, down = (cells[:, 1:] == cells[:, :-1]).mean(), (cells[1:] == cells[:-1]).mean()
    far = (cells[:, 0] == cells[:, -1]).mean()
    return steps if across > max(down, far) + 0.1 else []


def require_symbols(coding: Coding, labels: dict[str, list[str]] | None = None) -> None:
    """Refuses to make a symbol of each measured value, unless the column was declared categorical."""
    chosen = coding.choices
    for name, alphabet in coding.alphabets.items():
        column = coding.sources[name]
        are_symbols = name == PLAIN_CHANNEL or column in chosen.symbol_columns
        sign = measured(labels[name] if labels else alphabet.labels, are_symbols)
        if sign and column not in chosen.kinds.get(Channel.family, ()):
            fix = (
                f"give its kind: --gaussian {column} for measurements, --poisson for counts or --categorical for labels"
            )
            raise coding.error(f"the column {quote(column)} {sign}; {fix}")


def note_doubtful_labels(labels: Sequence[str], coding: Coding) -> None:
    """Among a few labels, unlike the words of a language, two spellings of one are probably a slip."""
    if "NA" in labels:
        coding.note("NA is taken as a label; write ? for what is missing")
    spellings: dict[str, str] = {}
    for label in labels if len(labels) <= FEW_LABELS else ():
        if (other := spellings.setdefault(label.casefold().removesuffix(".0").rstrip("."), label)) != label:
            coding.note(f"{quote(other)} and {quote(label)} are taken as different labels")


class Subjects:
    """Watches a table that has no sequence column for one that tells subjects apart.

    That is a column named like `id` whose values repeat, one that tells apart rows of the same time, or any in
    which each value has one run of rows.
    """

    def __init__(self, header: Header, sample: list[list[str]], layout: Layout, coding: Coding) -> None:
        self.header, self.coding, self.rows, self.channels = header, coding, 0, layout.channels
        # Each suspect's runs so far. It is cleared by being removed.
        self.suspects: dict[int, list[str]] = {}
        if layout.sequence is not None or coding.choices.one_sequence:
            return
        declared = {column.casefold() for column, _ in coding.choices.named} | {PLAIN_CHANNEL}
        clocks = [
            c
            for c, name in enumerate(header.names)
            if WHERE_OR_WHEN.fullmatch(name) or any(_DATE.fullmatch(row[c]) for row in sample[:1])
        ]
        times = [tuple(row[c] for c in clocks) for row in sample]
        for c, name in enumerate(header.names):
            if c in (layout.state, *clocks) or name.casefold() in declared:
                continue
            values = [row[c] for row in sample]
            if not coding.is_learning:
                if c not in layout.channels and WHO.fullmatch(name) and len(set(values)) < len(values):
                    coding.note(f"if {quote(name)} tells sequences apart, give --sequence-column", header.line)
            elif clocks and _tells_times_apart(values, times):
                self._refuse(c)
            elif WHO.fullmatch(name) or (layout.chromosome is None and _has_single_runs(values)):
                self.suspects[c] = []

    def survey(self, block: Block) -> None:
        self.rows += len(block.lines)
        for c, runs in list(self.suspects.items()):
            texts, which = block.cells(c)
            values = (texts[i].strip() for i in which[np.diff(which, prepend=-1) != 0].tolist())
            runs[-1:] = [value for value, _ in groupby(filter(None, [*runs[-1:], *values]))]
            is_named = WHO.fullmatch(self.header.names[c])
            if is_named and 1 < len(set(runs)) < self.rows:
                self._refuse(c)
            if len(runs) == self.rows > 1 or (not is_named and len(set(runs)) < len(runs)):
                del self.suspects[c]

    def require_one(self) -> None:
        for c, runs in self.suspects.items():
            fewest = 2 if c in self.channels and self.rows > 2 * TELLING_ROWS and set(runs) != {"0", "1"} else 3
            if len(runs) >= fewest and self.rows >= max(2 * len(runs), TELLING_ROWS) and not measured(runs, True):
                self._refuse(c)

    def _refuse(self, column: int) -> None:
        name = self.header.names[column]
        fix = f"give --sequence-column {name}, or --one-sequence if the rows do follow one another"
        raise self.coding.error(f"the column {quote(name)} seems to tell sequences apart; {fix}", self.header.line)


def _has_single_runs(values: Sequence[str]) -> bool:
    runs = [value for value, _ in groupby(filter(None, values))]
    return len(set(runs)) == len(runs)


def _tells_times_apart(values: list[str], times: list[tuple[str, ...]]) -> bool:
    repeat = len(values) >= max(TELLING_ROWS, 2 * len(set(values)), 1.5 * len(set(times)))
    return repeat and len(set(zip(values, times, strict=True))) == len(values) and not measured(list(set(values)), True)
