"""The output formats. `--help` reads this table, so a writer is imported only when it is used."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import TYPE_CHECKING, NamedTuple, TextIO

if TYPE_CHECKING:
    from hmmcos.report.table import Report


class Format(NamedTuple):
    """`writer` is `module:function`. A format that suits every report is offered by every command."""

    suffix: str
    writer: str
    suits_every_report: bool = True

    def write(self, report: "Report", out: TextIO) -> None:
        writer: Callable[[Report, TextIO], None] = resolve_name(self.writer)
        writer(report, out)


FORMATS = {
    "table": Format("txt", "hmmcos.report.writers:write_text"),
    "csv": Format("csv", "hmmcos.report.writers:write_csv"),
    "tsv": Format("tsv", "hmmcos.report.writers:write_tsv"),
    "json": Format("json", "hmmcos.report.writers:write_json"),
    "markdown": Format("md", "hmmcos.report.writers:write_markdown"),
    "latex": Format("tex", "hmmcos.report.writers:write_latex"),
    "bed": Format("bed", "hmmcos.report.writers:write_bed", suits_every_report=False),
}
PLOT_FORMATS = ("png", "svg", "pdf")
