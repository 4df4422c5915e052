"""Many sequences as one flat array plus offsets."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hmmcos import limits
from hmmcos.arrays import Ints
from hmmcos.errors import InputError, choices_hint, quote
from hmmcos.model.hmm import HMM

# Inside the package only. Callers mark a missing reading with a mask, so that a stray -1 is an error.
MISSING = -1


@dataclass(frozen=True)
class Sequences:
    """Sequence s is `symbols[offsets[s]:offsets[s + 1]]`, a row a step and a column a channel.

    Kernels check no bounds, so whoever builds one vouches for its indices and that no sequence is empty.
    """

    symbols: Ints
    offsets: Ints

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> Ints:
        return self.offsets[1:] - self.offsets[:-1]

    def take(self, chosen: Ints) -> "Sequences":
        return join([self.symbols[self.offsets[s] : self.offsets[s + 1]] for s in chosen])


def offsets_of(lengths: ArrayLike) -> Ints:
    return np.concatenate(([0], np.cumsum(lengths, dtype=np.int64)))


def join(parts: Sequence[Ints]) -> Sequences:
    if len(parts) == 1:
        return Sequences(parts[0], np.array([0, len(parts[0])]))
    return Sequences(np.concatenate(parts), offsets_of([len(part) for part in parts]))


def checked(sequences: Iterable[ArrayLike], sizes: Sequence[int] | None, what: str = "symbol") -> Sequences:
    """A caller's index arrays, held to channels of these sizes if known. Masked entries are missing."""
    if getattr(sequences, "shape", ())[1:] == (1,) and len(np.asarray(sequences)) > 1:
        raise InputError("a column could be one sequence or many of one step; write [x] or list(x) to say which")
    try:
        parts = [np.asanyarray(sequence) for sequence in sequences]
        masked = any(type(part) is not np.ndarray for part in parts)
        joined = join([np.ma.filled(part, 0) for part in parts] if masked else parts)
    except (TypeError, ValueError):
        raise InputError("give a list of sequences, each an array with one row of indices a step") from None
    if not all(map(len, parts)):
        raise InputError("a sequence must have at least one step")
    symbols = joined.symbols[:, None] if joined.symbols.ndim == 1 else joined.symbols
    if symbols.dtype.kind not in "iub":
        raise InputError(f"a sequence holds whole-number {what} indices; hmmcos.encode converts labels")
    sizes = sizes or [limits.SYMBOLS] * max(1, min(symbols.shape[1], limits.CHANNELS))
    if symbols.shape[1:] != (len(sizes),):
        raise InputError(f"a step must hold {len(sizes)} {what}(s), but a sequence has the shape {parts[0].shape}")
    for c, size in enumerate(sizes):
        column = symbols[:, c]
        for index in (column.item(column.argmin()), column.item(column.argmax())):
            if not 0 <= index < size:
                raise InputError(f"{what} index {index} is out of range: it must be from 0 to {size - 1}")
    if masked:
        mask = np.concatenate([np.ma.getmaskarray(part) for part in parts]).reshape(symbols.shape)
        symbols = np.where(mask, MISSING, symbols.astype(np.int32))
    return Sequences(symbols, joined.offsets)


def for_model(hmm: HMM, sequences: Any, lengths: ArrayLike | None = None) -> Sequences:
    """A list of sequences, or one flat array and the lengths that cut it up."""
    sizes = [len(channel.symbols) for channel in hmm.channels]
    if lengths is None:
        return checked(sequences, sizes)
    symbols, lengths = checked([sequences], sizes).symbols, np.asarray(lengths)
    whole = lengths.ndim == 1 and lengths.dtype.kind in "iu" and ((lengths > 0) & (lengths <= len(symbols))).all()
    if not whole or lengths.sum() != len(symbols):
        raise InputError(f"lengths must be positive whole numbers that add up to the {len(symbols):,} steps")
    return Sequences(symbols, offsets_of(lengths))


def checked_states(states: Iterable[ArrayLike], data: Sequences, count: int) -> Ints:
    """The true states of the sequences, end to end."""
    truth = checked(states, [count], "state")
    if not np.array_equal(truth.offsets, data.offsets):
        raise InputError("each sequence needs as many states as it has steps")
    return truth.symbols[:, 0].astype(np.int32)


def encode(hmm: HMM, readings: Iterable[object]) -> Ints:
    """Symbol labels as indices; with several channels, a step is a tuple. None, NaN, "" and "?" are missing."""
    if isinstance(readings, str) and " " in readings and " " not in hmm.channels[0].symbols:
        readings = readings.split()
    steps = np.array(list(readings), dtype=object)
    if steps.shape[1:] != (() if len(hmm.channels) == 1 else (len(hmm.channels),)):
        raise InputError(f"each step must hold {len(hmm.channels)} label(s), one for each channel")
    indices = np.empty(steps.shape, np.int64)
    for c, channel in enumerate(hmm.channels):
        index = dict.fromkeys(("", "?", "nan", "<NA>"), MISSING) | {
            symbol: k for k, symbol in enumerate(channel.symbols)
        }
        fallback = index[channel.unknown] if channel.unknown else None
        for t, label in enumerate(steps.reshape(-1, len(hmm.channels))[:, c]):
            found = MISSING if label is None else index.get(str(label), fallback)
            if found is None:
                hint = choices_hint(str(label), channel.symbols)
                raise InputError(f"unknown symbol {quote(str(label))} at position {t + 1}; {hint}")
            indices.flat[t * len(hmm.channels) + c] = found
    return np.ma.masked_equal(indices, MISSING) if (indices == MISSING).any() else indices
