"""The bases that the rows of a genome track cover."""

import numpy as np

from hmmcos.arrays import Ints
from hmmcos.data.alphabet import BadStep, Numbers
from hmmcos.data.coding import Coding
from hmmcos.data.column_names import BASE, END, START
from hmmcos.data.delimited import Header
from hmmcos.data.layout import Layout, column_named
from hmmcos.data.rows import Block
from hmmcos.model.emissions.poisson import Poisson


class Coordinates:
    """Beside a chromosome, `start` and `end` count as in BED, and `pos` is one base, counted from 1 as in VCF."""

    def __init__(self, header: Header, layout: Layout, coding: Coding) -> None:
        start = end = base = None
        if coding.with_coordinates and layout.chromosome is not None:
            start, end, base = (column_named(header, coding, *names) for names in (START, END, BASE))
        self.columns = [c for c in ((start, end) if start is not None else (base,)) if c is not None]
        self.shift, self.size, self.last_start = int(start is None), coding.choices.bin_size or 1, -1
        self.readers = [Numbers(header.names[c], Poisson) for c in self.columns]
        if start is not None and end is None and not coding.choices.bin_size:
            raise coding.error("there is a column `start` but no `end`; give --bin-size", header.line)

    def spans(self, block: Block, firsts: Ints) -> Ints | None:
        if not self.columns:
            return None
        start, *ends = (reader.read(block.columns[c]) for reader, c in zip(self.readers, self.columns, strict=True))
        start = start - self.shift
        end = ends[0] if ends else start + self.size
        if not (valid := (start >= 0) & (start < end)).all():
            hint = "`start` counts from 0 and lies before `end`, and `pos` counts from 1"
            raise BadStep(int(valid.argmin()), "the coordinates are wrong", hint)
        backwards = np.diff(start, prepend=self.last_start) <= 0
        backwards[firsts], self.last_start = False, start[-1]
        if backwards.any():
            raise BadStep(int(backwards.argmax()), "the coordinates do not rise", "sort each chromosome's rows")
        return np.column_stack([start, end]).astype(np.int64)
