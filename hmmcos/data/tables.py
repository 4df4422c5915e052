"""Tables of named columns, whatever their source: with one step per row, or one sequence per row."""

from array import array
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import starmap
from typing import NamedTuple, Protocol

import numpy as np

from hmmcos.arrays import Flags, Floats, Ints, Observations
from hmmcos.data.alphabet import (
    NOT_AVAILABLE,
    Alphabet,
    BadStep,
    Cells,
    Column,
    Numbers,
    cells_of,
    label_of,
    plain_spelling,
)
from hmmcos.data.dataset import (
    Batch,
    Opening,
    Place,
    Stretch,
    overlapping,
    position_in,
    steps_since_opening,
    whole_sequences,
)
from hmmcos.data.encoder import Encoder
from hmmcos.data.roles import END, START, Names, Roles, roles_of
from hmmcos.data.sequences import Sequences, offsets_of
from hmmcos.data.times import GAP, LiveGaps, Times, gaps
from hmmcos.errors import InputError, option, quote
from hmmcos.model.emissions.poisson import Poisson

# A column with this many different values in a row numbers the rows.
ROW_NUMBERS = 10_000
# In fewer rows, it may be chance that a column differs wherever the time does not.
FEWEST_SHARING = 8


class Request(NamedTuple):
    """The columns to read, by what they will be taken as. A source may give any of them as text.

    `keys` are the labels that name sequences. Those in `watched` are only checked, and that list may
    shrink from one block to the next.
    """

    labels: Collection[int]
    numbers: Collection[int] = ()
    times: Collection[int] = ()
    watched: Collection[int] = ()
    empty_rows_are_steps: bool = False
    keys: Collection[int] = ()

    @property
    def columns(self) -> list[int]:
        return sorted({*self.labels, *self.numbers, *self.times, *self.watched})


class ByNumber(Protocol):
    def __getitem__(self, column: int, /) -> Column: ...


class Block(NamedTuple):
    """Some rows: the line of each, and the columns that were asked for, by their numbers."""

    lines: Ints
    columns: ByNumber


class Table(Protocol):
    """`line` is the header's, or 0."""

    names: Sequence[str]
    line: int
    usual_decimal_mark: str

    def blocks(self, request: Request) -> Iterator[Block]: ...


class Extras(NamedTuple):
    """What a report needs of the rows, beyond their observations.

    With a `delay`, a pipe is read live, and each batch repeats the steps that may be undecided, and one more.
    """

    times: bool = False
    coordinates: bool = False
    bed: bool = False
    delay: int | None = None


def read_table(table: Table, encoder: Encoder, extras: Extras = Extras()) -> Iterator[Batch]:  # noqa: B008
    if encoder.options.wide:
        yield from _one_sequence_per_row(table, encoder)
        return
    with _at_header(table, encoder):
        roles = roles_of(table.names, encoder)
        coordinates = _Coordinates(roles, encoder, extras)
    encoder.expect_numbers(table.usual_decimal_mark)
    stretches = _stretches(table, roles, coordinates, encoder, extras)

    def batch_of(stretch: Stretch, before: int = 0, is_open: bool = False) -> Batch:
        batch, columns = replace(stretch.batch(encoder.file, before), is_open=is_open), stretch.columns
        if extras.times:
            batch = replace(batch, times={roles.names.typed[c]: columns[f"time {c}"] for c in roles.times})
        if "intervals" not in columns:
            return batch
        is_known = "after_gap" in columns
        cuts = np.flatnonzero(columns["after_gap"]) if is_known else gaps(columns["intervals"], batch.data.offsets)
        if not len(cuts):
            return batch
        name = quote(roles.names.typed[roles.times[0]])
        encoder.note(f"a sequence is split wherever {name} has a gap of {GAP} usual steps")
        return batch.split_before(cuts)

    if extras.delay is None:
        yield from map(batch_of, whole_sequences(stretches))
    else:
        yield from starmap(batch_of, overlapping(stretches, extras.delay + 1))


@contextmanager
def _at_header(table: Table, encoder: Encoder) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise (error if error.file else encoder.error(str(error), table.line)) from None


