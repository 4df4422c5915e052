"""A matrix from a CSV or TSV file, with its rows and columns in the model's order (docs/models.md)."""

import itertools
import logging
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, NoReturn

import numpy as np

from hmmcos import limits
from hmmcos.arrays import Floats
from hmmcos.data.alphabet import GROUPED
from hmmcos.data.delimited import dialect_of, reading_text
from hmmcos.errors import InputError, quote
from hmmcos.files.matrix import Labels, Matrix, matrix_of
from hmmcos.files.numbers import dotted, parse_number
from hmmcos.files.yaml_tree import Node, NumberList, Source, parse_list
from hmmcos.model.validation import ROW_SUM_TOLERANCE, are_counted, mismatch, order_of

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


def layout_of(sheet: Sheet, model: Expected) -> Layout:
    lines, width = sheet.lines, len(sheet.lines[-1].value)
    titles = list(itertools.takewhile(model.is_wordy, lines[:-1]))
    for i, line in enumerate(lines[:-1][: len(titles) + 1]):
        if len(line.value) == width > 1 and model.is_corner(line.value[0]) and model.allows(line.value[1:]):
            return Layout.of(line, lines[i + 1 :], has_names=True, has_corner=True)

    first, *below = rows = lines[len(titles) :]
    comment = [line for line in sheet.comments if line.line < first.line][-1:]
    headers = [line for line in [*titles, *comment] if _fits(line, rows, model) and not sheet.is_prose(line, model)]
    is_settled = headers and not sheet.splits_words
    if below and not is_settled and _fits(first, below, model) and _is_header_of_numbers(rows, model):
        headers, rows = [first], below
    # Beneath a line of words alone, one that has numbers too is a row with a slip in it.
    header = max(headers, key=lambda line: (not any(map(is_number, line.value)), line.line), default=None)
    rows = lines[lines.index(header) + 1 :] if header in titles else rows
    return Layout.of(header, rows, _has_names(rows, model) or (header is not None and len(header.value) < width))


def _fits(line: Node, rows: list[Node], model: Expected) -> bool:
    """A header has a cell for each column, but R leaves out the one above the row names."""
    lacking, column = len(rows[-1].value) - len(line.value), [row.value[0] for row in rows]
    has_names = _has_names(rows, model) or (len(line.value) > 1 and model.suggests_labels(column))
    return model.allows(line.value) and (lacking == 0 or (lacking == 1 and has_names))


def _is_header_of_numbers(rows: list[Node], model: Expected) -> bool:
    first = rows[0].value
    if len(first) < len(rows[-1].value):
        return True
    if is_number(first[0]) and _has_names(rows, model):
        return False
    cells = first if is_number(first[0]) else first[1:]
    size = model.rows.size if model.columns else len(cells)
    return all(map(is_number, cells)) and _are_labels(cells, first, len(rows), size, model)


def _has_names(rows: list[Node], model: Expected) -> bool:
    column, last = [row.value[0] for row in rows], rows[-1].value
    if len(last) == 1 or not model.allows(column):
        return False
    if not any(map(is_number, column)):
        return any(map(model.is_word, column))
    return _are_labels(column, last, len(last), model.columns.size if model.columns else len(rows), model)


def _are_labels(numbers: Sequence[str], line: Sequence[str], count: int, size: int | None, model: Expected) -> bool:
    """Distinct whole numbers are, if `count` is one over the size that the model fixes, or if they spoil a sum."""
    if len(set(numbers)) < len(numbers):
        return False
    return count == size + 1 if size else not model.holds_weights and sums_over_one(line)


_TOTALS = re.compile("all|sum|(grand )?totals?", re.IGNORECASE)
_WAY_OUT = "list `states` and `symbols` in the model file"


def refuse_doubtful(sheet: Sheet, layout: Layout, values: Floats, model: Expected) -> None:
    _refuse_totals(layout, values, model)
    if model.holds_weights:
        _refuse_thousands(layout.rows, sheet.separator)
    if model.columns and not layout.has_corner:
        _refuse_labels_as_entries(sheet, layout, model, model.columns)
        _refuse_entries_as_labels(layout, model)
    if model.columns and layout.names and not are_counted(layout.names):
        are_symbols = order_of(layout.names, model.columns.labels or ())
        may_be_states = order_of(layout.names, layout.header or ()) or order_of(layout.names, model.rows.labels or ())
        if are_symbols and not may_be_states:
            sheet.lines[0].fail("the matrix is transposed: its rows are named after symbols, but each must be a state")


def _refuse_totals(layout: Layout, values: Floats, model: Expected) -> None:
    def ends_in_sums(rows: Floats, labels: Labels, axis: Axis) -> bool:
        could_add_up = model.holds_weights and len(rows) > 2 and rows.shape[1] > 1
        with np.errstate(all="ignore"):
            adds_up = could_add_up and rows[-1].any() and np.allclose(rows[-1], rows[:-1].sum(axis=0), atol=0)
        return axis.size != len(rows) and bool(adds_up or (labels and _TOTALS.fullmatch(labels[-1])))

    row = ends_in_sums(values, layout.names, model.rows)
    column = ends_in_sums(values.T, layout.header, model.columns or model.rows)
    if row or column:
        what = "row and column are" if row and column else "row holds" if row else "column holds"
        layout.rows[-1].fail(f"the last {what} sums; delete the totals, or if they are none, {_WAY_OUT}")


def _refuse_thousands(rows: list[Node], separator: str) -> None:
    """1,200 or 1.200 among whole numbers. Between commas or spaces, a point is always a decimal point."""
    for sign in "," if separator in ", " else ",.":
        marked = [(row, cell) for row in rows if sign in "".join(row.value) for cell in row.value if sign in cell]
        among_others = any(sign not in cell and cell != "0" for row in rows for cell in row.value)
        if marked and among_others and all(GROUPED[sign].fullmatch(cell) for _, cell in marked):
            row, cell = marked[0]
            row.fail(f"{cell} could have a decimal mark or a thousands separator; write it without either")


