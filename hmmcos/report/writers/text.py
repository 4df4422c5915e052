"""Tables as aligned text."""

import os
import shutil
import textwrap
from collections.abc import Sequence
from itertools import chain, islice
from typing import TextIO

import click
from rich.cells import cell_len

from hmmcos.errors import printable
from hmmcos.report.table import Column, Report, Table

# A stream's columns are as wide as its first rows need; a later, wider cell pushes its own row out.
ROWS_TO_MEASURE = 2000
PLAIN_WIDTH = 80


def write_terminal(report: Report, out: TextIO) -> None:
    on_screen = out.isatty()
    width = shutil.get_terminal_size().columns if on_screen else PLAIN_WIDTH
    emphasis = on_screen and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"

    def paragraph(text: str, bold: bool = False) -> None:
        for line in textwrap.wrap(printable(text), max(width, 20), break_on_hyphens=False, break_long_words=False):
            out.write((click.style(line, bold=True) if bold and emphasis else line) + "\n")

    for i, table in enumerate(report.tables):
        out.write("\n" if i else "")
        paragraph(table.title, bold=True)
        _write_grid(table, out, width, fold=on_screen)
        for note in table.notes:
            paragraph(note)


def _write_grid(table: Table, out: TextIO, width: int, fold: bool) -> None:
    rows = ([printable(cell) for cell in row] for row in table.cells())
    head = [[printable(column.header) for column in table.columns], *islice(rows, ROWS_TO_MEASURE)]
    widths = [max(map(cell_len, cells)) for cells in zip(*head, strict=True)]
    # A last column of words may run long, and is left to the terminal to wrap.
    if table.columns[-1].is_text:
        widths[-1] = max(cell_len(head[0][-1]), min(widths[-1], width - sum(widths[:-1]) - 2 * len(widths) + 2))
    gap = "  " if sum(widths) + 2 * (len(widths) - 1) <= width else " "
    head.insert(1, ["-" * size for size in widths])
    fold = fold and len(head) < ROWS_TO_MEASURE
    for i, shown in enumerate(_panels(widths, width) if fold else [range(len(widths))]):
        out.write("\n" if i else "")
        for row in chain(head, rows):
            out.write(gap.join(_pad(row[c], widths[c], table.columns[c]) for c in shown).rstrip() + "\n")


def _panels(widths: Sequence[int], width: int) -> list[Sequence[int]]:
    """Columns dealt into tables that fit the screen, each led by the first column. No number is ever cut."""
    panels = [[0]]
    for c in range(1, len(widths)):
        if len(panels[-1]) > 1 and sum(widths[shown] + 1 for shown in panels[-1]) + widths[c] > width:
            panels.append([0])
        panels[-1].append(c)
    return list(panels)


def _pad(cell: str, width: int, column: Column) -> str:
    padding = " " * (width - (len(cell) if cell.isascii() else cell_len(cell)))
    return cell + padding if column.is_text else padding + cell
