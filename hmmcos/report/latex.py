"""A report as LaTeX tables that fit the page. Users' text stays text."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import multimode
from typing import NamedTuple, TextIO

from hmmcos.errors import printable
from hmmcos.report.table import Erratum, Report, Table
from hmmcos.report.wording import Percent, Unrounded, percent

# Widths are in ems of the table's type. The text of the `article` class is 345 points wide.
LINE, SMALL_LINE = 34.0, 40.0
GAP, SMALL_GAP = 1.2, 0.71
WIDEST_COLUMN = 18.0
WIDEST_HEADER = 7.0
# A float cannot break, so it must leave room on its page for a caption and notes.
MOST_LINES_IN_FLOAT = 30
# The caption of a study whose title is only a number, such as "Table 2".
UNTITLED_STUDY = "Decoding accuracy by scenario"

_WIDTHS = dict.fromkeys(" .,:;!'()[]|-fijlrtI", 0.36) | dict.fromkeys("%+<>=~#&@mw", 0.84) | dict.fromkeys("MW", 1.03)
_DAGGER = r"$^\dagger$"
_DECIMAL = re.compile(r"[~<>+-]?[0-9,]+(?:\.([0-9]+))?%?")
_OWN_NUMBER = re.compile(r"^Table [0-9]+(?:[:.] +|$)")
_MINUS = re.compile(r"(?<![^\s(])-(?=[0-9]|inf\b)")
_POWER = re.compile(r"(?<=[0-9])e([+-][0-9]+)")
_RANGE = re.compile(r"(?<=[0-9%])-(?=[0-9])")
_LONG_WORD = re.compile(r"(\S{16,})")
# pdfLaTeX stops at Greek in text. A letter that stands apart from others is a symbol, which mathematics has.
_GREEK_SYMBOL = re.compile(r"(?<![Ά-ώ])[α-ξπρσ-ωΓΔΘΛΞΠΣΥΦΨΩ](?![Ά-ώ])")  # noqa: RUF001
_ESCAPES = str.maketrans(
    {sign: "\\" + sign for sign in "&%$#_{}"}
    | {"[": "{[}", "]": "{]}", "*": "{*}", "`": r"\textasciigrave{}", '"': r"\texttt{\char34}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"\N{MINUS SIGN}": "$-$", "≤": r"$\leq$", "≥": r"$\geq$"}
)


class _Column(NamedTuple):
    """A column in LaTeX: its entry in the table's preamble, its header and its cells."""

    alignment: str
    header: str
    cells: list[str]
    width: float
    lines: int


def write_latex(report: Report, out: TextIO) -> None:
    """A short table floats and a long one breaks across pages. A wide one is set smaller, and then in parts."""
    out.write("% Needs \\usepackage{array,booktabs,graphicx,longtable}.\n")
    labels: Counter[str] = Counter()
    for table in report.tables:
        rows = list(table.cells())
        columns = [
            _column(column.header, [row[i] for row in rows], column.is_text) for i, column in enumerate(table.columns)
        ]
        is_small = _width_of(columns, GAP) > LINE
        parts = list(_parts(columns))
        caption = _caption(table, labels)
        notes = [_DAGGER * isinstance(note, Erratum) + _signed(_breakable(note)) for note in table.notes]
        lines = sum(max(column.lines for column in part) + 2 for part in parts)
        write = _write_float if lines <= MOST_LINES_IN_FLOAT else _write_long
        write(parts, caption, is_small, notes, out)


def _write_float(parts: list[list[_Column]], caption: str, is_small: bool, notes: list[str], out: TextIO) -> None:
    out.write("\\begin{table}[htbp]\n\\centering\n")
    if caption:
        out.write(caption + "\n\\smallskip\n")
    out.write(_size(is_small))
    for i, part in enumerate(parts):
        # The journal's column may be narrower than the widths here allow for.
        out.write(
            "\\par\\medskip\n" * bool(i) + "\\resizebox{\\ifdim\\width>\\linewidth\\linewidth\\else\\width\\fi}{!}{%\n"
        )
        out.write(f"\\begin{{tabular}}{_preamble(part)}\n{_head(part)}")
        out.writelines(_body(part))
        out.write("\\bottomrule\n\\end{tabular}}\n")
    out.write(_notes(notes) + "\\end{table}\n")


