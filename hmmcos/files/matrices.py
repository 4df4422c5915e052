"""The matrices of a model file, given in place or as CSV files.

docs/models.md states the rules for CSV, which run in this order:

1. The text becomes lines of cells.
2. The labels are told from the entries: by a corner cell, else by being words, else by the model's size.
3. What could also be read another way is refused.
4. The rows and columns are put in the model's order.
"""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from hmmcos import limits
from hmmcos.arrays import Floats
from hmmcos.data.alphabet import GROUPED
from hmmcos.data.delimited import dialect_of, reading_text
from hmmcos.errors import InputError, choices_hint, not_text, quote
from hmmcos.files.yaml_tree import Node, NumberList, Source, parse_list
from hmmcos.model.scenario import REST
from hmmcos.model.validation import ROW_SUM_TOLERANCE, are_counted, mismatch, order_of
from hmmcos.notation import parse_number, with_decimal_point

_SPREADSHEET_ERROR = r"#(?:N/A|[A-Z/0]+[!?])"
_NO_VALUE = re.compile(rf"|-|\?|n/?a|<NA>|nan|null|none|-?inf|{_SPREADSHEET_ERROR}", re.IGNORECASE)
_COMMENT = re.compile(rf"(?!{_SPREADSHEET_ERROR})#(?![,;\t|])")
_SEPARATOR = re.compile(r"[,;|\s]")
_CORNER = re.compile(r"|states?|rows?|row labels|names?|from\b.*", re.IGNORECASE)
_TOTAL = re.compile("all|sum|(grand )?totals?", re.IGNORECASE)
_WAY_OUT = "list `states` and `symbols` in the model file"

Labels = Sequence[str] | None


class Matrix(NamedTuple):
    """`values` is (rows, columns), or (columns,) for a list. `rows` has a node for each row, to blame it by.

    `cells` tells where parameters stand in for numbers, as in a `Template`. The labels are those that the file brought.
    """

    values: Floats
    rows: list[Node]
    cells: Mapping[str, list[int]]
    row_labels: Labels = None
    column_labels: Labels = None


class Axis(NamedTuple):
    """What the model says of a matrix's rows or columns. Labels that a program `is_counted` give way to real ones."""

    labels: Labels = None
    size: int | None = None
    is_counted: bool = False


def matrix_of(rows: list[Node], name: str, parameters: Collection[str] = ()) -> Matrix:
    """From nodes that each hold a list of numbers, or of these parameters' names."""
    width = len(vector_of(rows[0], f"{name} row 1", parameters).values)
    with rows[0].blamed():
        limits.require_model_size(len(rows), max(1, width) if name == "emission" else 1)
    return _stacked(rows, f"{name} row", parameters, vector_of)


def array_of(node: Node, name: str, parameters: Collection[str]) -> Matrix:
    """From a node that holds such a list, or a list of them, to any depth."""
    if isinstance(node, NumberList) or not is_list(node.items(name)[0]):
        return vector_of(node, name, parameters)
    return _stacked(node.items(name), f"{name} entry", parameters, array_of)


def is_list(node: Node) -> bool:
    return isinstance(node, NumberList) or isinstance(node.value, list)


def _stacked(
    rows: list[Node], row_name: str, parameters: Collection[str], read: Callable[[Node, str, Collection[str]], Matrix]
) -> Matrix:
    parts: list[Floats] = []
    cells: dict[str, list[int]] = {}
    for i, row in enumerate(rows):
        part = read(row, f"{row_name} {i + 1}", parameters)
        parts.append(part.values)
        if part.values.shape != parts[0].shape:
            found, first = (" x ".join(map(str, values.shape)) for values in (part.values, parts[0]))
            row.fail(f"{row_name} {i + 1} has {found} entries, but {row_name.split()[-1]} 1 has {first}")
        for parameter, places in part.cells.items():
            cells.setdefault(parameter, []).extend(i * part.values.size + place for place in places)
    return Matrix(np.array(parts), rows, cells)


def vector_of(node: Node, name: str, parameters: Collection[str]) -> Matrix:
    """From a node that holds one such list."""
    if isinstance(node, NumberList):
        return Matrix(node.numbers, [node], {})
    return numbers_of(node.numeric_items(name), f"an entry of {name}", parameters)._replace(rows=[node])


