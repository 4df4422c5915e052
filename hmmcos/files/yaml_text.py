"""What is done to a file's text before the YAML parser sees it. No line changes its number."""

import codecs
import json
import re
from typing import NamedTuple

import msgspec
import numpy as np

from hmmcos import limits
from hmmcos.arrays import Floats

ROW_TAG = "!hmmcos-row-"
NULL_TAG = "!hmmcos-null"
_LIST = msgspec.json.Decoder(list[float])
_TOUCHING = re.compile(rb",[0-9]")
_APART = re.compile(rb",\s")
_STRING_OR_NULL = re.compile(rb'("(?:[^"\\]++|\\.)*+")(?:(\s+):)?|null')


class Row(NamedTuple):
    text: memoryview
    numbers: Floats


def parse_list(text: bytes) -> Floats | None:
    """Many numbers at once, if they are a list such as [0.5, 1e-3] in JSON's strict form."""
    try:
        numbers = _LIST.decode(text)
    except (msgspec.DecodeError, ValueError):
        return None
    return np.fromiter(numbers, float, len(numbers))


def without_rows(content: bytes) -> tuple[bytes, dict[str, Row]]:
    """Takes out each list of plain numbers, which the parser would be 15 times as slow on, and leaves a tagged `[]`."""
    view, rows, pieces = memoryview(content), dict[str, Row](), list[bytes]()
    copied = end = values = 0
    while values <= limits.FILE_VALUES and (closing := content.find(b"]", end)) >= 0:
        start, end = content.rfind(b"[", end, closing), closing + 1
        if start >= 0 and (numbers := _plain_row(content[start:end])) is not None:
            rows[tag := f"{ROW_TAG}{len(rows)}"] = Row(view[start + 1 : closing], numbers)
            breaks = content.count(b"\n", start, end) if content.find(b"\n", start, end) >= 0 else 0
            pieces += [content[copied:start], tag.encode(), b" [", b"\n" * breaks, b"]"]
            copied, values = end, values + len(numbers)
    return b"".join([*pieces, content[copied:]]), rows


def _plain_row(text: bytes) -> Floats | None:
    if len(text) > 2 * limits.SYMBOLS and text.count(b",") >= limits.SYMBOLS:
        return None
    numbers = parse_list(text)
    if numbers is None or not len(numbers):
        return None
    # Decimal commas make whole numbers, unevenly spaced: [0,5, 0,5]. They are left for the parser to point out.
    return None if numbers.max() >= 1 and _TOUCHING.search(text) and _APART.search(text) else numbers


def is_json(content: bytes) -> bool:
    try:
        msgspec.json.decode(content.removeprefix(codecs.BOM_UTF8), type=dict[str, msgspec.Raw])
    except (msgspec.DecodeError, ValueError, RecursionError):
        return False
    return True


def json_as_yaml(content: bytes) -> bytes:
    """JSON is YAML but for null, surrogate pairs, some raw characters, and a line break before a colon."""

    def respelt(token: re.Match[bytes]) -> bytes:
        if token[1] is None:
            return NULL_TAG.encode() + b' ""'
        text: bytes = json.loads(token[1]).encode("unicode_escape").replace(b'"', b'\\"')
        return b'"' + text + b'"' + (b":" + token[2] if token[2] else b"")

    return _STRING_OR_NULL.sub(respelt, content)
