"""Tables on a terminal, drawn by rich. Every string goes in as `Text`, so users' labels are never markup."""

import os
from collections.abc import Iterator, Sequence
from typing import TextIO

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from hmmcos.errors import printable
from hmmcos.report.table import Erratum, Headline, Shaded, Table

# A word longer than this may be folded, unless it is in a column of numbers.
LONGEST_KEPT_WORD = 20
# From dark to bright, in the 256 colours that terminals share.
SHADES = (17, 18, 19, 26, 33, 39, 81, 123)
ERRATUM_MARK = "†"


class Screen:
    def __init__(self, out: TextIO) -> None:
        plain = bool(os.environ.get("NO_COLOR"))
        self.console = Console(
            file=out, color_system=None if plain else "auto", markup=False, emoji=False, highlight=False
        )

    def title(self, text: str) -> None:
        self.console.print(Text(printable(text), "bold"))

    def note(self, text: str) -> None:
        self.console.print(_styled(text))

    def grid(self, table: Table, rows: Sequence[Sequence[str]]) -> None:
        """Words wrap, but a number is never cut: columns that do not fit go on in a further table."""
        cells = [[_styled(cell) for cell in row] for row in rows]
        headers = [Text(printable(column.header)) for column in table.columns]
        least, most = [], []
        for c, column in enumerate(table.columns):
            texts = [row[c].plain for row in cells]
            least.append(_narrowest(headers[c].plain, texts, column.is_text))
            most.append(max(map(cell_len, [headers[c].plain, *texts])))
        for shown in _side_by_side(least, self.console.width):
            widths = _fitted([least[c] for c in shown], [most[c] for c in shown], self.console.width - len(shown) + 1)
            is_roomy = sum(widths) + 2 * (len(shown) - 1) <= self.console.width
            grid = Grid(box=box.HORIZONTALS, padding=(0, int(is_roomy), 0, 0), pad_edge=False, show_edge=False)
            for c, width in zip(shown, widths, strict=True):
                side = "left" if table.columns[c].is_text else "right"
                grid.add_column(headers[c], justify=side, width=width, overflow="fold")  # type: ignore[arg-type]
            for row in cells:
                grid.add_row(*(row[c] for c in shown))
            self.console.print(grid, width=max(self.console.width, sum(widths) + len(shown) - 1), crop=False)


def _styled(cell: str) -> Text:
    text = printable(cell)
    if isinstance(cell, Erratum):
        return Text(ERRATUM_MARK + text, "yellow")
    if isinstance(cell, Shaded) and cell.share >= 0.005:
        level = min(int(cell.share**0.5 * len(SHADES)), len(SHADES) - 1)
        return Text(text, f"{'black' if level > 4 else 'bright_white'} on color({SHADES[level]})")
    return Text(text, "bold cyan" if isinstance(cell, Headline) else "")


def _narrowest(header: str, cells: Sequence[str], is_text: bool) -> int:
    """The width at which a column breaks no word and no number."""
    words = " ".join([header, *cells]).split() if is_text else header.split()
    widths = [min(cell_len(word), LONGEST_KEPT_WORD) for word in words]
    if not is_text:
        widths += map(cell_len, cells)
    return max([1, *widths])


def _side_by_side(widths: Sequence[int], screen: int) -> Iterator[list[int]]:
    """Columns that fit side by side, each group led by the first column."""
    group = [0]
    for c in range(1, len(widths)):
        if len(group) > 1 and sum(widths[shown] + 1 for shown in (*group, c)) - 1 > screen:
            yield group
            group = [0]
        group.append(c)
    yield group


def _fitted(least: Sequence[int], most: Sequence[int], room: int) -> list[int]:
    """The widths that columns want, with the widest narrowed until they fit."""
    for cap in range(min(max(most), room), 0, -1):
        widths = [max(low, min(high, cap)) for low, high in zip(least, most, strict=True)]
        if sum(widths) <= room:
            return widths
    return list(least)
