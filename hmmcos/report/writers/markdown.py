"""Tables as Markdown, in which users' text stays text."""

import re
from typing import TextIO

from hmmcos.errors import printable
from hmmcos.report.table import Report

_MARKDOWN = re.compile(r"[\\`*_\[\]<>|$&~#]|^[-+=](?= |$)|(?<=^\d)[.)](?= )")


def write_markdown(report: Report, out: TextIO) -> None:
    def escape(text: str) -> str:
        return _MARKDOWN.sub(r"\\\g<0>", printable(text))

    for i, table in enumerate(report.tables_for(screen=False)):
        gap = "\n" if i else ""
        if table.title:
            out.write(gap + f"**{escape(table.title.strip())}**\n")
            gap = "\n"
        out.write(gap + "| " + " | ".join(escape(column.header) for column in table.columns) + " |\n")
        out.write("|" + "|".join(":--" if column.is_text else "--:" for column in table.columns) + "|\n")
        out.writelines("| " + " | ".join(map(escape, row)) + " |\n" for row in table.cells())
        out.writelines(f"\n{escape(note)}\n" for note in table.notes)
