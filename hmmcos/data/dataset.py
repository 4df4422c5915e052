"""Data as the readers give it: in stretches as it is read, in batches of whole sequences, and all together."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from hmmcos import limits
from hmmcos.arrays import Ints, Observations
from hmmcos.data.sequences import Sequences
from hmmcos.errors import ImpossibleSequenceError, InputError, quote
from hmmcos.model.emissions.family import Family
from hmmcos.model.hmm import HMM, Columns
from hmmcos.model.validation import default_labels


class Place(NamedTuple):
    """Where each of some sequences is. `starts` counts the positions before a piece that a gap has split off."""

    file: str
    names: Sequence[str]
    lines: Sequence[int]
    starts: Sequence[int]


@dataclass(frozen=True)
class Batch:
    """Whole sequences of one source.

    For each sequence there may be a subject and a chromosome. For each step there may be a true state, a start and an
    end in bases (`spans`, or else a step covers `bin_size` bases), and the text of its `times` by column.

    Only a source that `is_live` gives parts of sequences: the last may be open, and goes on in the next batch.
    """

    place: Place
    data: Sequences
    states: Ints | None = None
    subjects: Sequence[str] = ()
    chromosomes: Sequence[str] = ()
    spans: Ints | None = None
    bin_size: int | None = None
    times: Mapping[str, Observations] = field(default_factory=dict)
    is_live: bool = False
    is_open: bool = False

    def split_before(self, steps: Ints) -> "Batch":
        """Each of these steps begins a sequence, which keeps the name and the positions of the one it was part of."""
        data = self.data.cut_before(steps)
        offsets = data.offsets
        origins = self.data.offsets.searchsorted(offsets[:-1], "right") - 1
        starts = offsets[:-1] - self.data.offsets[origins] + np.take(self.place.starts, origins)

        def repeated(values: Sequence[Any]) -> list[Any]:
            return [values[s] for s in origins.tolist()] if values else []

        place = Place(self.place.file, repeated(self.place.names), repeated(self.place.lines), starts.tolist())
        return replace(
            self, place=place, data=data, subjects=repeated(self.subjects), chromosomes=repeated(self.chromosomes)
        )


@dataclass(frozen=True)
class Dataset:
    """All the sequences of a call.

    `states` has the true states end to end, as indices into `state_labels` or MISSING; None if no step has one.
    `subjects` numbers each sequence's subject from 0, if there are any. `columns` is what a model fitted to this data
    remembers of it. For a new model, `channels` has the blank channels, each with one state. Only files have `places`.
    """

    data: Sequences
    states: Ints | None = None
    state_labels: tuple[str, ...] = ()
    subjects: Ints | None = None
    columns: Columns = Columns()  # noqa: RUF009
    channels: tuple[Family, ...] = ()
    places: Sequence[Place] = ()

    @property
    def file(self) -> str | None:
        """What an InputError about the data as a whole names as its place."""
        return self.places[0].file if self.places else None

    @property
    def subject_count(self) -> int | None:
        return None if self.subjects is None else int(self.subjects.max()) + 1

    @property
    def recording_starts(self) -> Ints:
        """The first step of each sequence, but for those that a gap in time has split off another."""
        firsts = self.data.offsets[:-1]
        if not self.places:
            return firsts
        is_piece = np.concatenate([place.starts for place in self.places]) > 0
        names = np.array([name for place in self.places for name in place.names], object)
        return firsts[~(is_piece & np.append(False, names[1:] == names[:-1]))]

    def located(self) -> AbstractContextManager[None]:
        """Gives an ImpossibleSequenceError its file and line."""
        return locating(self.places)

    def blank_model(self, states: int | None = None, final: bool = False) -> HMM:
        """A new model in which all states are alike: this many, or else the true ones. With `final`, it ends."""
        count = len(self.state_labels) if states is None else states
        limits.require_model_size(count, sum(channel.width for channel in self.channels))
        labels = self.state_labels if states is None else default_labels("S", count)
        channels = [channel.for_states([0] * count) for channel in self.channels]
        stopping = np.full(count, 1 / (count + 1)) if final else None
        return HMM(states=labels, final=stopping, channels=channels, columns=self.columns)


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


class Opening(NamedTuple):
    """The sequences that begin in a stretch, with the step of the stretch at which each does."""

    steps: Ints
    names: Sequence[str]
    lines: Sequence[int]
    subjects: Sequence[str] = ()
    chromosomes: Sequence[str] = ()


class Stretch(NamedTuple):
    """Consecutive steps, which need not begin or end where sequences do. Each of `columns` has a row for each."""

    opening: Opening
    columns: dict[str, Observations]

    @property
    def steps(self) -> int:
        return len(self.columns["observations"])

    def part(self, sequences: slice, steps: slice) -> "Stretch":
        firsts, *others = self.opening
        opening = Opening(firsts[sequences] - steps.start, *(values[sequences] for values in others))  # type: ignore[arg-type]
        return Stretch(opening, {key: column[steps] for key, column in self.columns.items()})

    def batch(self, file: str, before: int = 0) -> Batch:
        """Of a stretch that begins with a sequence, or so many steps into one."""
        firsts, names, lines, subjects, chromosomes = self.opening
        data = Sequences(self.columns["observations"], np.append(firsts, self.steps))
        place = Place(file, names, lines, [before] + [0] * (len(names) - 1))
        return Batch(place, data, self.columns.get("states"), subjects, chromosomes, self.columns.get("spans"))


def whole_sequences(stretches: Iterable[Stretch]) -> Iterator[Stretch]:
    """Regroups stretches so that each has whole sequences.

    It reads one ahead, so that a small file is checked to its end before anything is written.
    """
    held: list[Stretch] = []
    for stretch in stretches:
        opened = len(held[-1].opening.names) if held else 0
        if opened > 1 or (opened and len(held) > 1):
            last = held.pop()
            cut = int(last.opening.steps[-1])
            held.append(last.part(slice(opened - 1), slice(0, cut)))
            yield _joined(held)
            held.append(last.part(slice(opened - 1, None), slice(cut, None)))
        if held or stretch.opening.names:
            held.append(stretch)
    if held:
        yield _joined(held)


def overlapping(stretches: Iterable[Stretch], overlap: int) -> Iterator[tuple[Stretch, int, bool]]:
    """Each stretch at once, led by up to `overlap` steps of the sequence that was open, but none from before a gap.

    With it come the steps of that sequence that are left out, and whether more may follow.
    """
    held: list[Stretch] = []
    before = 0
    for stretch in stretches:
        joined = _joined([*held, stretch])
        yield joined, before, True
        firsts = joined.opening.steps
        gaps = np.flatnonzero(joined.columns.get("after_gap", ()))
        cut = int(max(joined.steps - overlap, firsts[-1], *gaps[-1:]))
        before = cut - int(firsts[-1]) + (before if len(firsts) == 1 else 0)
        rest = joined.part(slice(len(firsts) - 1, None), slice(cut, None))
        held = [rest._replace(opening=rest.opening._replace(steps=np.zeros(1, np.int64)))]
    if held:
        yield held[0], before, False


def _joined(held: list[Stretch]) -> Stretch:
    """Empties the list, so that the steps are not kept twice."""
    if len(held) == 1:
        return held.pop()
    before = np.cumsum([0, *(stretch.steps for stretch in held[:-1])])
    firsts = np.concatenate([stretch.opening.steps + steps for stretch, steps in zip(held, before, strict=True)])
    others: list[Any] = [[item for each in held for item in each.opening[i]] for i in range(1, len(Opening._fields))]
    columns = {key: np.concatenate([stretch.columns[key] for stretch in held]) for key in held[0].columns}
    joined = Stretch(Opening(firsts, *others), columns)
    held.clear()
    return joined


def position_in(firsts: Ints, step: int, before: int = 0) -> str:
    """A step's place in its sequence. `before` counts the steps of a sequence that began in an earlier stretch."""
    begun = firsts[firsts <= step]
    return f"position {step + 1 + (-begun[-1] if len(begun) else before)}"


def steps_since_opening(firsts: Ints, steps: int, before: int) -> int:
    return steps - int(firsts[-1]) if len(firsts) else before + steps
