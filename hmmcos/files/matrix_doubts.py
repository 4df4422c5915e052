"""Signs that a CSV matrix does not mean what the rule reads. They are guesses, so all they do is refuse."""

import re
from collections.abc import Sequence
from typing import NoReturn

import numpy as np

from hmmcos.arrays import Floats
from hmmcos.files.matrix import Labels
from hmmcos.files.sheet import Axis, Expected, Layout, Sheet, is_number, sums_over_one
from hmmcos.files.yaml_tree import Node
from hmmcos.model.alphabet import GROUPED
from hmmcos.model.labels import are_counted, order_of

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
