"""Cuts sequences into windows that fit the CPU's cache, which also bounds memory and lets Ctrl-C through.

Short sequences share a window. A long one takes several, each of which begins on the last step of the one
before with that step's reading blanked: carrying a recursion on is then just a matter of its start vector.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hmmcos.arrays import Ints
from hmmcos.model.emissions.categorical import MISSING
from hmmcos.model.sequences import Sequences

WINDOW_CELLS = 2**16
FEWEST_STEPS = 256


class Window(NamedTuple):
    source: Ints
    steps: slice
    offsets: Ints
    continues: bool

    @property
    def symbols(self) -> Ints:
        symbols = np.array(self.source[self.steps], np.int32, order="C")
        if self.continues:
            symbols[0] = MISSING
        return symbols

    @property
    def size(self) -> int:
        return self.steps.stop - self.steps.start


class Batch(NamedTuple):
    """Whole sequences: several in one window, or one in several."""

    sequences: slice
    windows: list[Window]

    @property
    def members(self) -> int:
        return self.sequences.stop - self.sequences.start


def whole(symbols: Ints) -> Window:
    return Window(symbols, slice(0, len(symbols)), np.array([0, len(symbols)]), False)


def window_steps(data: Sequences, states: int) -> int:
    return min(data.steps, max(FEWEST_STEPS, WINDOW_CELLS // states))


def batches(data: Sequences, size: int) -> Iterator[Batch]:
    if data.steps <= size:
        yield Batch(slice(0, len(data)), [Window(data.observations, slice(0, data.steps), data.offsets, False)])
        return
    first = 0
    while first < len(data):
        start = int(data.offsets[first])
        stop = max(first + 1, int(data.offsets.searchsorted(start + size, "right")) - 1)
        end = int(data.offsets[stop])
        if end - start <= size:
            windows = [Window(data.observations, slice(start, end), data.offsets[first : stop + 1] - start, False)]
        else:
            spans = [(at, min(at + size, end)) for at in range(start, end - 1, size - 1)]
            windows = [Window(data.observations, slice(a, b), np.array([0, b - a]), a > start) for a, b in spans]
        yield Batch(slice(first, stop), windows)
        first = stop
