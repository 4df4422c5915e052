"""Numbers as people type them, and labels as spreadsheets must be given them."""

import re
from decimal import Decimal

_DECIMAL = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,4})?"
_PLAIN = re.compile(_DECIMAL)
_RATIO = re.compile(rf"({_DECIMAL})\s*(?:%|/\s*({_DECIMAL}))")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}(?:[,_ ][0-9]{3})+")
_LONGEST = 400
_FORMULA = re.compile(r"'*(?:[=@\s]|[+-](?![0-9.]*$))")


def parse_number(text: str) -> float | None:
    """0.5, .5, 1e-3, 1/3 or 25%; None for anything else, NaN and infinity included."""
    if len(text) > _LONGEST:
        return None
    if _PLAIN.fullmatch(text):
        return float(text)
    ratio = _RATIO.fullmatch(text)
    if not ratio:
        return None
    numerator, denominator = ratio.groups()
    if denominator is None:
        return float(Decimal(numerator) / 100)  # in decimal, so that 7% is the very same float as 0.07
    return float(numerator) / float(denominator) if float(denominator) else None


def parse_whole(text: str) -> int | None:
    """1000, 1e3, or digits grouped in threes."""
    if _GROUPED.fullmatch(text):
        text = re.sub("[,_ ]", "", text)
    if len(text) > _LONGEST or not _PLAIN.fullmatch(text) or abs(float(text)) > 1e30:
        return None
    value = Decimal(text)
    return int(value) if value == int(value) else None


def with_decimal_point(cell: str) -> str:
    """0,5 becomes 0.5."""
    if cell.count(",") == 1 and "." not in cell and " " not in cell.strip(" %"):
        return cell.replace(",", ".")
    return cell


def guard(text: str) -> str:
    """An apostrophe keeps a cell from being a formula, or losing its leading space. Signs and numbers need none."""
    return "'" + text if _FORMULA.match(text) else text


def unguard(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
