"""Tables as text: ruled on a terminal, and plain and streaming anywhere else."""

import textwrap
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from typing import TextIO

from rich.cells import cell_len

from hmmcos.errors import printable
from hmmcos.report.table import Column, Report, Table

# A stream's columns are as wide as its first rows need; a later, wider cell pushes its own row out.
ROWS_TO_MEASURE = 2000
# More rows than this scroll past in any case, and drawing them would be slow.
MOST_DRAWN = 300
PLAIN_WIDTH = 80


def write_text(report: Report, out: TextIO) -> None:
    screen = None
    if out.isatty():
        from hmmcos.report.writers.terminal import Screen  # rich takes a while to import

        screen = Screen(out)
    for i, table in enumerate(report.tables_for(screen=screen is not None)):
        out.write("\n" if i else "")
        if table.title:
            screen.title(table.title) if screen else _write_paragraph(table.title, out)
        rows = iter(table.cells())
        head = list(islice(rows, ROWS_TO_MEASURE))
        if screen and len(head) <= MOST_DRAWN:
            screen.grid(table, head)
        else:
            _write_grid(table, head, rows, out)
        for note in table.notes:
            screen.note(note) if screen else _write_paragraph(note, out)


def _write_paragraph(text: str, out: TextIO) -> None:
    lines = textwrap.wrap(printable(text), PLAIN_WIDTH, break_on_hyphens=False, break_long_words=False)
    out.writelines(line + "\n" for line in lines)


def _write_grid(table: Table, head: Sequence[Sequence[str]], rest: Iterable[Sequence[str]], out: TextIO) -> None:
    headers = [column.header for column in table.columns]
    widths = [max(cell_len(printable(cell)) for cell in cells) for cells in zip(headers, *head, strict=True)]
    # A last column of words may run long, and its rule need not.
    if table.columns[-1].is_text:
        room = PLAIN_WIDTH - sum(widths[:-1]) - 2 * len(widths) + 2
        widths[-1] = max(cell_len(headers[-1]), min(widths[-1], room))
    gap = "  " if sum(widths) + 2 * (len(widths) - 1) <= PLAIN_WIDTH else " "
    for row in chain([headers, ["-" * size for size in widths]], head, rest):
        out.write(gap.join(map(_padded, row, widths, table.columns)).rstrip() + "\n")


def _padded(cell: str, width: int, column: Column) -> str:
    cell = printable(cell)
    padding = " " * (width - (len(cell) if cell.isascii() else cell_len(cell)))
    return cell + padding if column.is_text else padding + cell
