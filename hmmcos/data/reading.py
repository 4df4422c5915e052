"""The one way in for data. `sequences` may be the paths of files, frames, arrays or lists.

    files and frames  ->  named columns  ->  roles  ->  the encoder  ->  batches of sequences

The keywords are those of `Options`, and for Python's own values also `lengths` and `subjects`.
"""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hmmcos import limits
from hmmcos.arrays import Ints, Observations
from hmmcos.data import python
from hmmcos.data.alphabet import NUMBER, Alphabet, BadStep, Cells, cells_of
from hmmcos.data.dataset import Batch, Dataset, Place
from hmmcos.data.encoder import Encoder, Options
from hmmcos.data.formats import STANDARD_INPUT, read_file
from hmmcos.data.sequences import Sequences, offsets_of
from hmmcos.data.tables import Extras, read_table
from hmmcos.errors import InputError, choices_hint, option, quote
from hmmcos.model.emissions.categorical import MISSING, Channel
from hmmcos.model.hmm import HMM
from hmmcos.model.validation import require_distinct

# A few rare states may be new to a model. More than this share is the sign of another spelling.
MOST_FOREIGN = 0.1


def read_batches(hmm: HMM, paths: Sequence[Path], extras: Extras = Extras(), **reading: Any) -> Iterator[Batch]:  # noqa: B008
    """Files, a few sequences at a time, so that memory follows the longest sequence."""
    has_subjects = None
    for batch in _batches(paths, Encoder(Options.of(reading), hmm), extras):
        # A report's columns are those of its first row.
        has_subjects = bool(batch.subjects) if has_subjects is None else has_subjects
        yield replace(batch, subjects=(batch.subjects or [""] * len(batch.data)) if has_subjects else ())
        del batch


def read_observations(hmm: HMM, sequences: Any, **reading: Any) -> Sequences:
    """Only the observations, in the model's terms."""
    parts = sequences if isinstance(sequences, list) else [sequences]
    if not reading and parts is sequences and all(type(part) in (np.ndarray, list, tuple) for part in parts):
        return python.checked_arrays(hmm, parts, hmm.columns.missing)
    if len(reading) == 1 and reading.get("lengths") is not None and type(sequences) is np.ndarray:
        flat = python.checked_arrays(hmm, parts, hmm.columns.missing)
        return Sequences(flat.observations, python.cut(flat.steps, reading["lengths"]))
    if not reading and len(parts) == 1 and python.is_frame(parts[0]) and (data := python.plain_frame(hmm, parts[0])):
        return data
    return _read(hmm, sequences, None, None, reading)[0].data


def read_labelled(
    hmm: HMM, sequences: Any, states: Any = None, *, any_states: bool = False, with_groups: bool = False, **reading: Any
) -> Dataset:
    """With the true states, if there are any. Their labels are the model's groups if asked for, its states, and others.

    Others are refused unless they are rare, or `any_states` allows them.
    """
    known = tuple(dict.fromkeys([*hmm.groups, *hmm.states])) if with_groups else hmm.states
    dataset, encoder = _read(hmm, sequences, states, known, reading, indexed=() if any_states else hmm.states)
    others = dataset.state_labels[len(known) :]
    if dataset.states is not None and others and not any_states:
        _require_same_states(dataset, dataset.states, known)
        encoder.note(f"states that the model lacks count as errors: {quote(', '.join(others))}")
    return dataset


def read_for_new_model(
    sequences: Any,
    states: Any = None,
    *,
    with_states: bool = True,
    state_labels: Iterable[object] | None = None,
    **reading: Any,
) -> Dataset:
    """The channels, their symbols and the states are those that the data holds, unless they are declared."""
    declared = () if state_labels is None else tuple(map(str, state_labels))
    require_distinct(declared, "state_labels")
    dataset, encoder = _read(None, sequences, states, declared if with_states else None, reading, declared or None)
    if encoder.options.input_format != "text":
        require_transitions(dataset.data, dataset.file)
    dataset = encoder.learnt(dataset)
    labels = dataset.state_labels
    if dataset.states is None:
        return replace(dataset, state_labels=())
    if declared and labels != declared:
        raise InputError(f"unknown state {quote(labels[len(declared)])}; {choices_hint(labels[-1], declared)}")
    if declared:
        return dataset
    ordered, indices = encoder.in_natural_order(labels, labels, dataset.states)
    return replace(dataset, states=indices, state_labels=tuple(ordered))


