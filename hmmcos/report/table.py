"""What a command has to say: rows for programs, tables for people, and the formats they are written in."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple, TextIO

if TYPE_CHECKING:
    from matplotlib.figure import Figure


Row = Mapping[str, Any]


class Headline(str):
    """The answer to the command's question. Like the two below, it is plain text except on a terminal."""


class Erratum(str):
    """A figure that was published wrongly."""


class Shaded(str):
    """A cell of a matrix, which is the brighter the larger its `share` is."""

    share: float

    def __new__(cls, text: str, share: float) -> "Shaded":
        cell = super().__new__(cls, text)
        cell.share = share
        return cell


class Column(NamedTuple):
    """`cell` makes the text from a row; numbers are aligned right, and `is_text` columns left."""

    header: str
    cell: Callable[[Any], str]
    is_text: bool = False


@dataclass
class Table:
    """`rows` may be a stream. Writers read `notes` after it, so a stream may add to them."""

    columns: Sequence[Column]
    rows: Iterable[Any]
    title: str = ""
    notes: list[str] = field(default_factory=list)

    def cells(self) -> Iterable[list[str]]:
        return ([column.cell(row) for column in self.columns] for row in self.rows)


@dataclass
class Report:
    """JSON and CSV show `rows`, and JSON `settings` and `extra` too; other text shows `tables`."""

    settings: Row
    rows: Iterable[Row]
    tables: Iterable[Table]
    extra: Row = field(default_factory=dict)
    draw: "Callable[[Figure], None] | None" = None


def without_blanks(columns: Sequence[Column], rows: Sequence[Any]) -> list[Column]:
    return [column for column in columns if any(map(column.cell, rows))]


def text_table(headers: Sequence[str], rows: Iterable[Sequence[str]], title: str = "", text: int = 1) -> Table:
    """A table of ready-made cells, of which the first `text` are words."""
    return Table([Column(header, itemgetter(i), i < text) for i, header in enumerate(headers)], rows, title)


class Format(NamedTuple):
    """`writer` is `module:function`, so that `--help` need not import it. Most formats suit every command's report."""

    suffix: str
    writer: str
    suits_every_report: bool = True

    def write(self, report: Report, out: TextIO) -> None:
        writer: Callable[[Report, TextIO], None] = resolve_name(self.writer)
        writer(report, out)


FORMATS = {
    "table": Format("txt", "hmmcos.report.writers:write_text"),
    "csv": Format("csv", "hmmcos.report.writers:write_csv"),
    "tsv": Format("tsv", "hmmcos.report.writers:write_tsv"),
    "json": Format("json", "hmmcos.report.writers:write_json"),
    "markdown": Format("md", "hmmcos.report.writers:write_markdown"),
    "latex": Format("tex", "hmmcos.report.latex:write_latex"),
    "bed": Format("bed", "hmmcos.report.writers:write_bed", suits_every_report=False),
}
PLOT_FORMATS = ("png", "svg", "pdf")
