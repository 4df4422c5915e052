"""Keeps a new model from being fitted to the wrong things. Whatever is guessed here leads only to a refusal."""

import re
from collections.abc import Sequence
from itertools import groupby

import numpy as np

from hmmcos.data.coding import Coding
from hmmcos.data.column_names import DATE, TIME, observed_columns
from hmmcos.data.delimited import Header
from hmmcos.data.header import TELLING_ROWS
from hmmcos.data.training import measured
from hmmcos.errors import InputError, quote
from hmmcos.model.emissions.categorical import Channel
from hmmcos.model.hmm import PLAIN_CHANNEL

FEWEST_WIDE_STEPS, FEW_LABELS, CLEARLY_MORE = 3, 20, 0.1
NAME_THEM = "name the channels with --categorical, --gaussian or --poisson"

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_STEP_NAME = re.compile(rf"{_MONTH}[ _.-]?\d*|({TIME}|age)[ _.-]?\d+|x?(19|20)\d\d.*")
_NUMBERED = re.compile(r".*\d")


def add_channels(header: Header, sample: list[list[str]], coding: Coding) -> None:
    """Where no option names them: `symbol`, or else every column that does not say who, where or when."""
    if PLAIN_CHANNEL in header.folded:
        coding.add_channel(PLAIN_CHANNEL, PLAIN_CHANNEL)
        return
    taken = observed_columns(header.names, coding.role_names)
    if steps := _steps_in_columns(header, taken, sample):
        span = f"{header.names[steps[0]]}:{header.names[steps[-1]]}"
        problem = f"a row seems to be a whole sequence; give --wide {span}, or if a row is a step, {NAME_THEM}"
        raise coding.error(problem, header.line)
    if not taken:
        raise coding.error(f"no column seems to hold observations; {NAME_THEM}", header.line)
    for c in taken:
        name, values = header.names[c], [row[c] for row in sample if row[c] not in ("", "?")]
        if values and all(map(DATE.fullmatch, values)):
            raise coding.error(f"the column {quote(name)} seems to hold dates or times; {NAME_THEM}", header.line)
        if sign := measured([*dict.fromkeys(values)], are_symbols=False) or _as_counts(values):
            raise _kind_unknown(name, sign, coding)
        if len(set(values)) == len(values) > 2 * TELLING_ROWS:
            raise coding.error(f"the column {quote(name)} seems to hold identifiers; {NAME_THEM}", header.line)
        coding.add_channel(name, name)
    coding.note(f"the observations are taken from the column(s) {', '.join(coding.channels)}", header.line)


def _as_counts(values: list[str]) -> str | None:
    """A short table has no room for many distinct counts, but few of them come twice."""
    distinct = len(set(values))
    if "".join(values).isdigit() and distinct > max(TELLING_ROWS, len(values) / 2):
        return f"holds {distinct} distinct whole numbers in {len(values)} rows"
    return None


def _steps_in_columns(header: Header, taken: list[int], sample: list[list[str]]) -> list[int]:
    """Columns that are named as times; or numbered ones, each more like the next than like the row below."""
    folded = header.folded

    def longest_run(pattern: re.Pattern[str]) -> list[int]:
        runs = groupby(taken, lambda c: bool(pattern.fullmatch(folded[c]) or DATE.fullmatch(folded[c])))
        return max((list(run) for matches, run in runs if matches), key=len, default=[])

    times, numbered = longest_run(_STEP_NAME), longest_run(_NUMBERED)
    if len(times) >= FEWEST_WIDE_STEPS:
        return times
    if len(numbered) < FEWEST_WIDE_STEPS or len(sample) < 2:
        return []
    cells = np.array(sample, object)[:, numbered]
    like_next_column = (cells[:, 1:] == cells[:, :-1]).mean()
    like_next_row = (cells[1:] == cells[:-1]).mean()
    first_like_last = (cells[:, 0] == cells[:, -1]).mean()
    return numbered if like_next_column > max(like_next_row, first_like_last) + CLEARLY_MORE else []


def require_symbols(coding: Coding) -> None:
    """Refuses to make a symbol of each measured value, unless the column was declared categorical."""
    chosen = coding.choices
    for name, alphabet in coding.alphabets.items():
        column = coding.sources[name]
        are_symbols = name == PLAIN_CHANNEL or column in chosen.symbol_columns
        if column not in chosen.kinds.get(Channel.family, ()) and (sign := measured(alphabet.labels, are_symbols)):
            raise _kind_unknown(column, sign, coding)


def _kind_unknown(column: str, sign: str, coding: Coding) -> InputError:
    kinds = f"--gaussian {column} for measurements, --poisson for counts or --categorical for labels"
    return coding.error(f"the column {quote(column)} {sign}; give its kind: {kinds}")


def note_doubtful_labels(labels: Sequence[str], coding: Coding) -> None:
    """Among a few labels, unlike the words of a language, two spellings of one are probably a slip."""
    if "NA" in labels:
        coding.note("NA is taken as a label; write ? for what is missing")
    if len(labels) > FEW_LABELS:
        return
    first_spelling: dict[str, str] = {}
    for label in labels:
        plain = label.casefold().removesuffix(".0").rstrip(".")
        if first_spelling.setdefault(plain, label) != label:
            coding.note(f"{quote(first_spelling[plain])} and {quote(label)} are taken as different labels")
