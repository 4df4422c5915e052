"""A matrix of a model file, with the place of each row."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from hmmcos import limits
from hmmcos.arrays import Floats
from hmmcos.errors import choices_hint, quote
from hmmcos.files.numbers import parse_number
from hmmcos.files.yaml_tree import Node, NumberList
from hmmcos.model.scenario import REST

Labels = Sequence[str] | None


class Matrix(NamedTuple):
    """`rows` has a node for each row, to blame it by. The labels are those that a CSV file brought.

    `cells` tells where names stand in for numbers, as in a `Template`.
    """

    values: Floats
    rows: list[Node]
    cells: Mapping[str, list[int]]
    row_labels: Labels = None
    column_labels: Labels = None

    def reordered(self, rows: list[int], columns: list[int]) -> "Matrix":
        """Row i is what was row `rows[i]`, and so for the columns."""
        new_row, new_column, width = np.argsort(rows), np.argsort(columns), len(columns)
        cells = {
            name: [int(new_row[cell // width] * width + new_column[cell % width]) for cell in places]
            for name, places in self.cells.items()
        }
        return Matrix(self.values[np.ix_(rows, columns)], [self.rows[i] for i in rows], cells)


def require_size(first_row: Node, name: str, rows: int, columns: int) -> None:
    with first_row.blamed():
        limits.require_model_size(rows, max(1, columns) if name == "emission" else 1)


def matrix_of(rows: list[Node], name: str, names: Collection[str] = ()) -> Matrix:
    """From nodes that each hold a list of numbers, or of these names."""
    first = vector_of(rows[0], f"{name} row 1", names, name).values
    require_size(rows[0], name, len(rows), len(first))
    values = np.empty((len(rows), len(first)))
    cells: dict[str, list[int]] = {}
    for i, row in enumerate(rows):
        vector = vector_of(row, f"{name} row {i + 1}", names, name)
        if len(vector.values) != len(first):
            row.fail(f"{name} row {i + 1} has {len(vector.values)} entries, but row 1 has {len(first)}")
        values[i] = vector.values
        for parameter, places in vector.cells.items():
            cells.setdefault(parameter, []).extend(i * len(first) + place for place in places)
    return Matrix(values, rows, cells)


def vector_of(node: Node, name: str, names: Collection[str], part_of: str = "") -> Matrix:
    if isinstance(node, NumberList):
        return Matrix(node.numbers, [node], {})
    return numbers_of(node.numeric_items(name), f"an entry of {part_of or name}", names)._replace(rows=[node])


def numbers_of(entries: list[Node], what: str, names: Collection[str]) -> Matrix:
    values, spelt = [], {name.casefold(): name for name in names}
    cells: dict[str, list[int]] = {}
    for i, entry in enumerate(entries):
        text = entry.value if isinstance(entry.value, str) else ""
        if (value := parse_number(text)) is None:
            if text.casefold() in spelt:
                cells.setdefault(spelt[text.casefold()], []).append(i)
            elif text.isidentifier() and spelt.keys() - {REST}:
                entry.fail(f"{what} is {quote(text)}, which is no number or parameter; {choices_hint(text, names)}")
            else:
                entry.number(what)
        values.append(value or 0.0)
    return Matrix(np.array(values), entries[:1], cells)