def _stretches(
    table: Table, roles: Roles, coordinates: "_Coordinates", encoder: Encoder, extras: Extras
) -> Iterator[Stretch]:
    splitter = _Splitter(roles, encoder)
    state = roles.state if encoder.states else None
    times = None
    if roles.times and not encoder.options.one_sequence:
        times = Times(roles.names.typed[roles.times[0]], roles.ways_out(), bool(encoder.options.time_column))
    coders = {c: coder for c, coder in zip(roles.channels, encoder.coders.values(), strict=True) if c is not None}
    labels = [c for c, coder in coders.items() if isinstance(coder, Alphabet)]
    labels += [*splitter.keys, *([] if state is None else [state])]
    request = Request(
        labels=labels + (roles.times if extras.times else []),
        numbers=[c for c, coder in coders.items() if isinstance(coder, Numbers)] + roles.coordinates,
        times=roles.times if times else (),
        watched=splitter.watched,
        empty_rows_are_steps=len(coders) == len(table.names),
        keys=splitter.keys,
    )
    before, live_gaps = 0, LiveGaps()
    for block in table.blocks(request):
        steps = len(block.lines)
        begins, opening = splitter.split(block)
        try:
            found: dict[str, Observations] = {}
            if times:
                found["intervals"] = times.intervals([block.columns[c] for c in roles.times], begins)
                if extras.delay is not None:
                    found["after_gap"] = live_gaps.among(found["intervals"], begins)
            found |= coordinates.spans(block, begins)
            channels = [None if c is None else block.columns[c] for c in roles.channels]
            found["observations"] = encoder.encode(channels, steps)
            if encoder.states and state is not None:
                found["states"] = encoder.states.read(block.columns[state])
        except BadStep as bad:
            raise encoder.error(bad.at(position_in(opening.steps, bad.step, before)), block.lines[bad.step]) from None
        splitter.require_roles(block, begins, found.get("intervals"))
        for c in roles.times if extras.times else ():
            texts, which = cells_of(block.columns[c])
            found[f"time {c}"] = np.array([text.strip() for text in texts], object)[which]
        before = steps_since_opening(opening.steps, steps, before)
        yield Stretch(opening, found)
    splitter.require_together()
    encoder.end_of_source(is_table=True)


