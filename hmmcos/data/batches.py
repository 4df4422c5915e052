"""What every reader produces: whole sequences, many at a time."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hmmcos.arrays import Ints, Observations
from hmmcos.data.sequences import Sequences
from hmmcos.errors import ImpossibleSequenceError, InputError, quote


class Place(NamedTuple):
    """Where each of some sequences is. `starts` counts the positions before a piece of a split FASTA record."""

    file: str
    names: Sequence[str]
    lines: Sequence[int]
    starts: Sequence[int]


@dataclass(frozen=True)
class Batch:
    """Sequences of one file. `states` and `spans` give each step its true state, and its start and end in bases.

    `chromosomes` has one for each sequence. Without `spans`, a step covers `bin_size` bases, if that is known.
    """

    place: Place
    data: Sequences
    states: Ints | None = None
    chromosomes: Sequence[str] | None = None
    spans: Ints | None = None
    bin_size: int | None = None


class Opening(NamedTuple):
    """The beginnings of sequences in a stretch of a file, with the step of the stretch at which each begins."""

    steps: Ints
    names: list[str]
    lines: list[int]
    chromosomes: list[str]


class Stretch(NamedTuple):
    """Consecutive steps, which need not begin or end where sequences do."""

    opening: Opening
    observations: Observations
    states: Ints | None = None
    spans: Ints | None = None


def whole_sequences(stretches: Iterable[Stretch], file: str) -> Iterator[Batch]:
    """The last sequence of a stretch is held back until the next one begins."""
    held: list[Stretch] = []
    for stretch in stretches:
        if count := len(stretch.opening.names):
            last = int(stretch.opening.steps[-1])
            if held or count > 1:
                held.append(_part(stretch, slice(count - 1), slice(0, last)))
                yield _joined(held, file)
            stretch = _part(stretch, slice(count - 1, None), slice(last, None))
        if count or held:
            held.append(stretch)
    if held:
        yield _joined(held, file)


def _part(stretch: Stretch, sequences: slice, steps: slice) -> Stretch:
    (firsts, names, lines, chromosomes), observations, *others = stretch
    opening = Opening(firsts[sequences] - steps.start, names[sequences], lines[sequences], chromosomes[sequences])
    return Stretch(opening, observations[steps], *(None if column is None else column[steps] for column in others))


def _joined(held: list[Stretch], file: str) -> Batch:
    """Empties the list, so that the steps are not kept twice."""
    openings, observations, states, spans = zip(*held, strict=True)
    held.clear()
    ends = np.cumsum([0, *map(len, observations)])
    offsets = np.concatenate([*(part.steps + end for part, end in zip(openings, ends, strict=False)), ends[-1:]])
    names, lines, chromosomes = ([item for opening in openings for item in opening[i]] for i in (1, 2, 3))
    return Batch(
        Place(file, names, lines, [0] * len(names)),
        Sequences(np.concatenate(observations), offsets),
        None if states[0] is None else np.concatenate(states),
        chromosomes or None,
        None if spans[0] is None else np.concatenate(spans),
    )


def position_in(firsts: Ints, step: int, before: int = 0) -> str:
    """A step's place in its sequence. `before` counts the steps of a sequence that began in an earlier stretch."""
    begun = firsts[firsts <= step]
    return f"position {step + 1 + (-begun[-1] if len(begun) else before)}"


def steps_since_opening(firsts: Ints, steps: int, before: int) -> int:
    return steps - int(firsts[-1]) if len(firsts) else before + steps


@contextmanager
def locating(places: Iterable[Place]) -> Iterator[None]:
    """Tell where in the files an impossible sequence is."""
    try:
        yield
    except ImpossibleSequenceError as error:
        s = error.sequence
        for file, names, lines, starts in places:
            if s < len(names):
                problem = f"is impossible under the model at position {starts[s] + error.position}"
                raise InputError(
                    f"sequence {quote(names[s])} {problem}: no path gives it a probability above 0", file, lines[s]
                ) from None
            s -= len(names)
        raise
