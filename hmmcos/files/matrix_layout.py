"""Finds the header and the row names of a CSV matrix, by the rule in docs/models.md."""

import itertools
from collections.abc import Sequence

from hmmcos.files.sheet import Expected, Layout, Sheet, is_number, sums_over_one
from hmmcos.files.yaml_tree import Node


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