def require_transitions(data: Sequences, file: object = None) -> None:
    """Many sequences of one step are most likely the steps of one."""
    if 2 < len(data) == data.steps:
        fix = "put a sequence's steps on one line, in one list, or in rows of one `sequence`"
        raise InputError(f"every sequence has one step, which shows nothing of transitions; {fix}", file)


def read_one(hmm: HMM, sequence: Any, log_likelihoods: ArrayLike | None, **reading: Any) -> Sequences:
    """One array or table of observations, or else each step's log-likelihood in each state."""
    if (sequence is None) == (log_likelihoods is None):
        raise InputError("give either a sequence or log_likelihoods=, and not both")
    if log_likelihoods is not None:
        return python.checked_log_likelihoods(hmm, log_likelihoods)
    return read_observations(hmm, [sequence], **reading)


def encode(hmm: HMM, labels: Iterable[object], **reading: Any) -> Observations:
    """One sequence of labels and numbers as an array in the model's terms: (steps,) or (steps, channels).

    With several channels, a step is a tuple or a row of a frame. Labels become indices. None, NaN, "" and "?" are
    missing: masked, or NaN if the model has a numeric channel.
    """
    count, first = len(hmm.column_names), hmm.channels[0]
    if python.is_labelled(labels):
        table = read_observations(hmm, [labels], **reading | {"one_sequence": True}).observations
    else:
        if isinstance(labels, str) and " " in labels and not (isinstance(first, Channel) and " " in first.symbols):
            labels = labels.split()
        is_plain = isinstance(labels, np.ndarray) and labels.dtype != object
        steps = (
            np.asanyarray(labels)
            if is_plain
            else np.array(list(labels) if isinstance(labels, Iterable) else labels, object)
        )
        if steps.shape[1:] != (count,) and (count > 1 or steps.ndim != 1):
            raise InputError(f"each step must hold {count} label(s), one for each channel")
        columns = list(steps.reshape(len(steps), count).T)
        table = python.encoded(Encoder(Options.of(reading), hmm), columns, np.array([0, len(steps)]))
    if not hmm.is_categorical:
        is_symbol = np.array([isinstance(channel, Channel) for channel in hmm.owners])
        table = np.where(is_symbol & (table == MISSING), np.nan, table)
    elif (table == MISSING).any():
        table = np.ma.masked_equal(table.astype(np.int64), MISSING)
    else:
        table = table.astype(np.int64)
    return table[:, 0] if count == 1 else table


def _read(
    hmm: HMM | None,
    sequences: Any,
    states: Any,
    known_states: Sequence[str] | None,
    reading: Mapping[str, Any],
    indexed: Sequence[str] | None = None,
) -> tuple[Dataset, Encoder]:
    """`known_states` is None if true states are not wanted. `indexed` are the labels for which arrays of states hold
    indices: None for S1, S2 and so on, and none if such arrays hold labels."""
    reading = dict(reading)
    lengths, subjects, symbols = (reading.pop(key, None) for key in ("lengths", "subjects", "symbols"))
    if isinstance(states, str):
        reading["state_column"], states = states, None
    if isinstance(subjects, str):
        reading["subject_column"], subjects = subjects, None
    if lengths is not None:
        reading["one_sequence"] = True
    encoder = Encoder(Options.of(reading), hmm, known_states if states is None else None, symbols)
    is_named_array = bool(encoder.options.columns) and isinstance(sequences, np.ndarray) and sequences.ndim < 3
    is_one = (
        lengths is not None or is_named_array or isinstance(sequences, os.PathLike) or python.is_one_table(sequences)
    )
    if not is_one and hmm is not None:
        python.refuse_one_hot(hmm, sequences)
    elif not is_one and (states is None or getattr(states, "shape", ()) != getattr(sequences, "shape", ())):
        python.refuse_tall_array(sequences)
    parts = [sequences] if is_one else sequences if isinstance(sequences, np.ndarray) else python.listed(sequences)

    dataset = _dataset(parts, encoder)
    if lengths is not None:
        dataset = _cut(dataset, python.cut(dataset.data.steps, lengths))
    if subjects is not None:
        dataset = _with_subjects(dataset, subjects)
    if states is not None and known_states is not None:
        dataset = _with_states(
            dataset, states, 0 if is_one else len(parts), encoder.state_alphabet(known_states), indexed
        )
    if len(dataset.state_labels) > limits.STATES + len(known_states or ()):
        raise encoder.error(f"there are more distinct states than the limit of {limits.STATES:,}")
    return replace(dataset, columns=encoder.columns), encoder


