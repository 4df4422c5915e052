"""A report as text, CSV, JSON, Markdown or BED. Rows are written as they come, and users' text stays text."""

import csv
import io
import re
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, groupby, islice
from operator import itemgetter
from typing import Any, TextIO

import msgspec
import numpy as np
from rich.cells import cell_len

import hmmcos
from hmmcos.errors import printable
from hmmcos.notation import guard
from hmmcos.report.columns import ITEMS_AT_ONCE, Columnar, Labelled, Track
from hmmcos.report.table import Column, Report, Row, Table

# A stream's columns are as wide as its first rows need; a later, wider cell pushes its own row out.
ROWS_TO_MEASURE = 2000
# More rows than this scroll past in any case, and drawing them would be slow.
MOST_DRAWN = 300
PLAIN_WIDTH, SCREEN_LINES = 80, 24
FEWEST_ROWS_SHOWN = 4


def write_text(report: Report, out: TextIO) -> None:
    """Aligned columns, which on a terminal are ruled and coloured."""
    screen = None
    write_title: Callable[[str], None] = partial(_write_paragraph, out=out)
    write_note = write_title
    if out.isatty():
        from hmmcos.report.terminal import Screen  # rich takes a while to import

        screen = Screen(out)
        write_title, write_note = screen.title, screen.note
    for i, table in enumerate(report.tables):
        out.write("\n" if i else "")
        if table.title:
            write_title(table.title)
        rows = iter(table.cells())
        if isinstance(table.rows, Columnar) and table.rows.widths:
            _write_grid(table, _widths(table, [[" " * width for width in table.rows.widths]]), rows, out)
        elif len(head := list(islice(rows, ROWS_TO_MEASURE))) <= MOST_DRAWN and screen:
            screen.grid(table, head)
        else:
            _write_grid(table, _widths(table, head), chain(head, rows), out)
        for note in table.notes:
            write_note(note)


def fits_across(table: Table) -> bool:
    """With the usual two spaces between its columns."""
    return _spare_width(_full_widths(table, table.cells())) >= 0


def rows_that_fit(table: Table, others: Sequence[Table]) -> int:
    """How many of its rows there is room for, on a screen that it shares with the others."""
    text = io.StringIO()
    write_text(Report({}, [], [*others, replace(table, rows=[])]), text)
    return max(FEWEST_ROWS_SHOWN, SCREEN_LINES - text.getvalue().count("\n"))


def on_one_screen(table: Table, others: Sequence[Table], both_ends: bool = False) -> Table:
    """With only its first rows, or its first and its last, if there is no room for all."""
    rows, room = list(table.cells()), rows_that_fit(table, others)
    if len(rows) <= max(room, FEWEST_ROWS_SHOWN + 2):
        return table
    shown = max(FEWEST_ROWS_SHOWN, room - 2)
    last = shown // 2 if both_ends else 0
    gap = ["...", *[""] * (len(table.columns) - 1)]
    columns = [column._replace(cell=itemgetter(c)) for c, column in enumerate(table.columns)]
    notes = [f"--details shows the other {len(rows) - shown:,} rows.", *table.notes]
    return Table(columns, [*rows[: shown - last], gap, *rows[len(rows) - last :]], table.title, notes)


def _write_paragraph(text: str, out: TextIO) -> None:
    lines = textwrap.wrap(printable(text), PLAIN_WIDTH, break_on_hyphens=False, break_long_words=False)
    out.writelines(line + "\n" for line in lines)


def _full_widths(table: Table, rows: Iterable[Sequence[str]]) -> list[int]:
    headers = [column.header for column in table.columns]
    return [max(cell_len(printable(cell)) for cell in cells) for cells in zip(headers, *rows, strict=True)]


def _spare_width(widths: Sequence[int]) -> int:
    """What is left of a line, with two spaces between the columns."""
    return PLAIN_WIDTH - sum(widths) - 2 * (len(widths) - 1)


def _widths(table: Table, head: Sequence[Sequence[str]]) -> list[int]:
    widths, last = _full_widths(table, head), table.columns[-1]
    # A last column of words may run long, and its rule need not.
    if last.is_text:
        widths[-1] = max(cell_len(last.header), widths[-1] + min(0, _spare_width(widths)))
    return widths


def _write_grid(table: Table, widths: Sequence[int], rows: Iterable[Sequence[str]], out: TextIO) -> None:
    headers = [column.header for column in table.columns]
    gap = "  " if _spare_width(widths) >= 0 else " "
    sizes = (-width if column.is_text else width for column, width in zip(table.columns, widths, strict=True))
    template = gap.join(f"%{size}s" for size in sizes)
    for row in chain([headers, ["-" * size for size in widths]], rows):
        text = "".join(row)
        if text.isascii() and text.isprintable():  # each character takes one place
            line = template % tuple(row)
        else:
            line = gap.join(map(_padded, row, widths, table.columns))
        out.write(line.rstrip() + "\n")


def _padded(cell: str, width: int, column: Column) -> str:
    cell = printable(cell)
    padding = " " * (width - cell_len(cell))
    return cell + padding if column.is_text else padding + cell


