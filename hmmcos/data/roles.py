"""Which column of a table is which. A role comes from an option, else from what the model remembers, else from the
column's own name. What its cells look like never gives it one."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import groupby

from hmmcos.data.alphabet import NUMBER
from hmmcos.data.encoder import DATE, Encoder, Options, Selection
from hmmcos.errors import InputError, choices_hint, log, option, quote
from hmmcos.model.hmm import PLAIN_CHANNEL

CHROMOSOME = ("chrom", "#chrom", "chr", "#chr", "chromosome", "seqnames")
START, END, BASE = ("start", "chromstart"), ("end", "chromend"), ("pos", "position")
# The first of these that a table has is its time. A unit may follow, as in `time (s)` or `time_ms`.
TIMES = (
    "datetime",
    "timestamp",
    "date",
    "time",
    "year",
    "month",
    "week",
    "day",
    "t",
    "frame",
    "epoch",
    "wave",
    "visit",
)
TIMES_TOGETHER = (
    ("date", "time"),
    ("year", "month", "day", "time"),
    ("month", "day", "time"),
    ("day", "time"),
    ("year", "month", "day"),
    ("year", "month"),
)
FEWEST_WIDE_STEPS = 3

_WHEN = "|".join([*TIMES, "step", "quarter", "hour", "minute", "second", "period", "clock", "hr", "season"])
_WHO = "subject|subj|participant|patient|person|individual|respondent|user|customer|household|animal|session|trial"
_TIME_WITH_UNIT = re.compile(
    r"(date[ _./-]?time|time[ _]?stamp|date|time)"
    r"(,? ?[(\[].*|[ _.](n?s|ms|us|secs?|seconds|mins?|minutes|h|hours|days|utc|local)|,? (gmt|utc).*)?"
)
_ROW_NUMBER = re.compile(r"|unnamed: \d+|__index_level_\d+__|\.\.\.1|index|row")
_WHERE_OR_WHEN = re.compile(
    "|".join([_WHEN, "(time|date)[ _(].*|bin|lat|lon|latitude|longitude", *CHROMOSOME, *START, *END, *BASE])
)
_LIKE_ID = re.compile(
    rf"(?i:({_WHO}|seq|sent|sentence|name)([ _.]?(id|no|nr|number))?|(.*[ _.]|case|sample|run|track|[psu])?id)"
    r"|.*[a-z]I[dD]"
)
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_STEP_NAME = re.compile(rf"{_MONTH}[ _.-]?\d*|({_WHEN}|age|v)[ _.-]?\d+|x?(19|20)\d\d.*")
# The signs of a list, a range or a pattern.
_SEVERAL = frozenset("*?:[,")
# As deepTools writes a name.
_IN_APOSTROPHES = re.compile(r"#?'(.+)'")


class Names:
    """The names of a table's columns, which match in any letter case."""

    def __init__(self, names: Iterable[str]) -> None:
        self.typed = [_IN_APOSTROPHES.sub(r"\1", name.strip()) if "'" in name else name.strip() for name in names]
        self.folded = [name.casefold() for name in self.typed]
        self._columns: dict[str, list[int]] = {}
        for c, name in enumerate(self.folded):
            self._columns.setdefault(name, []).append(c)

    def __contains__(self, name: str) -> bool:
        return name.strip().casefold() in self._columns

    def find(self, *names: str | None) -> int | None:
        """The column with the first of these names that the table has."""
        for name in names:
            if name is not None and name in self:
                column, *others = self._columns[name.strip().casefold()]
                if others:
                    raise InputError(f"there are two columns named {quote(name)}; rename one")
                return column
        return None

    def required(self, name: str) -> int:
        column = self.find(name)
        if column is None:
            raise self.absence(name)
        return column

    def absence(self, name: str, fix: str = "") -> InputError:
        listed = ", ".join(quote(name) for name in self.typed[:12] if name) + (", ..." if len(self.typed) > 12 else "")
        hint = choices_hint(name, self.typed)
        hint = f"; {hint}" if hint.endswith("?") else ""
        return InputError(f"there is no column {quote(name)} among {listed}{hint}{fix}")

    def has(self, selection: Selection) -> bool:
        """Whether these COLUMNS, or some of a list of them, are here."""
        if isinstance(selection, tuple):
            return any(map(self.has, selection))
        text = str(selection)
        if text in self:
            return True
        if _SEVERAL.isdisjoint(text):
            return not isinstance(selection, str)
        if "," in text:
            return any(map(self.has, filter(str.strip, text.split(","))))
        ends = [(text[:at], text[at + 1 :]) for at, sign in enumerate(text) if sign == ":"]
        is_range = any(end and end in self for pair in ends for end in pair)
        return is_range or any(fnmatchcase(name, text.strip().casefold()) for name in self.folded)

    def span(self, text: str) -> range | None:
        """FIRST:LAST. The names may hold colons themselves, as times of day do."""
        for at in (at for at, sign in enumerate(text) if sign == ":"):
            first, last = text[:at], text[at + 1 :]
            if first and last and first in self and last in self:
                if self.required(first) > self.required(last):
                    raise InputError(f"in {quote(text)}, {quote(first)} comes after {quote(last)}; turn them round")
                return range(self.required(first), self.required(last) + 1)
        return None

    def selected(self, selection: Selection, passed_over: Collection[int] = ()) -> list[int]:
        """COLUMNS: a name, or else `a,b`, `FIRST:LAST` or a pattern. The last two skip what is `passed_over`."""
        if isinstance(selection, tuple):
            return [c for part in selection for c in self.selected(part, passed_over)]
        if selection is True:
            return self.observed(passed_over)
        if str(selection) in self:
            return [self.required(str(selection))]
        if isinstance(selection, int) and 0 <= selection < len(self.typed):
            return [selection]
        text = str(selection)
        if span := self.span(text):
            return [c for c in span if c not in passed_over]
        if "," in text:
            return [c for part in text.split(",") if part.strip() for c in self.selected(part, passed_over)]
        matches = [c for c, name in enumerate(self.folded) if fnmatchcase(name, text.strip().casefold())]
        matches = [c for c in matches if c not in passed_over and not self.is_identifier(c)]
        if not matches:
            raise self.absence(next((end for end in text.split(":") if end not in self), text))
        return matches

    def is_identifier(self, column: int) -> bool:
        return bool(_LIKE_ID.fullmatch(self.typed[column]) or _ROW_NUMBER.fullmatch(self.folded[column]))

    def observed(self, with_roles: Collection[int]) -> list[int]:
        """`symbol`, or else every column that has no role and does not say who, where or when."""
        if PLAIN_CHANNEL in self:
            return [self.required(PLAIN_CHANNEL)]
        others = {"state", "sequence"}
        if "position" in self and "state" in self and "probability" in self:  # what `decode --steps` adds
            others |= {"probability", *(name for name in self.folded if name.startswith("p_"))}
        return [
            c
            for c, name in enumerate(self.folded)
            if not (c in with_roles or name in others or _WHERE_OR_WHEN.fullmatch(name) or self.is_identifier(c))
        ]


