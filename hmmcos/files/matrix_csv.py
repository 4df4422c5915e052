"""A matrix from a CSV or TSV file, with its rows and columns in the model's order."""

import logging
from dataclasses import replace

from hmmcos.errors import quote
from hmmcos.files.matrix import Labels, Matrix, matrix_of
from hmmcos.files.matrix_doubts import refuse_doubtful
from hmmcos.files.matrix_layout import layout_of
from hmmcos.files.numbers import dotted
from hmmcos.files.sheet import Axis, Expected, Layout, Sheet, is_number, read_sheet
from hmmcos.files.yaml_text import parse_list
from hmmcos.files.yaml_tree import Node, NumberList, Source
from hmmcos.model.labels import are_counted, mismatch, order_of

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