def _write_long(parts: list[list[_Column]], caption: str, is_small: bool, notes: list[str], out: TextIO) -> None:
    out.write("\\begingroup\n\\setlength{\\LTcapwidth}{\\linewidth}\\setlength{\\LTpost}{0pt}\n" + _size(is_small))
    continued = "\\caption[]{(continued)}\\\\\n" if caption else ""
    for i, part in enumerate(parts):
        # Every longtable takes a number, even one that goes on from the last or has no caption.
        if i or not caption:
            out.write("\\addtocounter{table}{-1}\n")
        out.write(f"\\begin{{longtable}}{_preamble(part)}\n")
        if caption and not i:
            out.write(f"{caption}\\\\\n{_head(part)}\\endfirsthead\n")
        out.write(f"{continued}{_head(part)}\\endhead\n\\bottomrule\n\\endfoot\n")
        out.writelines(_body(part))
        out.write("\\end{longtable}\n")
    out.write(_notes(notes) + "\\endgroup\\bigskip\n")


def _size(is_small: bool) -> str:
    return "\\footnotesize\\setlength{\\tabcolsep}{3pt}\n" if is_small else ""


def _preamble(part: Sequence[_Column]) -> str:
    return "{@{}" + "".join(column.alignment for column in part) + "@{}}"


def _head(part: Sequence[_Column]) -> str:
    return "\\toprule\n" + " & ".join(column.header for column in part) + " \\\\\n\\midrule\n"


def _body(part: Sequence[_Column]) -> Iterator[str]:
    return (" & ".join(row) + " \\\\\n" for row in zip(*(column.cells for column in part), strict=True))


def _notes(notes: Sequence[str]) -> str:
    return "".join(f"\\par\\smallskip{{\\footnotesize\\raggedright {note}\\par}}\n" for note in notes)


def _caption(table: Table, labels: Counter[str]) -> str:
    """LaTeX numbers tables itself, so a title loses its own number."""
    if not table.title:
        return ""
    title = _OWN_NUMBER.sub("", table.title.strip()) or UNTITLED_STUDY
    return f"\\caption{{{_breakable(title)}}}\\label{{tab:{_label(table.title, labels)}}}"