@dataclass
class Roles:
    """Column numbers, or None where the table has no such column.

    `channels` has one for each of the encoder's. `times` is the time, or a date and a clock. `coordinates` is a start
    and an end, or one of them. `identifiers` are named like `id` and have no role; `spare` are any others that
    nobody asked for.
    """

    names: Names
    channels: list[int | None]
    state: int | None
    sequence: int | None
    subject: int | None
    chromosome: int | None
    times: list[int]
    coordinates: list[int]
    identifiers: list[int]
    spare: list[int]

    @cached_property
    def keys(self) -> list[int]:
        """The columns in which a change begins a sequence."""
        return [c for c in dict.fromkeys((self.subject, self.sequence, self.chromosome)) if c is not None]

    def ways_out(self, column: int | None = None) -> str:
        """For rows that seem not to follow one another. Without a `column` to suspect, the first that has no role."""
        if column is None:
            column = min([*self.identifiers, *self.spare], default=None)
        keyword = "sequence_column" if self.sequence is None else "subject_column"
        named = option(keyword, None if column is None else self.names.typed[column])
        kept = (("sequence_column", self.sequence), ("subject_column", self.subject))
        waiver = [option("one_sequence", True), *(option(key, self.names.typed[c]) for key, c in kept if c is not None)]
        return f"give {named} if that tells sequences apart, or {' '.join(waiver)} if the rows do follow one another"