def _dataset(parts: Any, encoder: Encoder) -> Dataset:
    hmm, options = encoder.hmm, encoder.options
    is_array = isinstance(parts, np.ndarray)
    if not is_array and parts and all(isinstance(part, os.PathLike) for part in parts):
        return _gathered(_batches([Path(part) for part in parts], encoder, Extras()), encoder)
    if options.columns or (not is_array and any(map(python.is_labelled, parts))):
        return _gathered(_batches_of_frames(parts, encoder), encoder)
    if options.roles or options.wide:
        keyword = f"{next(iter(options.roles))}_column" if options.roles else "wide"
        raise InputError(f"{option(keyword)} can name columns only of frames or files")
    if hmm is None:
        return Dataset(python.encoded_for_new_model(python.as_values(parts), encoder))
    return Dataset(python.checked_arrays(hmm, parts, encoder.columns.missing))


def _batches(paths: Sequence[Path], encoder: Encoder, extras: Extras) -> Iterator[Batch]:
    files = [STANDARD_INPUT if str(path) == "-" else str(path) for path in paths]
    seen: set[Path] = set()
    for path, file in zip(paths, files, strict=True):
        if path.absolute() in seen:
            raise InputError("is given twice as DATA", file)
        seen.add(path.absolute())
    for path, file in zip(paths, files, strict=True):
        encoder.file, is_empty = file, True
        for batch in read_file(path, encoder, extras):
            if len(files) > 1:
                names = [f"{file}:{name}" for name in batch.place.names]
                batch = replace(batch, place=batch.place._replace(names=names))
            is_empty = False
            yield replace(batch, bin_size=encoder.options.bin_size or batch.bin_size)
            del batch
        if is_empty:
            raise encoder.error("holds no sequences")
        encoder.end_of_source()
    if len(files) > 1:
        encoder.file = f"{files[0]} and {len(files) - 1} more"


def _batches_of_frames(frames: Sequence[Any], encoder: Encoder) -> Iterator[Batch]:
    for number, frame in enumerate(frames, 1):
        try:
            if encoder.hmm and not python.is_labelled(frame) and not encoder.options.columns:
                yield Batch(Place("", [], [], []), python.checked_arrays(encoder.hmm, [frame], encoder.columns.missing))
            else:
                yield from read_table(python.FrameRows(frame, encoder), encoder)
        except InputError as error:
            raise (InputError(str(error), f"frame {number}") if len(frames) > 1 else error) from None


def _gathered(stream: Iterable[Batch], encoder: Encoder) -> Dataset:
    batches = list(stream)
    if not batches:
        raise encoder.error("there are no sequences")
    data, states, subjects = batches[0].data, None, None
    if len(batches) > 1:
        lengths = np.concatenate([batch.data.lengths for batch in batches])
        ends = np.concatenate([batch.data.stops for batch in batches])
        data = Sequences(np.concatenate([batch.data.observations for batch in batches]), offsets_of(lengths), ends=ends)
    if any(batch.states is not None and (batch.states != MISSING).any() for batch in batches):
        parts = [np.full(b.data.steps, MISSING, np.int32) if b.states is None else b.states for b in batches]
        states = np.concatenate(parts)
    if any(batch.subjects for batch in batches):
        # The sequences of a file that names no subject count as one more subject's.
        labels = [batch.subjects or [f"\0{batch.place.file}"] * len(batch.data) for batch in batches]
        subjects = Cells.of([label for part in labels for label in part]).which
    state_labels = tuple(encoder.states.labels) if encoder.states else ()
    return Dataset(data, states, state_labels, subjects, places=[batch.place for batch in batches if encoder.file])


