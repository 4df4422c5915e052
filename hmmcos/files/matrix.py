"""A matrix of a model file, with the place of each row."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from hmmcos import limits
from hmmcos.arrays import Floats
from hmmcos.errors import choices_hint, quote
from hmmcos.files.numbers import parse_number
from hmmcos.files.yaml_tree import Node
from hmmcos.model.parameters import REST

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


def require_size(first_row: Node, name: str, rows: int, columns: int) -> None:
    with first_row.blamed():
        limits.require_model_size(rows, max(1, columns) if name == "emission" else 1)


def matrix_of(rows: list[Node], name: str, names: Collection[str] = ()) -> Matrix:
    """From nodes that each hold a list of numbers, or of these names."""
    require_size(rows[0], name, len(rows), len(rows[0].items(f"{name} row 1")))
    cells = [row.numeric_items(f"{name} row {i + 1}") for i, row in enumerate(rows)]
    for i, row in enumerate(cells):
        if len(row) != len(cells[0]):
            rows[i].fail(f"{name} row {i + 1} has {len(row)} entries, but row 1 has {len(cells[0])}")
    flat = vector_of([cell for row in cells for cell in row], f"an entry of {name}", names)
    return Matrix(flat.values.reshape(len(rows), -1), rows, flat.cells)


def vector_of(entries: list[Node], what: str, names: Collection[str]) -> Matrix:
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