def could_have_a_role(name: str, encoder: Encoder) -> bool:
    """By its name, for the level of a frame's index, which is never taken for observations unasked."""
    options = encoder.options
    named = [*options.roles.values(), *encoder.columns, *encoder.coders, *options.names_typed]
    is_named = name.casefold() in {"state", "sequence", *(str(each).casefold() for each in named)}
    return is_named or bool(_LIKE_ID.fullmatch(name) or _WHERE_OR_WHEN.fullmatch(name.casefold()))


def roles_of(typed_names: Sequence[str], encoder: Encoder) -> Roles:
    """A new model's channels are added to the encoder by its first table."""
    names, options = Names(typed_names), encoder.options
    chosen = {role: names.required(name) for role, name in options.roles.items()}
    # A channel that is named outright takes no role by its name.
    outright = options.names_typed or [*encoder.coders]
    taken = {names.required(name) for name in outright if name in names} | set(chosen.values())

    def by_name(role: str, *usual: str) -> int | None:
        if role in chosen:
            return chosen[role]
        found = (names.find(name) for name in (getattr(encoder.columns, role, None), *usual))
        return next((c for c in found if c is not None and c not in taken), None)

    state, sequence, subject = (by_name(role, role) for role in ("state", "sequence", "subject"))
    chromosome = by_name("chromosome", *CHROMOSOME)
    times = _time_columns(names, by_name("time"), taken)
    coordinates = []
    if chromosome is not None:
        start, end, base = by_name("start", *START), by_name("end", *END), by_name("base", *BASE)
        coordinates = [c for c in ((base,) if start is None else (start, end)) if c is not None]
    with_roles = {c for c in (state, sequence, subject, chromosome, *times, *coordinates) if c is not None}

    channels = _channel_columns(names, encoder, with_roles)
    if encoder.states and state is not None and state in channels:
        raise InputError(f"{quote(names.typed[state])} is both a channel and the true states")
    if options.one_sequence:
        return Roles(names, channels, state, chosen.get("sequence"), chosen.get("subject"), None, times, [], [], [])
    others = [c for c in range(len(names.typed)) if c not in with_roles and c not in channels]
    identifiers = [c for c in others if _LIKE_ID.fullmatch(names.typed[c])]
    if encoder.hmm is None and not options.channels and len(channels) > 1:
        others = [c for c in range(len(names.typed)) if c not in with_roles]
    spare = [c for c in others if not names.is_identifier(c) and not _WHERE_OR_WHEN.fullmatch(names.folded[c])]
    return Roles(names, channels, state, sequence, subject, chromosome, times, coordinates, identifiers, spare)


def _time_columns(names: Names, named: int | None, taken: Collection[int]) -> list[int]:
    """From coarse to fine. A date, or its parts, go together with a `time`."""
    found: dict[str, int] = {}
    for c, name in enumerate(names.folded):
        if with_unit := _TIME_WITH_UNIT.fullmatch(name):
            name = re.sub("[^a-z]", "", with_unit[1])
        # A capital T is a temperature or a base more often than a time.
        if name in TIMES and names.typed[c] != "T" and (c == named or c not in taken):
            found.setdefault(name, c)
    first = next((found[name] for name in TIMES if name in found), None) if named is None else named
    for group in TIMES_TOGETHER:
        columns = [found.get(name, -1) for name in group]
        if first in columns and -1 not in columns and named != columns[-1]:
            return columns
    return [] if first is None else [first]


def named_channels(names: Names, options: Options, with_roles: Collection[int]) -> dict[tuple[int, ...], str]:
    """The columns of each channel that an option names, with its family. A pattern leaves out what others name."""
    channels: dict[tuple[int, ...], str] = {}
    for selection, family in sorted(options.channels, key=lambda pair: _is_pattern(pair[0], names)):
        taken = {c for columns in channels for c in columns}
        columns = list(dict.fromkeys(names.selected(selection, {*with_roles, *taken})))
        for channel in [tuple(sorted(columns))] if isinstance(selection, tuple) else zip(columns):
            if channels.get(channel) != family and (twice := taken.intersection(channel)):
                raise InputError(f"the column {quote(names.typed[min(twice)])} is named as a channel twice")
            channels[channel] = family
    channels.pop((), None)
    return channels