def numbers_of(entries: list[Node], what: str, parameters: Collection[str]) -> Matrix:
    """From nodes that each hold a number or a parameter's name. `what` is such an entry, in messages."""
    by_case = {name.casefold(): name for name in parameters}
    values = []
    cells: dict[str, list[int]] = {}
    for i, entry in enumerate(entries):
        text = entry.value if isinstance(entry.value, str) else ""
        value = parse_number(text)
        if value is not None:
            values.append(value)
        elif text.casefold() in by_case:
            cells.setdefault(by_case[text.casefold()], []).append(i)
            values.append(0.0)
        elif text.isidentifier() and by_case.keys() - {REST}:
            entry.fail(f"{what} is {quote(text)}, which is no number or parameter; {choices_hint(text, parameters)}")
        else:
            values.append(entry.number(what))
    return Matrix(np.array(values), entries[:1], cells)


@dataclass(frozen=True)
class Expected:
    """What the model file says of a matrix. Without `columns` it is square. `parameters` may stand for numbers."""

    rows: Axis
    columns: Axis | None
    parameters: Collection[str]
    holds_weights: bool

    @cached_property
    def _listed(self) -> list[set[str]]:
        """Each axis's labels, in lower case."""
        return [set(map(str.casefold, axis.labels or ())) for axis in (self.rows, self.columns) if axis]

    def lists(self, cell: str) -> bool:
        return any(cell.casefold() in labels for labels in self._listed)

    def is_word(self, cell: str) -> bool:
        """Neither a number nor anything that may stand where a number should."""
        if _is_number(cell):
            return False
        stands_in = _NO_VALUE.fullmatch(cell) or cell.casefold() in map(str.casefold, self.parameters)
        return not stands_in or self.lists(cell)

    def could_be_labels(self, cells: Sequence[str]) -> bool:
        """A label is text or a whole number, unless the model lists it."""
        return all(cell and (cell.lstrip("-").isdigit() or not _is_number(cell) or self.lists(cell)) for cell in cells)

    def look_like_labels(self, cells: Sequence[str]) -> bool:
        """They count up, as 0 1 2 do, or are the model's own."""
        distinct = set(map(str.casefold, cells))
        return len(cells) == len(distinct) > 1 and (are_counted(cells) or distinct in self._listed)


class _Sheet(NamedTuple):
    """Each node holds the cells of one line. Between spaces and without quotes, a title `splits_words` into cells."""

    lines: list[Node]
    comments: list[Node]
    separator: str
    splits_words: bool


class _Parts(NamedTuple):
    """`rows` hold only entries. `header` has a label for each of their columns, and `names` one for each row."""

    header: Labels
    names: Labels
    rows: list[Node]
    has_corner: bool


def read_csv(source: Source, name: str, expected: Expected) -> Matrix:
    """The part called `name` of a model, (states, columns), with the labels that the model is to use.

    `initial` and `final` are (states,), and come from one column or from one row.
    """
    sheet, single = _read_sheet(source, expected), Axis(size=1)
    if name not in ("initial", "final"):
        return _matrix(sheet, name, expected)
    ending = [line.value for line in sheet.lines[-2:]]
    pairs = [row for row in ending if len(row) == 2 and expected.could_be_labels(row[:1]) and _is_number(row[1])]
    if len(pairs) == 2 or len(ending[-1]) == 1:
        matrix = _matrix(sheet, name, replace(expected, columns=single))
        states = matrix.row_labels
    else:
        matrix = _matrix(sheet, name, replace(expected, rows=single, columns=expected.rows))
        states = matrix.column_labels
    if 1 not in matrix.values.shape:
        matrix.rows[0].fail(f"{name} must be one row or one column, with a number for each state")
    return Matrix(matrix.values.ravel(), matrix.rows[:1], matrix.cells, states)


def _matrix(sheet: _Sheet, name: str, expected: Expected) -> Matrix:
    parts, top = _parts_of(sheet, expected), sheet.lines[0]
    matrix = matrix_of([_entries(row) for row in parts.rows], name, expected.parameters)
    _refuse_totals(parts, matrix.values, expected)
    if expected.holds_weights:
        _refuse_thousands(parts.rows, sheet.separator)
    if expected.columns and not parts.has_corner:
        cells = _unclear_numbers(sheet, parts, expected, expected.columns)
        if cells:
            parts.rows[0].fail(f"cannot tell whether {', '.join(cells[:5])} are labels or entries; {_WAY_OUT}")

    matrix = matrix._replace(row_labels=parts.names, column_labels=parts.header)
    matrix = _in_model_order(matrix, expected.rows, expected.columns, top)
    header = parts.header or ()
    could_be_title = len(header) > 1 and header != parts.names and not parts.has_corner
    if could_be_title and matrix.column_labels == header != (expected.columns or expected.rows).labels:
        key = "symbols" if name == "emission" else "states"
        top.note(f"took {quote(', '.join(header))} for the {key}; list `{key}` in the model file to be sure")
    return matrix