class _Splitter:
    """A sequence begins where the subject, the sequence or the chromosome changes, and its rows stay together."""

    def __init__(self, roles: Roles, encoder: Encoder) -> None:
        self.roles, self.encoder, self.keys = roles, encoder, roles.keys
        self.watched = [*roles.identifiers, *(roles.spare if roles.times else ())]
        self.above = dict.fromkeys([*self.keys, *roles.identifiers], "")
        # Sequences are remembered only by their hashes, so that a file of many can stream.
        self.hashes, self.lines, self.checked = array("q"), array("q"), 0

    def split(self, block: Block) -> tuple[Flags, Opening]:
        """Whether each row begins a sequence, and the sequences that begin."""
        begins = np.zeros(len(block.lines), bool)
        begins[0] = not self.hashes
        filled = {c: self._filled_down(block, c) for c in self.keys}
        for _, which in filled.values():
            begins |= which[1:] != which[:-1]
        steps = np.flatnonzero(begins)
        values = {c: [labels[i] or "1" for i in which[steps + 1].tolist()] for c, (labels, which) in filled.items()}
        lines = block.lines[steps].tolist()
        self.hashes.extend(map(hash, zip(*values.values(), strict=True)) if values else [0] * len(steps))
        self.lines.extend(lines)
        if len(self.hashes) > 2 * self.checked:
            self.require_together()

        subjects, sequences, chromosomes = (
            [] if c is None else values[c] for c in (self.roles.subject, self.roles.sequence, self.roles.chromosome)
        )
        names = sequences or subjects
        if names and chromosomes:
            names = [":".join(dict.fromkeys(pair)) for pair in zip(names, chromosomes, strict=True)]
        return begins, Opening(steps, names or chromosomes or ["1"] * len(steps), lines, subjects, chromosomes)

    def _filled_down(self, block: Block, column: int) -> tuple[Sequence[str], Ints]:
        """Labels, and an index for the row above and each row. An empty cell repeats the last, as merged cells do."""
        cells = cells_of(block.columns[column])
        labels, codes = Cells.of([self.above[column], *(plain_spelling(label_of(text)) for text in cells.texts)])
        which = np.concatenate([codes[:1], codes[1:].take(cells.which)])
        if "" in labels and labels.index("") in codes[1:]:
            which = which[np.maximum.accumulate(np.where(which == labels.index(""), 0, np.arange(len(which))))]
        self.above[column] = labels[which[-1]]
        return labels, which

    def require_together(self) -> None:
        self.checked = len(self.hashes)
        if self.checked > 1 and len(firsts := np.unique(self.hashes, return_index=True)[1]) < self.checked:
            again = int(np.setdiff1d(np.arange(self.checked), firsts)[0])
            keys = " and ".join(quote(self.roles.names.typed[c]) for c in self.keys)
            problem = f"a sequence goes on after another one; sort the rows by {keys}"
            if self.roles.sequence is None:
                problem += f", or name the column that tells its sequences apart with {option('sequence_column')}"
            raise self.encoder.error(problem, self.lines[again])

    def require_roles(self, block: Block, begins: Flags, intervals: Floats | None) -> None:
        """A column needs a role if it is named like `id` and repeats, or tells apart rows that share their time."""
        rows, watched = len(begins), list(self.watched)
        is_same_time = np.zeros(rows, bool) if intervals is None else intervals == 0
        share_times = 2 * int(np.count_nonzero(is_same_time)) >= rows >= FEWEST_SHARING
        self.watched.clear()
        for c in watched:
            if c in self.roles.identifiers:
                needs_role = self._repeats_within_sequences(block, c, begins)
                if rows < ROW_NUMBERS or len(cells_of(block.columns[c]).texts) < rows:
                    self.watched.append(c)
            else:
                needs_role = share_times and _tells_apart(cells_of(block.columns[c]), np.cumsum(~is_same_time))
            if needs_role:
                problem = f"the values of {quote(self.roles.names.typed[c])} repeat, but it has no role"
                raise self.encoder.error(f"{problem}; {self.roles.ways_out(c)}")

    def _repeats_within_sequences(self, block: Block, column: int, begins: Flags) -> bool:
        """It does no harm if it is constant in each sequence, or numbers the rows."""
        labels, which = self._filled_down(block, column)
        sequences = np.cumsum(np.append(0, begins))
        if "" in labels:
            sequences, which = sequences[which != labels.index("")], which[which != labels.index("")]
        rows = np.bincount(sequences)
        distinct = np.bincount(np.unique(sequences * len(labels) + which) // len(labels))
        return bool(((distinct > 1) & (distinct < rows)).any())


def _tells_apart(cells: Cells, groups: Ints) -> bool:
    """Whether the values recur, but never within a group."""
    rows, values = len(groups), len(cells.texts)
    return 2 * values <= rows == len(np.unique(groups * values + cells.which))


class _Coordinates:
    """The bases that the rows of a genome track cover.

    `start` and `end` count as in BED. `pos` counts from 1 as in VCF, and so does `start` beside GRanges' `seqnames`.
    """

    def __init__(self, roles: Roles, encoder: Encoder, extras: Extras) -> None:
        self.columns, self.extras, self.size = roles.coordinates, extras, encoder.options.bin_size
        self.readers = [Numbers(roles.names.typed[c], Poisson) for c in self.columns]
        self.last = np.full((1, 2), -1.0)
        names = {roles.names.folded[c] for c in (roles.chromosome, *self.columns) if c is not None}
        self.origin = int("seqnames" in names or names.isdisjoint(START))
        if extras.coordinates and not names.isdisjoint(START) and names.isdisjoint(END) and not self.size:
            raise InputError(f"there is a column `start` but no `end`; give {option('bin_size')}")

    def spans(self, block: Block, begins: Flags) -> dict[str, Ints]:
        """They are held to their order even where they are not wanted, as time is."""
        if not self.columns:
            return {}
        start, *ends = (reader.read(block.columns[c]) for reader, c in zip(self.readers, self.columns, strict=True))
        start = start - self.origin
        spans = np.column_stack([start, ends[0] if ends else start + (self.size or 1)])
        rises = np.diff(spans, axis=0, prepend=self.last)
        rises[begins], self.last = 1, spans[-1:]
        is_wrong = (rises <= 0).any(axis=1) if self.extras.coordinates else rises[:, 0] < 0
        if is_wrong.any():
            hint = "sort each chromosome's rows, of which none may lie within another"
            raise BadStep(int(is_wrong.argmax()), "the coordinates do not rise", hint)
        if not self.extras.coordinates:
            return {}
        if not (is_valid := (start >= 0) & (start < spans[:, 1])).all():
            hint = "`start` counts from 0 and lies before `end`; `pos`, and `start` beside `seqnames`, count from 1"
            raise BadStep(int(is_valid.argmin()), "the coordinates are wrong", hint)
        holes = (start[1:] - spans[:-1, 1])[~begins[1:]]
        if self.extras.bed and not self.origin and len(holes) and (holes == 1).all() and (start % 10 == 1).all():
            hint = "subtract 1 from each `start`, or name the column of chromosomes `seqnames`"
            raise BadStep(0, "the coordinates count from 1", hint)
        return {"spans": spans.astype(np.int64)}


def _one_sequence_per_row(table: Table, encoder: Encoder) -> Iterator[Batch]:
    """Cells with no value at the end of a row make its sequence shorter."""
    options, names = encoder.options, Names(table.names)
    coder = encoder.only_coder("one sequence per row")
    encoder.expect_numbers(table.usual_decimal_mark)
    with _at_header(table, encoder):
        if options.state_column or options.time_column:
            raise InputError(f"with {option('wide')}, a row has no place for true states or times")
        for name in options.roles.values():
            names.required(name)
        sequence, subject = (
            names.find(encoder.columns.sequence, "sequence", "id"),
            names.find(encoder.columns.subject, "subject"),
        )
        keys = [c for c in (sequence, subject) if c is not None]
        steps = names.selected(options.wide or "", keys)
    no_value = {"", *NOT_AVAILABLE, *encoder.columns.missing}
    no_value -= set(coder.labels) if isinstance(coder, Alphabet) else set()
    count = 0
    for block in table.blocks(Request(labels=[*steps, *keys], keys=keys)):
        columns = [cells_of(block.columns[c]) for c in steps]
        texts, codes = Cells.of([text for column in columns for text in column.texts])
        firsts = offsets_of([len(column.texts) for column in columns])
        grid = codes[np.column_stack([column.which for column in columns]) + firsts[:-1]]
        has_value = np.array([plain_spelling(text.strip()) not in no_value for text in texts])[grid]
        lengths = (has_value * np.arange(1, len(steps) + 1, dtype=np.int32)).max(axis=1)
        kept = np.flatnonzero(lengths)
        offsets, lines = offsets_of(lengths[kept]), block.lines[kept].tolist()
        numbers = [str(count + row + 1) for row in kept.tolist()]
        count += len(lengths)
        if len(kept) < len(lengths):
            encoder.note("rows with no observations are skipped", block.lines[lengths.argmin()])
        if not len(kept):
            continue
        which = grid[np.arange(len(steps)) < lengths[:, None]]
        is_used = np.bincount(which, minlength=len(texts)) > 0
        cells = Cells([text if used else "" for text, used in zip(texts, is_used, strict=True)], which)
        try:
            observations = encoder.encode([cells], len(which))
        except BadStep as bad:
            row = int(offsets.searchsorted(bad.step, "right")) - 1
            t = bad.step - int(offsets[row])
            raise encoder.error(
                bad.at(f"position {t + 1} (column {quote(names.typed[steps[t]])})"), lines[row]
            ) from None
        place = Place(encoder.file, _labels_or(numbers, block, sequence, kept), lines, [0] * len(kept))
        subjects = [] if subject is None else _labels_or(numbers, block, subject, kept)
        yield Batch(place, Sequences(observations, offsets), subjects=subjects)
    encoder.end_of_source(is_table=True)


def _labels_or(numbers: list[str], block: Block, column: int | None, rows: Ints) -> list[str]:
    if column is None:
        return numbers
    texts, which = cells_of(block.columns[column])
    labels = (plain_spelling(label_of(texts[i])) for i in which[rows].tolist())
    return [label or number for label, number in zip(labels, numbers, strict=True)]
