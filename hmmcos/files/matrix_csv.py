"""A matrix from a CSV or TSV file, with or without titles, a header and row names."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hmmcos import limits
from hmmcos.errors import InputError, quote
from hmmcos.files.cells import dialect_of, reading_text
from hmmcos.files.matrix import Labels, Matrix, matrix_of, require_size
from hmmcos.files.numbers import parse_number
from hmmcos.files.yaml_tree import Node, Source
from hmmcos.model.validation import ROW_SUM_TOLERANCE

ROWS_TO_JUDGE_BY = 20
_TOTALS = re.compile("all|totals?|sum", re.IGNORECASE)
_CORNER = re.compile(r"states?|rows?|names?|from\b.*", re.IGNORECASE)
_THOUSANDS = re.compile("[1-9][0-9]{0,2},[0-9]{3}")
_COMMENTED_NUMBERS = re.compile(r"# ?[0-9.]*\.[-+0-9.eE,;\s]*")


class Axis(NamedTuple):
    """What the model file says of a matrix's rows or columns."""

    labels: Labels = None
    size: int | None = None


class _Layout(NamedTuple):
    """One way to read the file. `doubtful` labels are numbers, which could be entries just as well."""

    body: list[Node]
    header: Labels
    names: Labels
    doubtful: list[Sequence[str]]


@dataclass(frozen=True)
class CsvMatrix:
    """Without `columns` the matrix is square. `weights` says that its rows need not sum to 1."""

    name: str
    rows: Axis
    columns: Axis | None
    weights: bool

    def read(self, source: Source) -> Matrix:
        lines, separator = _read_lines(source)
        wordy = list(itertools.takewhile(self._is_wordy, lines[:-1]))
        layouts = list(self._layouts(wordy, lines[len(wordy) :], separator))
        if not layouts:
            (wordy or lines)[-1].fail(f"this line of {self.name} is neither a row of numbers nor a header that fits")
        fits = [self._fit(layout) for layout in layouts]
        layout, *rivals = (layout for layout, fit in zip(layouts, fits, strict=True) if fit == max(fits))
        for rival in rivals:
            takes_more = len(rival.body) < len(layout.body) or (rival.names and not layout.names)
            if takes_more and rival.doubtful and len(rival.body) > 1 and all(map(self._looks_meant, rival.doubtful)):
                rival.body[0].fail(
                    f"cannot tell whether {', '.join(rival.doubtful[0][:5])} are labels or entries; "
                    "list `states` and `symbols` in the model file"
                )
        for labels in (layout.header, layout.names):
            if labels and _TOTALS.fullmatch(labels[-1]) and labels[-1] not in self._declared:
                lines[0].fail(f"{quote(labels[-1])} looks like totals; delete it, or list it in the model file")
        require_size(layout.body[0], self.name, len(layout.body), len(layout.body[0].value) - bool(layout.names))
        rows = [self._entries(line, layout, separator) for line in layout.body]
        return self._in_declared_order(matrix_of(rows, self.name), layout, lines[0])

    def _entries(self, line: Node, layout: _Layout, separator: str) -> Node:
        cells = line.value[bool(layout.names) :]
        if self.weights and separator != ";" and (grouped := next(filter(_THOUSANDS.fullmatch, cells), None)):
            line.fail(f"{grouped} could have a decimal comma or a thousands separator; write it without either")
        return Node([Node(_dotted(cell), line.source, line.line) for cell in cells], line.source, line.line)

    def _layouts(self, wordy: list[Node], below: list[Node], separator: str) -> Iterator[_Layout]:
        """Every reading that the text allows, those with fewer labels first."""
        width = len(below[-1].value)
        heads: list[tuple[Node | None, list[Node]]] = []
        if wordy and not any(map(self._names_labels, wordy[:-1])):
            heads.append((wordy[-1], below))
        # All of the words may be titles only if none could be the header; between spaces, any could.
        widths = (width, width - 1) if _is_text(below[-1].value[0]) else (width,)
        could_be_header = separator != " " and any(len(line.value) in widths and len(line.value) > 1 for line in wordy)
        if not any(map(self._names_labels, wordy)) and (not could_be_header or not below[0].value[0]):
            heads += [(None, below), (below[0], below[1:])]
        for (head, body), has_names in itertools.product(heads, (False, True)):
            if not body or width == has_names or (head and len(head.value) not in (width, width - has_names)):
                continue
            header = head.value[has_names - width :] if head else None
            names = [line.value[0] for line in body] if has_names else None
            labels = [found for found in (header, names) if found]
            if not all(self._may_be_label(label) and label for found in labels for label in found):
                continue
            doubtful = [found for found in labels if not any(map(_is_text, found))]
            if any(len(set(found)) < len(found) for found in (header or (), *doubtful)):
                continue
            corner_is_text = head and (len(head.value) < width or _is_text(head.value[0]))
            if names not in doubtful or corner_is_text or (not head and self._looks_meant(doubtful[0])):
                yield _Layout(body, header, names, doubtful)

    def _fit(self, layout: _Layout) -> tuple[int, bool, bool, bool]:
        """Greater is likelier: entries that are numbers, the expected shape and header, rows that sum to 1."""
        rows = [line.value[bool(layout.names) :] for line in layout.body[:ROWS_TO_JUDGE_BY]]
        numbers = [[parse_number(_dotted(cell)) for cell in row] for row in rows]
        n, m = len(layout.body), len(layout.body[-1].value) - bool(layout.names)
        shaped = self.rows.size in (None, n) and (self.columns.size if self.columns else n) in (None, m)
        stochastic = all(abs(sum(filter(None, row)) - 1) <= 1.01 * ROW_SUM_TOLERANCE for row in numbers)
        expected = not (layout.header and (self.columns or self.rows).labels) or self._looks_meant(layout.header)
        return -sum(row.count(None) for row in numbers), shaped, expected, stochastic and not self.weights

    @cached_property
    def _declared(self) -> set[str]:
        return {*(self.rows.labels or ()), *((self.columns or self.rows).labels or ())}

    def _may_be_label(self, cell: str) -> bool:
        return _is_text(cell) or cell.lstrip("-").isdigit() or cell in self._declared

    def _is_wordy(self, line: Node) -> bool:
        """A title or a header, but not a row of numbers with a slip in it."""
        has_corner = _CORNER.fullmatch(line.value[0]) and line.value[0] not in self._declared
        has_words = has_corner or any(map(_is_text, line.value[1:] or line.value))
        return bool(has_words) and all(map(self._may_be_label, line.value))

    def _names_labels(self, line: Node) -> bool:
        return _folded(self._declared).issuperset(_folded(line.value[1:] or line.value))

    def _looks_meant(self, labels: Sequence[str]) -> bool:
        return _are_automatic(labels) or _folded(self._declared).issuperset(_folded(labels))

    def _in_declared_order(self, matrix: Matrix, layout: _Layout, top: Node) -> Matrix:
        names, header = layout.names, layout.header
        if self.columns is None and matrix.values.shape[0] == matrix.values.shape[1]:
            unnamed = not header or (_are_automatic(header) and not _same(header, names))
            if names and unnamed and _same(names, self.rows.labels) and [*names] != [*(self.rows.labels or ())]:
                top.fail("the rows are in another order than the states, so add a header to show the columns' order")
            # In a square matrix, labels on one side stand for both.
            names = header if header and (not names or _are_automatic(names)) and not _same(names, header) else names
            header = names if names and unnamed else header
        flipped = self.columns and names and _same(names, self.columns.labels) and not _same(header, names)
        if flipped and not _are_automatic(names or ()) and not _same(names, self.rows.labels):
            top.fail("the matrix is transposed: its rows are named after symbols, but each must be a state")
        states, row_order = _arrange(names, self.rows.labels, len(matrix.values), top)
        wanted = self.columns.labels if self.columns else states
        symbols, column_order = _arrange(header, wanted, matrix.values.shape[1], top)
        values = matrix.values[np.ix_(row_order, column_order)]
        return Matrix(values, [matrix.rows[i] for i in row_order], {}, states, symbols)