def _is_number(cell: str) -> bool:
    return parse_number(with_decimal_point(cell)) is not None


def _sum_over_one(cells: Sequence[str]) -> bool:
    return sum(parse_number(with_decimal_point(cell)) or 0 for cell in cells) > 1 + ROW_SUM_TOLERANCE


def _first_column(rows: list[Node]) -> list[str]:
    return [row.value[0] for row in rows]


def _entries(row: Node) -> Node:
    """The row as a YAML list would give it."""
    if not row.value:
        row.fail("this row has a name but no entries")
    text = f"[{','.join(row.value)}]".encode()
    numbers = parse_list(text)
    if numbers is not None and len(numbers) == len(row.value):
        return NumberList(memoryview(text)[1:-1], numbers, row.source, row.line)
    return Node([Node(with_decimal_point(cell), row.source, row.line) for cell in row.value], row.source, row.line)


def _read_sheet(source: Source, expected: Expected) -> _Sheet:
    content = source.read()
    try:
        text = [line.strip(" ") for line in content.decode("utf-8-sig").splitlines()]
    except UnicodeDecodeError:
        raise not_text(content, source.path) from None
    comments: dict[int, str] = {}
    for i, line in enumerate(text):
        if _COMMENT.match(line) and not expected.lists(_SEPARATOR.split(line)[0]):
            comments[i + 1], text[i] = line.lstrip("# "), ""
    filled = [line for line in text if line.strip(' \t;,|"')] or [""]
    dialect = dialect_of(filled[-1].strip())
    if len(filled) > 2 * limits.STATES or sum(line.count(dialect.separator) for line in filled) > limits.FILE_VALUES:
        limit = f"{limits.STATES:,} states or {limits.FILE_VALUES:,} values"
        raise InputError(f"the matrix is over the limit of {limit}", source.path)
    with reading_text(source.path):
        reader = dialect.rows(line + "\n" for line in text)
        lines = [Node([*map(str.strip, row)], source, reader.line_num) for row in reader if "".join(row).strip()]
        comment_lines = [Node(dialect.cells(comment), source, line) for line, comment in comments.items()]
    if not lines:
        raise InputError("the file is empty, but for any comments", source.path, 1)
    _drop_blank_cells(lines)
    return _Sheet(lines, comment_lines, dialect.separator, dialect.separator == " " and '"' not in filled[0])


def _drop_blank_cells(lines: list[Node]) -> None:
    """Whole blank columns, and the blank end of each line."""
    gaps = [i for i, cell in enumerate(lines[-1].value) if not cell]
    blank_columns = {i for i in gaps if not any(line.value[i] for line in lines if i < len(line.value))}
    for line in lines:
        if blank_columns:
            line.value = [cell for i, cell in enumerate(line.value) if i not in blank_columns]
        while not line.value[-1]:
            line.value.pop()


def _parts_of(sheet: _Sheet, expected: Expected) -> _Parts:
    def is_text(line: Node) -> bool:
        """It has a word where a row would have numbers, and no fraction."""
        cells = line.value
        return expected.could_be_labels([*filter(None, cells)]) and any(map(expected.is_word, cells[1:] or cells))

    lines, width = sheet.lines, len(sheet.lines[-1].value)
    for i, line in enumerate(lines[:-1]):
        corner, *labels = line.value
        is_corner = _CORNER.fullmatch(corner) and not expected.lists(corner)
        if is_corner and len(line.value) == width > 1 and expected.could_be_labels(labels):
            return _cut(line, lines[i + 1 :], has_names=True, has_corner=True)
        is_short_title = len(line.value) < width and expected.is_word(line.value[0])
        if not (is_text(line) or is_short_title):
            break

    titles = list(takewhile(is_text, lines[:-1]))
    rows = lines[len(titles) :]
    header = _header_of_words(sheet, titles, rows, expected)
    if (header is None or sheet.splits_words) and _starts_with_header(rows, expected):
        header, rows = rows[0], rows[1:]
    elif header in titles:
        rows = lines[titles.index(header) + 1 :]
    is_short = header is not None and len(header.value) < width
    return _cut(header, rows, has_names=is_short or _has_names(rows, expected))


