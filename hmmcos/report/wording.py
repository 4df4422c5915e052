"""Figures and phrases as reports print them."""

import math
from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache

from hmmcos.intervals import Estimate
from hmmcos.model.scenario import Scenario

ASSUMED_UNIFORM = "Uniform transitions were assumed"
SLIGHT_GAP, LARGE_GAP = 0.01, 0.05
# What a figure from data is for, by the units that its interval rests on.
PURPOSES = {
    "subjects": "new subjects",
    "sequences": "new sequences like these, but not for new subjects",
    "steps": "more of the same sequences, but not for new sequences or new subjects",
}


class Percent(str):
    """A percentage that keeps its `value`, so that a typeset column can have one number of decimals."""

    value: float


class Unrounded(str):
    """A number with all its digits, to which zeros may be added."""


def fixed(value: float | None, decimals: int) -> str:
    """Halves round up, as in the paper; an unknown value is a blank."""
    if value is None:
        return ""
    units = math.floor(abs(value) * 10**decimals + 0.5 + 1e-9)
    return f"{(units if value > 0 else -units) / 10**decimals:.{decimals}f}"


def percent(value: float | None, decimals: int = 1) -> str:
    if value is None:
        return ""
    text = Percent(fixed(100 * value, decimals) + "%")
    text.value = value
    return text


def accuracy_percent(error_rate: float, decimals: int = 1) -> str:
    """With as many more digits as it takes to show a small error rate: 100% means no errors at all."""
    if 0 < error_rate < 1e-13:
        return ">99.99999999999%"
    if 0 < error_rate < 10 ** -(decimals + 2):
        decimals = -math.floor(math.log10(error_rate) + 0.01) - 1
    return percent(1 - error_rate, decimals)


def estimate_percent(estimate: Estimate, decimals: int = 1) -> str:
    """Where all that is known of a small error rate is a bound, only the bound is shown."""
    if estimate.most_errors > 2 * estimate.error_rate and (estimate.most_errors < 1e-3 or not estimate.error_rate):
        return ">" + accuracy_percent(estimate.most_errors, decimals).removeprefix(">")
    return accuracy_percent(estimate.error_rate, decimals)


def interval_text(estimate: Estimate) -> str:
    return f"95% interval {percent(estimate.low, 2)} to {percent(estimate.high, 2)}"


def points(value: float | None, decimals: int = 1, signed: bool = False) -> str:
    """A difference of accuracies, in percentage points."""
    text = "" if value is None else fixed(100 * value, decimals)
    return "+" + text if signed and text and not text.startswith("-") else text


def plus_or_minus(margin: float) -> str:
    """In percentage points, to two digits."""
    return f"+/-{plain_digits(100 * margin)}"


def size_of_gap(difference: float) -> str:
    """Such as "much lower, by 12.3 points"."""
    size, side = abs(difference), "lower" if difference < 0 else "higher"
    if size < SLIGHT_GAP:
        return f"slightly {side}, by {plain_digits(100 * size)} points"
    return f"{'much ' if size >= LARGE_GAP else ''}{side}, by {points(size)} points"


def plain_digits(number: float, digits: int = 2) -> str:
    """To that many significant digits, with no exponent."""
    return format(Decimal(f"{number:.{digits}g}"), ",f")


def roughly(number: float) -> str:
    """A large number, to three digits."""
    number = float(f"{number:.3g}")
    if number >= 1e15:
        return f"10^{math.floor(math.log10(number))}"
    for word, size in (("trillion", 1e12), ("billion", 1e9), ("million", 1e6)):
        if number >= size:
            return f"{number / size:g} {word}"
    return f"{number:,g}"


def count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def amount_read(steps: int, sequences: int, subjects: int | None = None) -> str:
    """Such as "42 sequences of 21 subjects (13,000 steps)"."""
    of_subjects = f" of {count(subjects, 'subject')}" if subjects else ""
    return f"{count(sequences, 'sequence')}{of_subjects} ({count(steps, 'step')})"


def listing(names: Sequence[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


@lru_cache(maxsize=1024, typed=True)
def setting_text(value: object, digits: int = 6) -> str:
    """A third is 1/3, and 0.9999999 is not 1."""
    if not isinstance(value, float):
        return "" if value is None else str(value)
    if float(f"{value:g}") == value:
        return Unrounded(f"{value:g}")
    simple = Fraction(value).limit_denominator(100)
    # The values of a range are rounded to 12 digits.
    if value in (float(simple), float(f"{float(simple):.12g}")):
        return str(simple)
    if 0.999 < value < 1:
        digits = max(digits, 12)
    return f"{value:.{digits}g}"


def supported_decimals(margin: float) -> int:
    """The decimals of a percentage whose last digit is the first digit of its margin."""
    if not margin:
        return 0
    rounded_points = float(f"{100 * margin:.2g}")
    return max(0, -math.floor(math.log10(rounded_points)))


def assumptions(scenario: Scenario) -> list[str]:
    return [f"{ASSUMED_UNIFORM}."] if scenario.assumed_uniform else []
