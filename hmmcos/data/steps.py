"""Tables with one step per row."""

from array import array
from collections.abc import Iterator

import numpy as np

from hmmcos.arrays import Ints, Observations
from hmmcos.data.alphabet import Alphabet, BadStep, Cells, Coder, Numbers, side_by_side
from hmmcos.data.batches import Batch, Opening, Stretch, position_in, steps_since_opening, whole_sequences
from hmmcos.data.coding import Coding
from hmmcos.data.coordinates import Coordinates
from hmmcos.data.layout import Layout, layout_of
from hmmcos.data.new_channels import add_channels
from hmmcos.data.rows import Block, ParquetRows, Request, TextRows
from hmmcos.data.subjects import Subjects
from hmmcos.spreadsheet import unguard


def read_steps(rows: TextRows | ParquetRows, coding: Coding, has_empty_steps: bool = True) -> Iterator[Batch]:
    """In a table of nothing but observations, a row of empty cells is a step, unless the format has none such."""
    if not coding.channels:
        add_channels(rows.header, rows.sample, coding)
    return whole_sequences(_stretches(rows, layout_of(rows.header, coding), coding, has_empty_steps), coding.file)


def _stretches(
    rows: TextRows | ParquetRows, layout: Layout, coding: Coding, has_empty_steps: bool
) -> Iterator[Stretch]:
    coders = list(coding.channels.values())
    present = [(c, coder) for c, coder in zip(layout.channels, coders, strict=True) if c is not None]
    state = layout.state if coding.states else None
    splitter, subjects = _Splitter(layout, coding), Subjects(rows.header, rows.sample, layout, coding)
    coordinates = Coordinates(rows.header, layout, coding)
    labels = [c for c, coder in present if isinstance(coder, Alphabet)] + splitter.columns
    request = Request(
        labels=labels if state is None else [*labels, state],
        numbers=[c for c, coder in present if isinstance(coder, Numbers)] + coordinates.columns,
        surveyed=subjects.watched,
        empty_rows_are_steps=has_empty_steps and len(present) == len(rows.header.names),
        has_sequences=bool(splitter.columns),
    )
    before = 0
    for block in rows.blocks(request):
        opening = splitter.opening(block)
        subjects.survey(block)
        try:
            columns = [_read(block, c, coder) for c, coder in zip(layout.channels, coders, strict=True)]
            states, spans = _read(block, state, coding.states), coordinates.spans(block, opening.steps)
        except BadStep as bad:
            raise coding.error(bad.at(position_in(opening.steps, bad.step, before)), block.lines[bad.step]) from None
        before = steps_since_opening(opening.steps, len(block.lines), before)
        yield Stretch(opening, side_by_side(coders, columns, len(block.lines)), states, spans)
    splitter.require_together()
    subjects.require_one()


def _read(block: Block, column: int | None, coder: Coder | None) -> Observations | None:
    if column is None or coder is None:
        return None
    return coder.read(block.cells(column)) if isinstance(coder, Alphabet) else coder.read(block.columns[column])


class _Splitter:
    """A sequence begins where the sequence or the chromosome changes. Names are remembered only by their hashes."""

    def __init__(self, layout: Layout, coding: Coding) -> None:
        self.columns = [c for c in dict.fromkeys((layout.sequence, layout.chromosome)) if c is not None]
        self.coding, self.has_chromosomes = coding, layout.chromosome is not None
        self.current = ["1"] * len(self.columns)
        self.hashes, self.lines, self.checked = array("q"), array("q"), 0

    def opening(self, block: Block) -> Opening:
        begins = np.zeros(len(block.lines), bool)
        begins[0] = not self.hashes
        columns = []
        for i, c in enumerate(self.columns):
            labels, which = _filled_down(block.cells(c), self.current[i])
            begins |= which[1:] != which[:-1]
            self.current[i] = labels[which[-1]]
            columns.append((labels, which[1:]))
        steps = begins.nonzero()[0]
        parts = [[*map(labels.__getitem__, which[steps].tolist())] for labels, which in columns] or [["1"] * len(steps)]
        names = parts[0] if len(parts) == 1 else [":".join(dict.fromkeys(pair)) for pair in zip(*parts, strict=True)]
        lines = block.lines[steps].tolist()
        self.hashes.extend(map(hash, names))
        self.lines.extend(lines)
        if len(self.hashes) > 2 * self.checked:
            self.require_together()
        return Opening(steps, names, lines, parts[-1] if self.has_chromosomes else [])

    def require_together(self) -> None:
        ordered, self.checked = np.sort(self.hashes), len(self.hashes)
        if len(repeated := ordered[1:][ordered[1:] == ordered[:-1]]):
            first, second = (self.lines[i] for i in np.equal(self.hashes, repeated[0]).nonzero()[0][:2])
            problem = f"the sequence of line {first} goes on after another one; sort the rows by sequence"
            raise self.coding.error(problem, second)


def _filled_down(cells: Cells, above: str) -> tuple[list[str], Ints]:
    """Labels, and an index for the row above and each row. An empty cell repeats the last, as merged cells do."""
    labels, codes = Cells.of([above, *(unguard(text.strip()) for text in cells.texts)])
    which = np.concatenate([codes[:1], codes[1:].take(cells.which)])
    if "" in labels:
        which = which[np.maximum.accumulate(np.where(which == labels.index(""), 0, np.arange(len(which))))]
    return list(labels), which