def _cut(dataset: Dataset, offsets: Ints) -> Dataset:
    """Sequences also begin at these offsets."""
    before = dataset.data.offsets
    offsets = np.union1d(before, offsets) if len(before) > 2 else offsets
    subjects = None if dataset.subjects is None else dataset.subjects[before.searchsorted(offsets[:-1], "right") - 1]
    ends = ~np.isin(offsets[1:], before[1:][~dataset.data.stops])
    return replace(dataset, data=Sequences(dataset.data.observations, offsets, ends=ends), subjects=subjects, places=())


def _with_subjects(dataset: Dataset, subjects: Any) -> Dataset:
    """A label for each sequence, or for each step, where a new subject starts a new sequence."""
    data = dataset.data
    labels = np.asarray(subjects.to_numpy() if python.is_labelled(subjects) else subjects)
    if labels.shape not in ((len(data),), (data.steps,)):
        raise InputError(f"subjects needs a label for each of the {len(data):,} sequence(s), or for each step")
    which = cells_of(labels).which
    if len(labels) != len(data):
        dataset = _cut(dataset, np.union1d(data.offsets, np.flatnonzero(np.diff(which)) + 1))
        which = which[dataset.data.offsets[:-1]]
    return replace(dataset, subjects=which)


def _with_states(
    dataset: Dataset, states: Any, parts: int, alphabet: Alphabet, indexed: Sequence[str] | None
) -> Dataset:
    """True states that are given beside the sequences: a path for each of so many `parts`, or else end to end."""
    offsets = dataset.data.offsets
    is_flat = not parts or python.is_one_table(states)
    paths = [states] if is_flat else python.listed(states)
    truth = python.as_values(paths)
    fits = len(paths) == parts and np.isin(truth.offsets, offsets).all()
    if truth.observations.shape != (offsets[-1], 1) or not (is_flat or fits):
        raise InputError("each sequence needs an array of its own, with as many states as it has steps")
    column: Cells | Observations = truth.observations[:, 0]
    # A Series holds labels, but whole numbers cannot be those of a model whose states are words.
    are_labels = any(map(python.is_labelled, paths)) and (not indexed or any(map(NUMBER.fullmatch, indexed)))
    if indexed != () and not are_labels and python.are_indices(truth.observations):
        column = python.as_labels(truth.observations[:, 0], indexed, "S", offsets)
    try:
        indices = alphabet.read(column)
    except BadStep as bad:
        raise InputError(bad.at(python.place_of(bad.step, offsets))) from None
    return replace(dataset, states=indices if (indices != MISSING).any() else None, state_labels=tuple(alphabet.labels))


def _require_same_states(dataset: Dataset, truth: Ints, known: tuple[str, ...]) -> None:
    others, folded = dataset.state_labels[len(known) :], set(map(str.casefold, known))
    respelt = [label for label in others if label.casefold() in folded]
    if not respelt and np.count_nonzero(truth >= len(known)) <= MOST_FOREIGN * np.count_nonzero(truth != MISSING):
        return
    label = (respelt or others)[0]
    step = (truth == dataset.state_labels.index(label)).argmax()
    places = [(place.file, line) for place in dataset.places for line in place.lines]
    place = places[dataset.data.offsets.searchsorted(step, "right") - 1] if places else ()
    hint = choices_hint(label, known) if respelt else f"give its states ({quote(', '.join(known))}) these names"
    raise InputError(f"the model has no state {quote(label)}; {hint}", *place)
