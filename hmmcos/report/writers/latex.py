"""Tables as LaTeX, in which users' text stays text."""

import re
import unicodedata
from collections import Counter
from typing import TextIO

from hmmcos.errors import printable
from hmmcos.report.table import Report

MOST_AT_FULL_SIZE = 8

_MINUS = re.compile(r"(?<![^\s(])-(?=[0-9]|inf\b)")
_POWER = re.compile(r"(?<=[0-9])e([+-][0-9]+)")
_RANGE = re.compile(r"(?<=[0-9%])-(?=[0-9])")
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
    out.write("% Needs \\usepackage{booktabs}.\n")
    labels: Counter[str] = Counter()
    for table in report.tables_for(screen=False):
        out.write("\\begin{table}[htbp]\n\\centering\n")
        if table.title:
            out.write(f"\\caption{{{_text(table.title)}}}\n\\label{{tab:{_label(table.title, labels)}}}\n")
        if len(table.columns) > MOST_AT_FULL_SIZE:
            out.write("\\footnotesize\\setlength{\\tabcolsep}{3pt}\n")
        alignment = "".join("l" if column.is_text else "r" for column in table.columns)
        out.write(f"\\begin{{tabular}}{{{alignment}}}\n\\toprule\n")
        out.write(" & ".join(_text(column.header) for column in table.columns) + " \\\\\n\\midrule\n")
        setters = [_text if column.is_text else _figure for column in table.columns]
        for row in table.cells():
            out.write(" & ".join(typeset(cell) for typeset, cell in zip(setters, row, strict=True)) + " \\\\\n")
        out.write("\\bottomrule\n\\end{tabular}\n")
        out.writelines(f"\\par\\smallskip{{\\footnotesize {_note(note)}\\par}}\n" for note in table.notes)
        out.write("\\end{table}\n")


def _text(text: str) -> str:
    return re.sub("-(?=-)", "-{}", printable(text).translate(_LATEX)).replace("+/-", r"$\pm$")


def _note(text: str) -> str:
    return _MINUS.sub("$-$", _text(text))


def _figure(cell: str) -> str:
    """Signs, powers of ten and ranges as a typesetter would have them."""
    text = _POWER.sub(lambda found: rf"$\times10^{{{int(found[1])}}}$", _note(cell))
    return _RANGE.sub("--", text).replace(r"\textasciitilde{}", r"$\sim$")


def _label(title: str, used: Counter[str]) -> str:
    """The title's ASCII words, which any engine takes; numbered if an earlier table had the same."""
    words = re.findall("[a-z0-9]+", re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", title.lower())))
    label = "-".join(words) or "table"
    used[label] += 1
    return label if used[label] == 1 else f"{label}-{used[label]}"
