"""Numbers as people type them."""

import re
from decimal import Decimal

_DECIMAL = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,4})?"
_PLAIN = re.compile(_DECIMAL)
_RATIO = re.compile(rf"({_DECIMAL})\s*(?:%|/\s*({_DECIMAL}))")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}(?:[,_ ][0-9]{3})+")
_LONGEST = 400


def parse_number(text: str) -> float | None:
    """0.5, .5, 1e-3, 1/3 or 25%; None for anything else, NaN and infinity included."""
    if len(text) > _LONGEST:
        return None
    if _PLAIN.fullmatch(text):
        return float(text)
    if not (ratio := _RATIO.fullmatch(text)):
        return None
    if ratio[2] is None:
        return float(Decimal(ratio[1]) / 100)  # in decimal, so that 7% is the very same float as 0.07
    return float(ratio[1]) / float(ratio[2]) if float(ratio[2]) else None


def parse_whole(text: str) -> int | None:
    """1000, 1e3, or digits grouped in threes."""
    text = re.sub("[,_ ]", "", text) if _GROUPED.fullmatch(text) else text
    if len(text) > _LONGEST or not _PLAIN.fullmatch(text) or abs(float(text)) > 1e30:
        return None
    value = Decimal(text)
    return int(value) if value == int(value) else None


def dotted(cell: str) -> str:
    """With a decimal point in place of a decimal comma."""
    return cell.replace(",", ".") if cell.count(",") == 1 and "." not in cell and " " not in cell.strip(" %") else cell