def _label(title: str, used: Counter[str]) -> str:
    """The title's ASCII words, which any engine takes; numbered if an earlier table had the same."""
    words = re.findall("[a-z0-9]+", re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", title.lower())))
    label = "-".join(words) or "table"
    used[label] += 1
    return label if used[label] == 1 else f"{label}-{used[label]}"


def _parts(columns: list[_Column]) -> Iterator[list[_Column]]:
    """As many columns as fit a line. Each part starts with the first column, or with numbers if that has repeats."""
    names = columns[0].cells
    if _width_of(columns, SMALL_GAP) > SMALL_LINE and len(set(names)) < len(names):
        columns = [_column("Row", [str(i + 1) for i in range(len(names))], is_text=False), *columns]
    part = columns[:1]
    for column in columns[1:]:
        if len(part) > 1 and _width_of([*part, column], SMALL_GAP) > SMALL_LINE:
            yield part
            part = columns[:1]
        part.append(column)
    yield part


def _width_of(columns: Sequence[_Column], gap: float) -> float:
    return sum(column.width for column in columns) + gap * (len(columns) - 1)


def _width(text: str) -> float:
    """An estimate for Computer Modern, which is wider than most journals' type."""
    return sum(_WIDTHS.get(sign) or (0.5 if sign.isascii() and not sign.isupper() else 0.78) for sign in text)


def _column(header: str, cells: list[str], is_text: bool) -> _Column:
    marks = [isinstance(cell, Erratum) for cell in cells]
    if not is_text:
        cells = _with_even_decimals(cells)
    widths = [_width(cell) for cell in cells]
    blanks = [""] * len(cells) if is_text else _blanks(cells)
    width = max([_width(header), *(each + _width(blank) for each, blank in zip(widths, blanks, strict=True))])
    if width > WIDEST_COLUMN:
        width = min(WIDEST_COLUMN, max([*widths, WIDEST_HEADER]))
        ragged = "raggedright" if is_text else "raggedleft"
        alignment = f">{{\\{ragged}\\arraybackslash}}p{{{width:.1f}em}}"
        lines = sum(int(each / width) + 1 for each in [*widths, _width(header)])
        texts = [_breakable(cell) + _DAGGER * mark for cell, mark in zip(cells, marks, strict=True)]
        return _Column(alignment, _breakable(header), texts, width, lines)
    texts = list(map(_indented, cells) if is_text else map(_number, cells, blanks))
    # A dagger hangs in the gap, so that the digits stay in line.
    texts = [text + f"\\rlap{{{_DAGGER}}}" * mark for text, mark in zip(texts, marks, strict=True)]
    return _Column("l" if is_text else "r", _text(header), texts, width, len(cells))


def _decimals(cell: str) -> int | None:
    found = _DECIMAL.fullmatch(cell)
    return len(found[1] or "") if found else None


def _with_even_decimals(cells: list[str]) -> list[str]:
    """Unrounded numbers get zeros. Percentages get the decimals that most have, unless that makes one 0 or 100."""
    usual = max(multimode(_decimals(cell) or 0 for cell in cells if isinstance(cell, Percent)), default=0)
    most = max((_decimals(cell) or 0 for cell in cells), default=0)

    def evened(cell: str) -> str:
        if isinstance(cell, Percent):
            text = percent(cell.value, usual)
            looks_certain = float(text[:-1]) in (0, 100) and cell.value not in (0, 1)
            return cell if looks_certain and usual < (_decimals(cell) or 0) else text
        if isinstance(cell, Unrounded) and _decimals(cell) is not None:
            return f"{float(cell):.{most}f}"
        return cell

    return list(map(evened, cells))


def _blanks(cells: Sequence[str]) -> list[str]:
    """Where decimals still differ, blanks as wide as these line up the points: zeros would claim unknown digits."""
    decimals = list(map(_decimals, cells))
    most = max((own for own in decimals if own is not None), default=0)
    return ["" if own is None or own == most else "." * (not own) + "0" * (most - own) for own in decimals]


def _number(cell: str, blank: str) -> str:
    text = _POWER.sub(lambda found: rf"$\times10^{{{int(found[1])}}}$", _signed(_text(cell)))
    text = _RANGE.sub("--", text).replace(r"\textasciitilde{}", r"$\sim$")
    return text + f"\\phantom{{{blank}}}" * bool(blank)


def _indented(cell: str) -> str:
    return re.sub("^  ", r"\\quad ", _text(cell))


def _text(text: str) -> str:
    escaped = _GREEK_SYMBOL.sub(_greek_symbol, printable(text).translate(_ESCAPES))
    return re.sub("-(?=-)", "-{}", escaped).replace("+/-", r"$\pm$")


def _greek_symbol(letter: re.Match[str]) -> str:
    name = unicodedata.name(letter[0]).split()[-1].lower().replace("lamda", "lambda")
    return f"$\\{name.title() if letter[0].isupper() else name}$"


def _breakable(text: str) -> str:
    """A long word, such as a path, may break after every eighth sign."""
    pieces = []
    for i, piece in enumerate(_LONG_WORD.split(text)):
        if i % 2:
            pieces.append(r"\allowbreak{}".join(_text(piece[at : at + 8]) for at in range(0, len(piece), 8)))
        else:
            pieces.append(_text(piece))
    return "".join(pieces)


def _signed(latex: str) -> str:
    return _MINUS.sub("$-$", latex)
