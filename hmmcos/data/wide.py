"""Tables with one sequence per row."""

from collections.abc import Iterator

import numpy as np

from hmmcos.data.alphabet import BadStep
from hmmcos.data.batches import Batch, Place
from hmmcos.data.coding import Coding
from hmmcos.data.delimited import Header
from hmmcos.data.layout import column_named
from hmmcos.data.rows import ParquetRows, Request, TextRows
from hmmcos.data.sequences import Sequences, offsets_of
from hmmcos.errors import quote
from hmmcos.spreadsheet import unguard


def read_wide(rows: TextRows | ParquetRows, coding: Coding) -> Iterator[Batch]:
    """Empty cells at the end of a row make its sequence shorter."""
    header, chosen, coder = rows.header, coding.choices, coding.only_channel("one sequence per row")
    if chosen.state_column:
        raise coding.error("with --wide, a row has no place for true states; leave out --state-column")
    coding.expect_numbers(header.dialect.separator)
    steps = _step_columns(header, coding)
    ids = [chosen.sequence_column] if chosen.sequence_column else ["sequence", "id"]
    name, count = column_named(header, coding, *ids, required=bool(chosen.sequence_column)), 0
    for block in rows.blocks(Request(labels=[*steps] if name is None else [*steps, name])):
        columns, lengths = [], np.zeros(len(block.lines), np.int64)
        for t, c in enumerate(steps, 1):
            cells = block.cells(c)
            lengths[np.array([bool(text.strip()) for text in cells.texts])[cells.which]] = t
            try:
                columns.append(coder.read(cells))
            except BadStep as bad:
                problem = bad.at(f"position {t} (column {quote(header.names[c])})")
                raise coding.error(problem, block.lines[bad.step]) from None
        names = [str(count + i + 1) for i in range(len(lengths))]
        if name is not None:
            texts, which = block.cells(name)
            names = [unguard(texts[i].strip()) or number for i, number in zip(which.tolist(), names, strict=True)]
        count, kept = count + len(lengths), lengths.nonzero()[0]
        if len(kept) < len(lengths):
            coding.note("rows with no observations are skipped", block.lines[lengths.argmin()])
        if len(kept):
            observations = np.column_stack(columns)[np.arange(len(steps)) < lengths[:, None]]
            place = Place(coding.file, [names[s] for s in kept], block.lines[kept].tolist(), [0] * len(kept))
            yield Batch(place, Sequences(observations[:, None], offsets_of(lengths[kept])))


def _step_columns(header: Header, coding: Coding) -> range:
    ends = max(coding.choices.wide_ends, key=lambda pair: sum(end.casefold() in header.folded for end in pair))
    first, last = (column_named(header, coding, end, required=True) or 0 for end in ends)
    if first > last:
        raise coding.error(f"--wide names the first column first, but {quote(ends[0])} comes later", header.line)
    return range(first, last + 1)