def _channel_columns(names: Names, encoder: Encoder, with_roles: Collection[int]) -> list[int | None]:
    named = named_channels(names, encoder.options, with_roles)
    if not encoder.coders:
        return [*_add_channels(names, encoder, named, with_roles)]
    if named:
        return _matched(names, encoder, {c: family for columns, family in named.items() for c in columns})
    if len(encoder.coders) == 1:
        [channel] = encoder.coders
        remembered = encoder.columns.symbol
        column = 0 if len(names.typed) == 1 and not with_roles else names.find(remembered, channel, PLAIN_CHANNEL)
        if column is None:
            raise _no_column(names, encoder, channel, remembered)
        return [column]
    columns = [names.find(channel) for channel in encoder.coders]
    absent = [channel for channel, column in zip(encoder.coders, columns, strict=True) if column is None]
    if len(absent) == len(columns):
        raise _no_column(names, encoder, absent[0])
    if absent:
        encoder.note(f"no column for {', '.join(absent)}, taken as missing")
    return columns


def _no_column(names: Names, encoder: Encoder, channel: str, remembered: str | None = None) -> InputError:
    keyword = "symbol_column" if channel in encoder.alphabets else encoder.coders[channel].family
    return names.absence(remembered or channel, f"; name the observations with {option(keyword)}")


def _is_pattern(selection: Selection, names: Names) -> bool:
    if isinstance(selection, tuple):
        return any(_is_pattern(part, names) for part in selection)
    return selection is True or (str(selection) not in names and bool(re.search(r"[*?:\[]", str(selection))))


def _add_channels(
    names: Names, encoder: Encoder, named: dict[tuple[int, ...], str], with_roles: Collection[int]
) -> list[int]:
    """In the table's order, so that an array of the same columns suits the model."""
    if named and not encoder.options.kinds:
        for [c] in named:
            encoder.add_channel([PLAIN_CHANNEL if len(named) == 1 else names.typed[c]])
        return [c for [c] in named]
    if named:
        for channel, family in sorted(named.items()):
            encoder.add_channel([names.typed[c] for c in channel], family)
        return [c for channel in sorted(named) for c in channel]
    columns = names.observed(with_roles)
    name_them = f"name the channels with {option('categorical')}, {option('gaussian')} or {option('poisson')}"
    if steps := _named_as_steps(names, columns):
        wide = option("wide", f"{names.typed[steps[0]]}:{names.typed[steps[-1]]}")
        raise InputError(f"a row seems to be a whole sequence; give {wide}, or if a row is a step, {name_them}")
    if not columns:
        raise InputError(f"no column seems to hold observations; {name_them}")
    for c in columns:
        encoder.add_channel([PLAIN_CHANNEL if PLAIN_CHANNEL in names else names.typed[c]])
    if PLAIN_CHANNEL not in names:
        log.info("%s", encoder.error(f"the observations are taken from these columns: {', '.join(encoder.coders)}"))
    return columns


def _named_as_steps(names: Names, columns: Sequence[int]) -> list[int]:
    """Neighbours that are named as times are: Jul.93, t1, V1, or just 2001."""
    for pattern, fewest in ((NUMBER, 2), (DATE, 2), (_STEP_NAME, FEWEST_WIDE_STEPS)):
        runs = groupby(columns, lambda c: bool(pattern.fullmatch(names.folded[c])))  # noqa: B023
        longest = max((list(run) for matches, run in runs if matches), key=len, default=[])
        if len(longest) >= fewest:
            return longest
    return []


def _matched(names: Names, encoder: Encoder, named: dict[int, str]) -> list[int | None]:
    """A family's columns go to its channels by name, or else in order. Symbol columns always go in order."""
    if not encoder.options.kinds:
        if len(named) != len(encoder.coders):
            raise InputError(f"give {option('symbol_column')} once for each of the {len(encoder.coders)} channel(s)")
        return list(named)
    found: dict[str, int] = {}
    for family in dict.fromkeys(named.values()):
        columns = [c for c in named if named[c] == family]
        channels = {name.casefold(): name for name, coder in encoder.coders.items() if coder.family == family}
        if all(names.folded[c] in channels for c in columns):
            found |= {channels[names.folded[c]]: c for c in columns}
        elif len(columns) == len(channels):
            found |= zip(channels.values(), columns, strict=True)
        else:
            has = ", ".join(map(quote, channels.values())) or "none"
            raise InputError(f"{option(family)} names {len(columns)} column(s), but the {family} channels are: {has}")
    return [found.get(name) for name in encoder.coders]
