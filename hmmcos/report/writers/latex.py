"""Tables as LaTeX, in which users' text stays text."""

import re
from typing import TextIO

from hmmcos.errors import printable
from hmmcos.report.table import Report

MOST_AT_FULL_SIZE = 8

_LATEX = str.maketrans(
    {sign: "\\" + sign for sign in "&%$#_{}"}
    | {"[": "{[}", "]": "{]}", "*": "{*}", "`": r"\textasciigrave{}", '"': r"\texttt{\char34}"}
    | {
        sign: rf"\text{name}{{}}"
        for sign, name in zip(
            "\\~^<>|", ("backslash", "asciitilde", "asciicircum", "less", "greater", "bar"), strict=True
        )
    }
)


def write_latex(report: Report, out: TextIO) -> None:
    def escape(text: str) -> str:
        return re.sub("-(?=-)", "-{}", printable(text).translate(_LATEX)).replace("+/-", r"$\pm$")

    out.write("% Needs \\usepackage{booktabs}.\n")
    for table in report.tables:
        out.write("\\begin{table}[htbp]\n\\centering\n")
        if table.title:
            out.write(f"\\caption{{{escape(table.title)}}}\n")
        if len(table.columns) > MOST_AT_FULL_SIZE:
            out.write("\\footnotesize\\setlength{\\tabcolsep}{3pt}\n")
        alignment = "".join("l" if column.is_text else "r" for column in table.columns)
        out.write(f"\\begin{{tabular}}{{{alignment}}}\n\\toprule\n")
        out.write(" & ".join(escape(column.header) for column in table.columns) + " \\\\\n\\midrule\n")
        out.writelines(" & ".join(map(escape, row)) + " \\\\\n" for row in table.cells())
        out.write("\\bottomrule\n\\end{tabular}\n")
        out.writelines(f"\\par\\smallskip{{\\footnotesize {escape(note)}\\par}}\n" for note in table.notes)
        out.write("\\end{table}\n")