def _cut(header: Node | None, lines: list[Node], has_names: bool, has_corner: bool = False) -> _Parts:
    names, rows = None, lines
    if has_names:
        names = _first_column(lines)
        rows = [Node(line.value[1:], line.source, line.line) for line in lines]
    width = len(rows[-1].value)
    return _Parts(header.value[-width:] if header else None, names, rows, has_corner)


def _header_of_words(sheet: _Sheet, titles: list[Node], rows: list[Node], expected: Expected) -> Node | None:
    """The last of the titles that fits the rows. NumPy writes its header as a comment."""
    last_comment = [line for line in sheet.comments if line.line < rows[0].line][-1:]
    fitting = []
    for line in [*titles, *last_comment]:
        may_be_prose = (sheet.splits_words or line in last_comment) and (expected.columns or expected.rows).labels
        if may_be_prose and not any(map(expected.lists, line.value)):
            continue
        if _fits_as_header(line, rows, expected):
            fitting.append(line)
    # Beneath a line of words alone, one that has numbers too is a row with a slip in it.
    words_alone = [line for line in fitting if not any(map(_is_number, line.value))]
    return max(words_alone or fitting, key=lambda line: line.line, default=None)


def _fits_as_header(line: Node, rows: list[Node], expected: Expected) -> bool:
    """A header has a label for each column, but R leaves out the one above the row names."""
    if not expected.could_be_labels(line.value):
        return False
    lacking = len(rows[-1].value) - len(line.value)
    if lacking != 1:
        return lacking == 0
    return _has_names(rows, expected) or (len(line.value) > 1 and expected.look_like_labels(_first_column(rows)))


def _starts_with_header(rows: list[Node], expected: Expected) -> bool:
    """Whether the first line of numbers holds the columns' labels."""
    if len(rows) == 1 or not _fits_as_header(rows[0], rows[1:], expected):
        return False
    line = labels = rows[0].value
    if len(line) < len(rows[-1].value):
        return True
    if not _is_number(line[0]):
        labels = line[1:]
    elif _has_names(rows, expected):
        return False
    size = expected.rows.size if expected.columns else len(labels)
    return all(map(_is_number, labels)) and _numbers_are_labels(labels, line, len(rows), size, expected)


def _has_names(rows: list[Node], expected: Expected) -> bool:
    """Whether the first column holds the rows' labels."""
    column, last = _first_column(rows), rows[-1].value
    if len(last) == 1 or not expected.could_be_labels(column):
        return False
    if not any(map(_is_number, column)):
        return any(map(expected.is_word, column))
    size = expected.columns.size if expected.columns else len(rows)
    return _numbers_are_labels(column, last, len(last), size, expected)


def _numbers_are_labels(
    numbers: Sequence[str], row: Sequence[str], found: int, size: int | None, expected: Expected
) -> bool:
    """Distinct ones are, if one more line or column is `found` than the model's size, or if they spoil a row's sum."""
    if len(set(numbers)) < len(numbers):
        return False
    if size:
        return found == size + 1
    return not expected.holds_weights and _sum_over_one(row)


def _unclear_numbers(sheet: _Sheet, parts: _Parts, expected: Expected, columns: Axis) -> Labels:
    """A first line or column of whole numbers that may as well be labels as entries, if there is one."""
    row, column = parts.rows[0].value, _first_column(parts.rows)
    may_lack_header = not parts.header or (sheet.splits_words and not columns.labels)
    if may_lack_header and not expected.rows.size and len(column) > 2 and expected.look_like_labels(row):
        return row
    if not expected.holds_weights:
        return None
    if parts.names:
        # Numbers that are left over may only show that the model file has the wrong size.
        labels = parts.header or parts.names
        are_numbers = len(labels) > 1 and all(map(_is_number, labels))
        if are_numbers and not expected.rows.labels and not expected.look_like_labels(labels):
            return labels
        return None
    is_bare = not (parts.header or expected.rows.size or columns.labels)
    if is_bare and len(column) > 1 and expected.could_be_labels(row) and _sum_over_one(row):
        return row
    if not columns.size and len(row) > 1:
        above = sheet.lines[: -len(column)]
        has_short_header = above and len(above[-1].value) == len(row) - 1 > 1
        if expected.look_like_labels(column) or (has_short_header and expected.could_be_labels(column)):
            return column
    return None


