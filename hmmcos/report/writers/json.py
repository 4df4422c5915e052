"""Rows as JSON, written as they come."""

from collections.abc import Iterator
from typing import Any, TextIO

import msgspec

import hmmcos
from hmmcos.report.columns import ITEMS_AT_ONCE, Columnar, Labelled
from hmmcos.report.table import Report


def _plain(value: Any) -> Any:
    """Long lists are encoded in pieces, so that they never exist as Python objects all at once."""
    array = value.indices if isinstance(value, Labelled) else value

    def listed(part: Any) -> Any:
        return [*map(value.labels.__getitem__, part.tolist())] if isinstance(value, Labelled) else part.tolist()

    if array.size <= ITEMS_AT_ONCE:
        return listed(array)
    step = max(1, ITEMS_AT_ONCE * len(array) // array.size)
    pieces = (to_json(listed(array[at : at + step]))[1:-1] for at in range(0, len(array), step))
    return msgspec.Raw(b"[" + b",".join(pieces) + b"]")


# Infinities become null, which keeps the JSON strict.
to_json = msgspec.json.Encoder(enc_hook=_plain).encode


def _text(value: Any) -> str:
    return to_json(value).decode()


def _blocks(rows: Columnar) -> Iterator[str]:
    keys = [("," if c else "{") + _text(name) + ":" for c, name in enumerate(rows.names)]
    return (text.removesuffix(",\n") for text in rows.texts(keys, "},\n", "null", _text))


def write_json(report: Report, out: TextIO) -> None:
    """One row per line, so that a diff or grep of the file is useful."""
    out.write(to_json({"hmmcos": hmmcos.__version__, "settings": report.settings}).decode()[:-1])
    for key, rows in {"rows": report.rows, **report.extra}.items():
        out.write(f',\n"{key}":[')
        for i, text in enumerate(_blocks(rows) if isinstance(rows, Columnar) else map(_text, rows)):
            out.write(",\n" if i else "\n")
            out.write(text)
        out.write("\n]")
    out.write("}\n")