def _arrange(found: Labels, declared: Labels, count: int, top: Node) -> tuple[Labels, list[int]]:
    """The labels to use, and where each one's row or column is in the file."""
    if found and declared:
        for spell in (str, str.casefold):
            place = {spell(label): i for i, label in enumerate(found)}
            if len(place) == count and _same([*place], [*map(spell, declared)]):
                return declared, [place[spell(label)] for label in declared]
        counted = _are_automatic(found) and (found[0].isdigit() or not {*found} & {*declared})
        if not counted and not (declared[0].isdigit() and _are_automatic(declared) and all(map(_is_text, found))):
            top.fail(f"the labels here ({quote(', '.join(found))}) are not the model's ({quote(', '.join(declared))})")
    placeholders = found and _are_automatic(found) and found[0].startswith(("V", "Row", "Column"))
    return declared or (None if placeholders else found), list(range(count))


def _same(first: Labels, second: Labels) -> bool:
    return sorted(first or ()) == sorted(second or ())


def _are_automatic(labels: Sequence[str]) -> bool:
    """Counted from 0 or 1 by the program that saved them: 0 1 2, V1 V2, A1 A2."""
    prefix = labels[0][:-1]
    return any(all(label == f"{prefix}{i}" for i, label in enumerate(labels, first)) for first in (0, 1))


def _folded(labels: Iterable[str]) -> set[str]:
    return set(map(str.casefold, labels))


def _dotted(cell: str) -> str:
    return cell.replace(",", ".") if cell.count(",") == 1 and "." not in cell and " " not in cell.strip(" %") else cell


def _is_text(cell: str) -> bool:
    return parse_number(_dotted(cell)) is None


def _read_lines(source: Source) -> tuple[list[Node], str]:
    """The rows that hold anything, as nodes with a list of cells, and their separator."""
    with reading_text(source.path):
        text = source.read().decode("utf-8-sig").splitlines()
        # NumPy puts its header in a comment.
        text = ["" if _COMMENTED_NUMBERS.fullmatch(line) else line.removeprefix("# ").strip(" ") for line in text]
        filled = [line for line in text if line.strip(' \t;,|"')] or [""]
        dialect = dialect_of(filled[-1].strip())
        widest = max(line.count(dialect.separator) for line in filled)
        if len(filled) > 2 * limits.STATES or widest > 2 * limits.SYMBOLS:
            limit = f"{limits.STATES:,} states and {limits.SYMBOLS:,} symbols"
            raise InputError(f"the matrix is over the limit of {limit}", source.path)
        reader = dialect.rows(text)
        lines = [Node([*map(str.strip, row)], source, reader.line_num) for row in reader if "".join(row).strip()]
    if not lines:
        raise InputError("the file is empty", source.path, 1)
    margin = min(next(i for i, cell in enumerate(line.value) if cell) for line in lines)
    for line in lines:
        while not line.value[-1]:
            line.value.pop()
        del line.value[:margin]
    return lines, dialect.separator
