"""The time of a table's rows. It must not run backwards within a sequence, and a long gap in it splits one."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from functools import lru_cache
from itertools import pairwise

import numpy as np

from hmmcos.arrays import Flags, Floats, Ints
from hmmcos.data.alphabet import GROUPED, MISSING_NUMBERS, BadStep, Cells, Column, cells_of
from hmmcos.errors import quote

# This many usual steps are a gap, as this many unknown bases are in FASTA.
GAP = 100
# Times are held in days, so a gap of exactly 100 minutes may have been rounded down.
ROUNDED_GAP = GAP * (1 - 1e-5)
# On a live pipe, so many intervals settle the usual one.
TELLING_INTERVALS = 1000
SECONDS_A_DAY, UNIX_EPOCH = 86_400, date(1970, 1, 1).toordinal()
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
# Where the year, the month and the day may stand: 2020-01-31, 31/01/2020, 01/31/2020.
ORDERS = ((0, 1, 2), (2, 1, 0), (2, 0, 1))
# The fields of times that are written as one number, from the right: what their digits could hold, their first value,
# and the least and the most that their last can be.
_DATE, _HOUR, _SIXTY = [(100, 1, 28, 31), (100, 1, 12, 12)], (100, 0, 23, 23), (100, 0, 59, 59)
COMPACT_TIMES = [
    [_SIXTY, _SIXTY, _HOUR, *_DATE],
    [_SIXTY, _HOUR, *_DATE],
    [_HOUR, *_DATE],
    _DATE,
    [(1000, 1, 365, 366)],
]
NO_DATE = (np.nan,) * len(ORDERS)

_CLOCK = re.compile(
    r"[ t]?(?P<hour>\d\d?):(?P<minute>\d\d)(:(?P<second>\d\d([.,]\d+)?))? ?(?P<half>[ap])?(\.?m\.?)?"
    r" ?(z|utc|gmt)? ?((?P<sign>[+-])(?P<zone>\d\d):?(?P<zone_minutes>\d\d)?)?( [a-z]{3,4})?"
)
_ISO = re.compile(r"\d{4}-\d\d-\d\d[ T][\d:.]+")
_MONTH_NAME = re.compile("|".join(MONTHS))


class Times:
    """Follows the time through the blocks of a table. `is_strict` refuses a cell that is no time."""

    def __init__(self, name: str, ways_out: str, is_strict: bool) -> None:
        self.is_strict, self.kind = is_strict, "numbers"
        self.calendar, self.within_days = (_Order(name, ways_out) for _ in range(2))

    def intervals(self, columns: Sequence[Column], begins: Flags) -> Floats:
        """The time since the row above; NaN where that is not known, or a sequence `begins`.

        `columns` go from coarse to fine: the time alone, or a date or its parts, and then perhaps a time of day.
        """
        *coarse, (moments, kind) = (_moments(column, self.is_strict) for column in columns)
        if np.isnan(moments).all():  # empty cells do not show their kind
            kind = self.kind
        self.kind = kind
        if not coarse or kind == "dates":
            return self.calendar.intervals(moments, kind, begins)
        # Months of equal length keep the order, and lengthen a step by three days at most.
        days = sum((part * size for (part, _), size in zip(coarse[::-1], (1, 31, 372), strict=False)), np.zeros(1))
        if kind == "clock":
            return self.calendar.intervals(days + moments, "dates", begins)
        is_new_day = self.calendar.intervals(days, "numbers", begins) > 0
        return self.within_days.intervals(moments, kind, begins | is_new_day)


class _Order:
    """A date may have several readings, such as day first and month first. It is enough that one of them rises."""

    def __init__(self, name: str, ways_out: str) -> None:
        self.name, self.ways_out = name, ways_out
        self.rising = np.ones(len(ORDERS), bool)
        # The last known time, and its row, counted from the next block's first.
        self.last, self.last_row = np.full((1, 1), np.nan), -1

    def intervals(self, moments: Floats, kind: str, begins: Flags) -> Floats:
        if self.last.shape[1] != moments.shape[1]:
            self.last, moments = (np.broadcast_to(part, (len(part), len(ORDERS))) for part in (self.last, moments))
        is_known = ~np.isnan(moments).all(axis=1)
        rows = np.flatnonzero(is_known)
        intervals = np.full(len(begins), np.nan)
        known = moments if len(rows) == len(moments) else moments[rows]
        rises = np.diff(known, axis=0, prepend=self.last)
        sequences = np.cumsum(begins)
        rises[np.diff(sequences[rows], prepend=0) > 0] = np.nan
        if len(rows) and sequences[rows[-1]] == sequences[-1]:
            self.last = known[-1:]
        elif sequences[-1]:
            self.last = np.full((1, 1), np.nan)
        falls = rises < 0
        if kind == "dates" and falls.any():
            falls &= ~_repeats_an_hour(known, rises)
        rises[rises < 0] = np.nan
        if kind == "numbers" and rises.shape[1] == 1:
            _shorten_carries(known[:, 0], rises[:, 0])
        if kind != "clock":
            self._drop_readings(falls | np.isnan(known), rises, rows)
        intervals[rows] = np.fmin.reduce(rises, axis=1) / np.diff(rows, prepend=self.last_row)
        self.last_row = int(rows[-1] if len(rows) else self.last_row) - len(begins)
        return intervals

    def _drop_readings(self, wrong: Flags, rises: Floats, rows: Ints) -> None:
        """A reading counts until it falls or makes no sense."""
        if self.rising.all() and not wrong.any():
            return
        dropped = np.logical_or.accumulate(wrong, axis=0) | ~self.rising
        if dropped[-1:].all(axis=1).any():
            step = int(rows[dropped.all(axis=1).argmax()])
            raise BadStep(step, f"the time in {quote(self.name)} runs backwards", f"sort by it, or {self.ways_out}")
        if len(dropped):
            self.rising = ~dropped[-1]
        if rises.shape == dropped.shape:
            rises[dropped] = np.nan


def gaps(intervals: Floats, offsets: Ints) -> Ints:
    """The steps that come at least GAP usual intervals after the one before. The usual one is the sequence's median."""
    positive = np.where(intervals > 0, intervals, np.nan)
    shortest, longest = (extreme.reduceat(positive, offsets[:-1]) for extreme in (np.fmin, np.fmax))
    found = [np.zeros(0, np.int64)]
    for s in np.flatnonzero(longest >= ROUNDED_GAP * shortest):
        own = positive[offsets[s] : offsets[s + 1]]
        usual = np.nanquantile(own, 0.5, method="lower")
        found.append(offsets[s] + np.flatnonzero(own >= ROUNDED_GAP * usual))
    return np.concatenate(found)