def _encodable(value: Any) -> Any:
    """An array or a path. Long ones are encoded in pieces, so that they never exist as Python objects all at once."""
    array = value.indices if isinstance(value, Labelled) else value

    def listed(part: Any) -> Any:
        if isinstance(value, Labelled):
            return [*map(value.labels.__getitem__, part.tolist())]
        return part.tolist()

    if array.size <= ITEMS_AT_ONCE:
        return listed(array)
    step = max(1, ITEMS_AT_ONCE * len(array) // array.size)
    pieces = (to_json(listed(array[at : at + step]))[1:-1] for at in range(0, len(array), step))
    return msgspec.Raw(b"[" + b",".join(pieces) + b"]")


# Infinities become null, which keeps the JSON strict.
to_json = msgspec.json.Encoder(enc_hook=_encodable).encode


def _json_text(value: Any) -> str:
    return to_json(value).decode()


def _json_rows(rows: Iterable[Row]) -> Iterator[str]:
    """Each text is a row, or several with commas between them."""
    if not isinstance(rows, Columnar):
        return map(_json_text, rows)
    keys = [("," if c else "{") + _json_text(name) + ":" for c, name in enumerate(rows.names)]
    return (text.removesuffix(",\n") for text in rows.texts(keys, "},\n", "null", _json_text))


def write_json(report: Report, out: TextIO) -> None:
    """One row per line, so that a diff or grep of the file is useful."""
    out.write(_json_text({"hmmcos": hmmcos.__version__, "settings": report.settings}).removesuffix("}"))
    for key, rows in {"rows": report.rows, **report.extra}.items():
        out.write(f',\n"{key}":[')
        for i, text in enumerate(_json_rows(rows)):
            out.write(",\n" if i else "\n")
            out.write(text)
        out.write("\n]")
    out.write("}\n")


def write_csv(report: Report, out: TextIO, separator: str = ",") -> None:
    """A list or mapping is one cell of JSON, and an unknown value is an empty cell."""
    writer = csv.writer(out, delimiter=separator, lineterminator="\n")
    if isinstance(report.rows, Columnar):
        writer.writerow(map(guard, report.rows.names))
        _write_csv_blocks(report.rows, out, separator)
        return
    for i, row in enumerate(report.rows):
        if not i:
            writer.writerow(map(guard, row))
        writer.writerow(map(_csv_cell, row.values()))


def write_tsv(report: Report, out: TextIO) -> None:
    write_csv(report, out, "\t")


def _write_csv_blocks(rows: Columnar, out: TextIO, separator: str) -> None:
    def label(text: str) -> str:
        text = guard(text)
        if separator in text or '"' in text or not text.isprintable():
            return '"' + text.replace('"', '""') + '"'
        return text

    out.writelines(rows.texts(["", *[separator] * (len(rows.names) - 1)], "\n", "", label))


def _csv_cell(value: Any) -> Any:
    if isinstance(value, str):
        return guard(value)
    if value is None or type(value) in (int, float):
        return value
    return _json_text(value)


_MARKDOWN = re.compile(r"[\\`*_\[\]<>|$&~#]|^[-+=](?= |$)|(?<=^\d)[.)](?= )")


def write_markdown(report: Report, out: TextIO) -> None:
    def escape(text: str) -> str:
        return _MARKDOWN.sub(r"\\\g<0>", printable(text))

    for i, table in enumerate(report.tables):
        gap = "\n" if i else ""
        if table.title:
            out.write(gap + f"**{escape(table.title.strip())}**\n")
            gap = "\n"
        out.write(gap + "| " + " | ".join(escape(column.header) for column in table.columns) + " |\n")
        out.write("|" + "|".join(":--" if column.is_text else "--:" for column in table.columns) + "|\n")
        out.writelines("| " + " | ".join(map(escape, row)) + " |\n" for row in table.cells())
        out.writelines(f"\n{escape(note)}\n" for note in table.notes)


# For a path this short, such as a read's, calling NumPy takes longer than a loop.
LONGEST_SHORT = 300

Segments = Iterable[tuple[int, int, int]]


def write_bed(report: Report, out: TextIO) -> None:
    """The runs of each row's path, by group: counted from 0, ends excluded. No run spans a hole in the track."""
    shown: dict[Sequence[str], list[str]] = {}
    for row in report.rows:
        path = row["path"]
        name, groups = _bed_field(path.track.chromosome), path.grouping[0]
        if groups not in shown:
            shown[groups] = [_bed_field(group) for group in groups]
        labels = shown[groups]
        for segments in _segments(path, path.track):
            out.write("".join([f"{name}\t{start}\t{end}\t{labels[i]}\n" for start, end, i in segments]))


def _segments(path: Labelled, track: Track) -> Iterator[Segments]:
    """The start, end and group of each, some at a time."""
    if len(path.indices) <= LONGEST_SHORT and track.spans is None:
        yield _few_segments(path, track)
        return
    bounds, runs, _ = path.runs(by_group=True)
    if track.spans is not None:
        after_holes = np.flatnonzero(track.spans[1:, 0] > track.spans[:-1, 1]) + 1
        cuts = np.union1d(bounds, after_holes)
        bounds, runs = cuts, runs[bounds.searchsorted(cuts[:-1], "right") - 1]
    for at in range(0, len(runs), ITEMS_AT_ONCE):
        starts, ends = track.bases(bounds[at : at + ITEMS_AT_ONCE + 1])
        yield zip(starts.tolist(), ends.tolist(), runs[at : at + ITEMS_AT_ONCE].tolist(), strict=True)


def _few_segments(path: Labelled, track: Track) -> Segments:
    start = track.first * track.bin_size
    for group, run in groupby(path.grouping[1].take(path.indices).tolist()):
        end = start + len(list(run)) * track.bin_size
        yield start, end, group
        start = end


def _bed_field(text: str) -> str:
    """BED readers split at any white space."""
    return printable("_".join(text.split())) or "_"
