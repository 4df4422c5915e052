"""The lines of a CSV or TSV matrix, and what their cells can be."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from hmmcos import limits
from hmmcos.errors import InputError
from hmmcos.files.cells import dialect_of, reading_text
from hmmcos.files.matrix import Labels
from hmmcos.files.numbers import dotted, parse_number
from hmmcos.files.yaml_tree import Node, Source
from hmmcos.model.labels import are_counted
from hmmcos.model.validation import ROW_SUM_TOLERANCE

_SPREADSHEET_ERROR = r"#(?:N/A|[A-Z/0]+[!?])"
_NO_VALUE = re.compile(rf"|-|\?|n/?a|<NA>|nan|null|none|-?inf|{_SPREADSHEET_ERROR}", re.IGNORECASE)
_COMMENT = re.compile(rf"(?!{_SPREADSHEET_ERROR})#(?![,;\t|])")
_SEPARATOR = re.compile(r"[,;|\s]")
_CORNER = re.compile(r"|states?|rows?|row labels|names?|from\b.*", re.IGNORECASE)


class Sheet(NamedTuple):
    """Each node holds the cells of one line. Between spaces and without quotes, a title `splits_words` into cells."""

    lines: list[Node]
    comments: list[Node]
    separator: str
    splits_words: bool

    def is_prose(self, line: Node, model: "Expected") -> bool:
        """A comment, or words between spaces, that has none of the labels which the model lists."""
        could_be = self.splits_words or line in self.comments
        return could_be and bool((model.columns or model.rows).labels) and not any(map(model.lists, line.value))


class Layout(NamedTuple):
    """`rows` hold only entries, and `header` has a label for each of their columns."""

    header: Labels
    names: Labels
    rows: list[Node]
    has_corner: bool

    @classmethod
    def of(cls, header: Node | None, lines: list[Node], has_names: bool, has_corner: bool = False) -> "Layout":
        rows = [Node(line.value[has_names:], line.source, line.line) for line in lines]
        names = [line.value[0] for line in lines] if has_names else None
        return cls(header.value[-len(rows[-1].value) :] if header else None, names, rows, has_corner)


class Axis(NamedTuple):
    """What the model says of a matrix's rows or columns. `is_counted` labels give way to real ones."""

    labels: Labels = None
    size: int | None = None
    is_counted: bool = False


@dataclass(frozen=True)
class Expected:
    """What the model file says of a matrix. Without `columns` it is square. `parameters` may stand for numbers."""

    rows: Axis
    columns: Axis | None
    parameters: Collection[str]
    holds_weights: bool

    @cached_property
    def _sides(self) -> list[list[str]]:
        return [sorted(map(str.casefold, axis.labels or ())) for axis in (self.rows, self.columns) if axis]

    @cached_property
    def _listed(self) -> set[str]:
        return {label for side in self._sides for label in side}

    def lists(self, cell: str) -> bool:
        return cell.casefold() in self._listed

    def allows(self, labels: Sequence[str]) -> bool:
        """A label is text or a whole number, unless the model lists it."""
        return all(cell and (cell.lstrip("-").isdigit() or not is_number(cell) or self.lists(cell)) for cell in labels)

    def suggests_labels(self, cells: Sequence[str]) -> bool:
        return len(cells) > 1 and (are_counted(cells) or sorted(map(str.casefold, cells)) in self._sides)

    def is_word(self, cell: str) -> bool:
        """Neither a number nor anything that may stand where a number should."""
        stands_in = _NO_VALUE.fullmatch(cell) or cell.casefold() in map(str.casefold, self.parameters)
        return not is_number(cell) and (not stands_in or self.lists(cell))

    def is_wordy(self, line: Node) -> bool:
        """A title or a header: it has a word where a row would have numbers, and no fraction."""
        return self.allows([*filter(None, line.value)]) and any(map(self.is_word, line.value[1:] or line.value))

    def is_comment(self, line: str) -> bool:
        return bool(_COMMENT.match(line)) and not self.lists(_SEPARATOR.split(line)[0])

    def is_corner(self, cell: str) -> bool:
        return bool(_CORNER.fullmatch(cell)) and not self.lists(cell)


def is_number(cell: str) -> bool:
    return parse_number(dotted(cell)) is not None


def sums_over_one(cells: Sequence[str]) -> bool:
    return sum(parse_number(dotted(cell)) or 0 for cell in cells) > 1 + ROW_SUM_TOLERANCE


def read_sheet(source: Source, model: Expected) -> Sheet:
    with reading_text(source.path):
        text = [line.strip(" ") for line in source.read().decode("utf-8-sig").splitlines()]
        marked = {i for i, line in enumerate(text) if model.is_comment(line)}
        filled = [line for i, line in enumerate(text) if i not in marked and line.strip(' \t;,|"')] or [""]
        dialect = dialect_of(filled[-1].strip())
        values = sum(line.count(dialect.separator) for line in filled)
        if len(filled) > 2 * limits.STATES or values > limits.FILE_VALUES:
            limit = f"{limits.STATES:,} states or {limits.FILE_VALUES:,} values"
            raise InputError(f"the matrix is over the limit of {limit}", source.path)
        comments = [Node(dialect.cells(text[i].lstrip("# ")), source, i + 1) for i in sorted(marked)]
        reader = dialect.rows("" if i in marked else line for i, line in enumerate(text))
        lines = [Node([*map(str.strip, row)], source, reader.line_num) for row in reader if "".join(row).strip()]
    if not lines:
        raise InputError("the file is empty, but for any comments", source.path, 1)
    _drop_blank_cells(lines)
    return Sheet(lines, comments, dialect.separator, dialect.separator == " " and '"' not in filled[0])


def _drop_blank_cells(lines: list[Node]) -> None:
    """Whole blank columns, and the blank end of each line."""
    gaps = [i for i, cell in enumerate(lines[-1].value) if not cell]
    blank_columns = {i for i in gaps if not any(line.value[i] for line in lines if i < len(line.value))}
    for line in lines:
        if blank_columns:
            line.value = [cell for i, cell in enumerate(line.value) if i not in blank_columns]
        while not line.value[-1]:
            line.value.pop()