def _refuse_labels_as_entries(sheet: Sheet, layout: Layout, model: Expected, columns: Axis) -> None:
    """Where no size settles it, a first row or column of whole numbers could be either."""
    row, column = layout.rows[0].value, [row.value[0] for row in layout.rows]
    may_lack_header = not layout.header or (sheet.splits_words and not columns.labels)
    if may_lack_header and not model.rows.size and len(column) > 1:
        is_bare = not (layout.header or layout.names or columns.labels) and model.allows(row) and sums_over_one(row)
        if (model.holds_weights and is_bare) or (model.suggests_labels(row) and len(column) > 2):
            _refuse_unclear(layout, row)
    if model.holds_weights and not layout.names and not columns.size and len(row) > 1:
        above = sheet.lines[: -len(column)][-1:]
        has_short_header = above and len(above[0].value) == len(row) - 1 > 1 and model.allows(column)
        if has_short_header or model.suggests_labels(column):
            _refuse_unclear(layout, column)


def _refuse_entries_as_labels(layout: Layout, model: Expected) -> None:
    """Among weights, numbers that are left over may only show that the model file has the wrong size."""
    if model.holds_weights and layout.names and not model.rows.labels:
        labels = layout.header or layout.names
        if len(labels) > 1 and all(map(is_number, labels)) and not model.suggests_labels(labels):
            _refuse_unclear(layout, labels)


def _refuse_unclear(layout: Layout, cells: Sequence[str]) -> NoReturn:
    layout.rows[0].fail(f"cannot tell whether {', '.join(cells[:5])} are labels or entries; {_WAY_OUT}")


log = logging.getLogger("hmmcos")


def read_matrix(source: Source, name: str, model: Expected) -> Matrix:
    return _matrix(read_sheet(source, model), name, model)


def read_vector(source: Source, name: str, model: Expected) -> Matrix:
    """A number for each of the model's `rows`, in one column or in one row."""
    sheet, single = read_sheet(source, model), Axis(size=1)
    ending = [line.value for line in sheet.lines[-2:]]
    has_names = len(ending) == 2 and all(
        len(row) == 2 and model.allows(row[:1]) and is_number(row[1]) for row in ending
    )
    is_column = has_names or len(ending[-1]) == 1
    shape = replace(model, columns=single) if is_column else replace(model, rows=single, columns=model.rows)
    matrix = _matrix(sheet, name, shape)
    if 1 not in matrix.values.shape:
        matrix.rows[0].fail(f"{name} must be one row or one column, with a number for each state")
    states = matrix.row_labels if is_column else matrix.column_labels
    return Matrix(matrix.values.ravel(), matrix.rows[:1], matrix.cells, states)


def _matrix(sheet: Sheet, name: str, model: Expected) -> Matrix:
    layout, top = layout_of(sheet, model), sheet.lines[0]
    matrix = matrix_of([_entries(row) for row in layout.rows], name, model.parameters)
    refuse_doubtful(sheet, layout, matrix.values, model)
    (height, width), names, header = matrix.values.shape, layout.names, layout.header
    if model.columns is None and height == width:
        names, header = _labels_of_square(layout, model.rows.labels, top)
    row_labels, row_order = _arranged(names, model.rows, height, top)
    column_labels, column_order = _arranged(header, model.columns or Axis(row_labels), width, top)
    could_be_title = width > 1 and layout.header and layout.header != layout.names and not layout.has_corner
    if could_be_title and column_labels == layout.header != (model.columns or model.rows).labels:
        key, taken = "symbols" if name == "emission" else "states", quote(", ".join(column_labels or ()))
        log.warning("%s: took %s for the %s; list `%s` in the model file to be sure", top.source.path, taken, key, key)
    return matrix.reordered(row_order, column_order)._replace(row_labels=row_labels, column_labels=column_labels)


def _entries(row: Node) -> Node:
    if not row.value:
        row.fail("this row has a name but no entries")
    numbers = parse_list(text := f"[{','.join(row.value)}]".encode())
    if numbers is not None and len(numbers) == len(row.value):
        return NumberList(memoryview(text)[1:-1], numbers, row.source, row.line)
    return Node([Node(dotted(cell), row.source, row.line) for cell in row.value], row.source, row.line)


def _labels_of_square(layout: Layout, states: Labels, top: Node) -> tuple[Labels, Labels]:
    """Labels on one side stand for both, where the other has none or was counted out."""
    names, header = layout.names, layout.header
    if names and header and order_of(names, header):
        return names, header
    if names and (not header or are_counted(header)) and not (header and are_counted(names)):
        if (order := order_of(names, states or ())) and order != sorted(order):
            top.fail("the rows are in another order than the states, so add a header to show the columns' order")
        return names, names
    return (header, header) if header and (not names or are_counted(names)) else (names, header)


def _arranged(found: Labels, axis: Axis, count: int, top: Node) -> tuple[Labels, list[int]]:
    """The labels to use, and where each one's row or column is in the file."""
    wanted, as_it_is = axis.labels, list(range(count))
    if not found:
        return wanted, as_it_is
    if wanted and (order := order_of(found, wanted)):
        return wanted, order
    if are_counted(found) and (found[0].isdigit() or {*found}.isdisjoint(wanted or ())):
        return wanted or (None if found[0].startswith(("V", "Row", "Column")) else found), as_it_is
    if wanted and not (axis.is_counted and {*found}.isdisjoint(wanted)):
        top.fail(f"the labels here {mismatch(found, wanted)}")
    return found, as_it_is
