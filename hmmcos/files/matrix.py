"""A matrix of a model file: its numbers, the place of each row, and the matching of its labels to the model's."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from hmmcos import limits
from hmmcos.arrays import Floats
from hmmcos.errors import choices_hint, quote
from hmmcos.files.yaml_tree import Node, NumberList
from hmmcos.model.scenario import REST
from hmmcos.model.validation import are_counted, mismatch, order_of
from hmmcos.notation import parse_number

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
    width = len(vector_of(rows[0], f"{name} row 1", parameters, name).values)
    with rows[0].blamed():
        limits.require_model_size(len(rows), max(1, width) if name == "emission" else 1)
    values = np.empty((len(rows), width))
    cells: dict[str, list[int]] = {}
    for i, row in enumerate(rows):
        vector = vector_of(row, f"{name} row {i + 1}", parameters, name)
        if len(vector.values) != width:
            row.fail(f"{name} row {i + 1} has {len(vector.values)} entries, but row 1 has {width}")
        values[i] = vector.values
        for parameter, places in vector.cells.items():
            cells.setdefault(parameter, []).extend(i * width + place for place in places)
    return Matrix(values, rows, cells)


def vector_of(node: Node, name: str, parameters: Collection[str], part_of: str = "") -> Matrix:
    """From a node that holds one such list."""
    if isinstance(node, NumberList):
        return Matrix(node.numbers, [node], {})
    return numbers_of(node.numeric_items(name), f"an entry of {part_of or name}", parameters)._replace(rows=[node])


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


def in_model_order(matrix: Matrix, rows: Axis, columns: Axis | None, place: Node) -> Matrix:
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
