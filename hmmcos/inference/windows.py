"""Cuts sequences into windows that fit the CPU's cache, which also bounds memory and lets Ctrl-C through.

Short sequences share a window. A long one takes several, each of which begins on a step of the one before with
that step's observation blanked: carrying a recursion on is then just a matter of its start vector.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np

from hmmcos import costs
from hmmcos.arrays import Ints
from hmmcos.data.sequences import Sequences
from hmmcos.errors import ImpossibleSequenceError
from hmmcos.model.hmm import HMM
from hmmcos.parallel import threads

WINDOW_CELLS = 2**16
FEWEST_STEPS = 64
MOST_PARTS = 64
# The parameters of multivariate channels whose densities take most of the time.
COSTLY = 1500

Result = TypeVar("Result")


class Window(NamedTuple):
    """Some `steps` of the data, whose sequences begin at these `offsets` from the first of them.

    If it `continues` a sequence, its first step is one that the window before it has too.
    """

    steps: slice
    offsets: Ints
    continues: bool

    @property
    def size(self) -> int:
        return self.steps.stop - self.steps.start


class Stretch(NamedTuple):
    """Whole sequences: several in one window, or one in several."""

    sequences: slice
    windows: list[Window]

    @property
    def steps(self) -> slice:
        return slice(self.windows[0].steps.start, self.windows[-1].steps.stop)

    @property
    def members(self) -> int:
        return self.sequences.stop - self.sequences.start


def whole(data: Sequences) -> Window:
    return Window(slice(0, data.steps), data.offsets, False)


def window_steps(data: Sequences, states: int, is_light: bool = False) -> int:
    """The size of a window. Threads queue for the GIL between windows, so many sequences get longer ones.

    A pass `is_light` if it keeps no probabilities for each step. Otherwise its tables must be reused often.
    """
    usual = max(FEWEST_STEPS, WINDOW_CELLS // states)
    if len(data) == 1:
        return min(data.steps, usual)
    longer = 16 * usual if is_light else min(data.steps // 16, 4 * usual)
    return min(data.steps, max(usual, longer))


def _runs(data: Sequences, size: int) -> Iterator[slice]:
    """Consecutive sequences of up to `size` steps in all, or a single longer one."""
    first = 0
    while first < len(data):
        stop = max(first + 1, int(data.offsets.searchsorted(data.offsets[first] + size, "right")) - 1)
        yield slice(first, stop)
        first = stop


def stretches(data: Sequences, size: int, overlap: int = 1) -> Iterator[Stretch]:
    """All the data, in windows of up to `size` steps. Those of one sequence share `overlap` steps."""
    if data.steps <= size:
        yield Stretch(slice(0, len(data)), [whole(data)])
        return
    for run in _runs(data, size):
        start, end = int(data.offsets[run.start]), int(data.offsets[run.stop])
        if end - start <= size:
            windows = [Window(slice(start, end), data.offsets[run.start : run.stop + 1] - start, False)]
        else:
            spans = [(at, min(at + size, end)) for at in range(start, end - overlap, size - overlap)]
            windows = [Window(slice(a, b), np.array([0, b - a]), a > start) for a, b in spans]
        yield Stretch(run, windows)


def _part_steps(hmm: HMM, data: Sequences) -> int:
    """Costly densities leave the GIL free for long enough that even a millisecond's work is worth halving."""
    usual = max(costs.steps_worth_a_thread(hmm), data.steps // MOST_PARTS)
    joint = (channel for channel in hmm.channels if channel.is_joint)
    if usual / 8 < data.steps < 2 * usual and sum(channel.states * channel.width for channel in joint) > COSTLY:
        return int(data.offsets[data.offsets.searchsorted(data.steps / 2)])
    return usual


def in_parts(
    function: Callable[[Sequences, slice], Result], hmm: HMM, data: Sequences, jobs: int | None
) -> Iterator[Result]:
    """Calls `function` with each run of whole sequences and its steps, on threads, and gives the results in order.

    The runs do not depend on `jobs`, so neither does any rounding.
    """
    size = data.steps if len(data) == 1 else _part_steps(hmm, data)
    if data.steps <= size:
        yield function(data, slice(0, data.steps))
        return

    def run(sequences: slice) -> Result:
        try:
            return function(data.part(sequences), slice(data.offsets[sequences.start], data.offsets[sequences.stop]))
        except ImpossibleSequenceError as error:
            raise ImpossibleSequenceError(sequences.start + error.sequence, error.position) from None

    with threads(jobs) as workers:
        yield from (result for _, result in workers.map(run, _runs(data, size)))