def _refuse_totals(parts: _Parts, values: Floats, expected: Expected) -> None:
    def ends_in_total(rows: Floats, labels: Labels, axis: Axis) -> bool:
        if axis.size == len(rows):
            return False
        if labels and _TOTAL.fullmatch(labels[-1]):
            return True
        if not expected.holds_weights or len(rows) < 3 or rows.shape[1] < 2:
            return False
        with np.errstate(all="ignore"):
            return bool(rows[-1].any() and np.allclose(rows[-1], rows[:-1].sum(axis=0), atol=0))

    row = ends_in_total(values, parts.names, expected.rows)
    column = ends_in_total(values.T, parts.header, expected.columns or expected.rows)
    if row or column:
        what = "row and column are" if row and column else f"{'row' if row else 'column'} holds"
        parts.rows[-1].fail(f"the last {what} sums; delete the totals, or if they are none, {_WAY_OUT}")


def _refuse_thousands(rows: list[Node], separator: str) -> None:
    """1,200 or 1.200 among whole numbers. Between commas or spaces, a point is always a decimal point."""
    signs = "," if separator in ", " else ",."
    for sign in signs:
        marked = [(row, cell) for row in rows if sign in "".join(row.value) for cell in row.value if sign in cell]
        among_others = any(sign not in cell and cell != "0" for row in rows for cell in row.value)
        if marked and among_others and all(GROUPED[sign].fullmatch(cell) for _, cell in marked):
            row, cell = marked[0]
            row.fail(f"{cell} could have a decimal mark or a thousands separator; write it without either")


def _in_model_order(matrix: Matrix, rows: Axis, columns: Axis | None, place: Node) -> Matrix:
    """With the rows and columns where the model has their labels. Without `columns`, those are the states too."""
    height, width = matrix.values.shape
    names, header = matrix.row_labels, matrix.column_labels
    if columns is None and height == width:
        names, header = _labels_of_square(names, header, rows.labels, place)
    elif columns and names and not are_counted(names):
        may_be_states = order_of(names, header or ()) or order_of(names, rows.labels or ())
        if order_of(names, columns.labels or ()) and not may_be_states:
            place.fail("the matrix is transposed: its rows are named after symbols, but each must be a state")
    names, row_order = _matched(names, rows, height, place)
    header, column_order = _matched(header, columns or Axis(names), width, place)

    new_row, new_column = np.argsort(row_order), np.argsort(column_order)
    cells = {
        parameter: [int(new_row[cell // width] * width + new_column[cell % width]) for cell in places]
        for parameter, places in matrix.cells.items()
    }
    values = matrix.values[np.ix_(row_order, column_order)]
    return Matrix(values, [matrix.rows[i] for i in row_order], cells, names, header)


def _labels_of_square(names: Labels, header: Labels, states: Labels, place: Node) -> tuple[Labels, Labels]:
    """Labels on one side stand for both, where the other has none or was counted out."""
    if names and header and order_of(names, header):
        return names, header
    if header and (not names or are_counted(names)):
        return header, header
    if names and (not header or are_counted(header)):
        order = order_of(names, states or ())
        if order and order != sorted(order):
            place.fail("the rows are in another order than the states, so add a header to show the columns' order")
        return names, names
    return names, header


def _matched(found: Labels, axis: Axis, count: int, place: Node) -> tuple[Labels, list[int]]:
    """The labels to use, and where each one's row or column is in the file."""
    by_position = list(range(count))
    if not found:
        return axis.labels, by_position
    if not axis.labels:
        are_placeholders = are_counted(found) and found[0].startswith(("V", "Row", "Column"))
        return None if are_placeholders else found, by_position
    if order := order_of(found, axis.labels):
        return axis.labels, order
    shares_none = set(found).isdisjoint(axis.labels)
    if are_counted(found) and (found[0].isdigit() or shares_none):
        return axis.labels, by_position
    if not (axis.is_counted and shares_none):
        place.fail(f"the labels here {mismatch(found, axis.labels)}")
    return found, by_position