class LiveGaps:
    """Gaps without a look ahead: the usual interval is the median of a sequence's first ones so far."""

    def __init__(self) -> None:
        self.first = np.empty(0)

    def among(self, intervals: Floats, begins: Flags) -> Flags:
        """Whether each of the next steps comes after a gap."""
        is_gap = np.zeros(len(intervals), bool)
        rows = np.flatnonzero(intervals > 0)
        bounds = [0, *rows.searchsorted(np.flatnonzero(begins)).tolist(), len(rows)]
        for s, (start, stop) in enumerate(pairwise(bounds)):
            own, earlier = intervals[rows[start:stop]], self.first[:0] if s else self.first
            self.first = first = np.concatenate([earlier, own[: TELLING_INTERVALS - len(earlier)]])
            if len(own) and own.max() >= ROUNDED_GAP * first.min():
                usual = np.full(len(own), np.sort(first)[(len(first) - 1) // 2])
                early = own[: len(first) - len(earlier)]
                for i in np.flatnonzero(early >= ROUNDED_GAP * first.min()).tolist():
                    usual[i] = np.sort(first[: len(earlier) + i + 1])[(len(earlier) + i) // 2]
                usual[: max(0, 2 - len(earlier))] = np.inf  # a lone first interval may be short by chance
                is_gap[rows[start:stop]] = own >= ROUNDED_GAP * usual
        return is_gap


def _repeats_an_hour(days: Floats, rises: Floats) -> Flags:
    """When summer time ends, a clock goes back to the start of the hour, which is 1, 2 or 3 at night."""
    with np.errstate(invalid="ignore"):
        hour, hour_before = (np.floor(moment % 1 * 24 + 1e-7) for moment in (days, days - rises))
    return (hour == hour_before) & (hour >= 1) & (hour <= 3) & (rises * 24 < -0.49) & (rises * 24 > -1)


def _moments(column: Column, is_strict: bool) -> tuple[Floats, str]:
    """(rows, readings), and whether they are "numbers", or in days "dates" or a "clock". NaN is unknown."""
    if not isinstance(column, Cells):
        if column.dtype.kind in "Mm":
            origin = np.zeros((), column.dtype)
            return ((column - origin) / np.timedelta64(1, "D"))[
                :, None
            ], "dates" if column.dtype.kind == "M" else "numbers"
        if column.dtype.kind in "iuf":
            return np.where(np.isinf(column), np.nan, column)[:, None].astype(float), "numbers"
    texts, which = cells_of(column)
    with suppress(ValueError):
        return _moments(np.array([_as_number(text) for text in texts])[which], is_strict)
    if _ISO.fullmatch(texts[0]):
        with suppress(ValueError):
            return _moments(np.array(texts, "M8[us]")[which], is_strict)
    # Rows share their dates and their times of day, so each is parsed once.
    cuts = [max(text.find(":") - 2, 0) if ":" in text else len(text) for text in texts]
    dates = Cells.of([text[:cut] for text, cut in zip(texts, cuts, strict=True)])
    clocks = Cells.of([text[cut:] for text, cut in zip(texts, cuts, strict=True)])
    days = np.array([_days(text) for text in dates.texts])[dates.which]
    of_day = np.array([_time_of_day(text) for text in clocks.texts])[clocks.which, None]
    has_clock = np.array([bool(text) for text in clocks.texts])[clocks.which, None]
    if np.isnan(days).all() and not any(map(str.strip, {*dates.texts} - {*MISSING_NUMBERS})):
        moments, kind = np.where(has_clock, of_day, np.nan), "clock"
    else:
        moments, kind = days + of_day, "dates"
    if is_strict:
        for i in np.flatnonzero(np.isnan(moments).all(axis=1)).tolist():
            if texts[i].strip() not in MISSING_NUMBERS:
                hint = "write a number, or a date or time such as 2020-01-31 14:05"
                raise BadStep(int((which == i).argmax()), f"the time is {quote(texts[i])}", hint)
    return moments[which], kind


def _as_number(text: str) -> float:
    """A comma that could group thousands leaves the time unknown."""
    if text.strip() in MISSING_NUMBERS or ("," in text and GROUPED[","].fullmatch(text)):
        return np.nan
    return float(text.replace(",", "."))


def _shorten_carries(values: Floats, rises: Floats) -> None:
    """From 095959 to 100000, or from 20201231 to 20210101, is a short step and no gap."""
    rows = np.flatnonzero((rises >= GAP) & (values >= 10_000))
    for fields in COMPACT_TIMES if len(rows) else ():
        rest, count, unit = np.array([values[rows] - rises[rows], values[rows]]), np.zeros((2, len(rows))), 1
        for written, first, least, most in fields:
            if not rest.any():
                break
            rest, field = np.divmod(rest, written)
            is_valid = (first <= field) & (field <= most)
            field[0, (field[0] >= least) & (field[1] == first)] = most
            count, unit = np.where(is_valid, count + unit * field, np.nan), unit * (most - first + 1)
        before, after = count + unit * rest
        is_carry = 20 * (after - before) < rises[rows]
        rises[rows[is_carry]] = (after - before)[is_carry]
        rows = rows[~is_carry]


def _days(text: str) -> tuple[float, ...]:
    """Since 1970, in each of the ORDERS. A lone number, as in `3 days`, is itself."""
    text = text.lower()
    fields = re.findall(r"\d{1,9}", text)
    if name := _MONTH_NAME.search(text):
        month = str(MONTHS.index(name[0]) + 1)
        if len(fields) == 2:
            fields.insert(1, month)
        elif len("".join(fields)) == 4:  # two digits beside a month could be its day or its year
            fields += [month, "1"]
    elif len(fields) == 1 and len(fields[0]) == 8:
        fields = [fields[0][:4], fields[0][4:6], fields[0][6:]]
    elif re.fullmatch(r"\s*-?\d{1,9}(\.\d+)?( days?,?)?\s*", text):
        return (float(text.split()[0]),) * len(ORDERS)
    elif re.fullmatch(r"\s*\d{4}[-/]\d\d?\s*", text):
        fields.append("1")
    if len(fields) != 3:
        return NO_DATE
    readings = [_day(*(int(fields[at]) for at in order)) for order in ORDERS]
    if len(fields[0]) == 4:
        return (readings[0],) * len(ORDERS)
    return (*readings[:2], np.nan) if name else tuple(readings)


def _day(year: int, month: int, day: int) -> float:
    if year < 100:
        year += 1900 if year >= 69 else 2000
    try:
        return date(year, month, day).toordinal() - UNIX_EPOCH
    except ValueError:
        return np.nan


@lru_cache(maxsize=2**17)
def _time_of_day(text: str) -> float:
    """In days, less the offset of its zone. No text is midnight."""
    clock = _CLOCK.fullmatch(text.lower().rstrip())
    if clock is None:
        return np.nan if text else 0
    hour = int(clock["hour"])
    if clock["half"]:
        hour = hour % 12 + 12 * (clock["half"] == "p")
    minutes = hour * 60 + int(clock["minute"])
    if clock["sign"]:
        minutes -= int(clock["sign"] + "1") * (int(clock["zone"]) * 60 + int(clock["zone_minutes"] or 0))
    return (minutes * 60 + float((clock["second"] or "0").replace(",", "."))) / SECONDS_A_DAY
