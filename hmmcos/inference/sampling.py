"""Drawing states and observations from a model."""

import hashlib
from dataclasses import dataclass

import numpy as np

from hmmcos import limits
from hmmcos.arrays import Flags, Floats, Ints, Observations
from hmmcos.data.sequences import Sequences, offsets_of
from hmmcos.kernels import sampling
from hmmcos.model.emissions.family import Draws
from hmmcos.model.emissions.noise import Noise
from hmmcos.model.emissions.numeric import Numeric
from hmmcos.model.hmm import HMM
from hmmcos.model.lengths import chosen_length


@dataclass(frozen=True, repr=False)
class Sample:
    """One row per sequence. `symbols` holds the observations, with one more axis if there are several channels.

    If the model has `final`, the rows differ in their `lengths`, so `states` and `symbols` are lists of arrays.
    `ended` tells which sequences stopped by themselves.
    """

    states: Ints | list[Ints]
    symbols: Observations | list[Observations]
    lengths: Ints
    ended: Flags

    def __repr__(self) -> str:
        if isinstance(self.states, list) or isinstance(self.symbols, list):
            return f"<Sample: .states and .symbols of {len(self.lengths):,} sequences, {self.lengths.sum():,} steps>"
        return f"<Sample: .states of shape {self.states.shape}, .symbols of shape {self.symbols.shape}>"


class Sampler:
    """Trial i depends on the seed, the model's probabilities and i, and on nothing else."""

    def __init__(self, hmm: HMM, seed: int) -> None:
        limits.require_between("seed", seed, 0, limits.SEED)
        self._hmm, n = hmm, len(hmm.states)
        draws = [draw for channel in hmm.channels for draw in [channel.draws()] * len(channel.column_names)]
        # The start is drawn as a move from one more state, and the end as a move to it.
        start = hmm.initial if hmm.final is None else np.append(hmm.initial, 0)
        matrices = [np.concatenate([hmm.moves, [start]]), *(draw.table for draw in draws)]
        tables = [np.empty((0, 0), np.int64) if matrix is None else _alias_table(matrix) for matrix in matrices]
        self._draws_itself = [draw.table is None and draw.scale is None for draw in draws]
        sizes = np.where([False, *self._draws_itself], sampling.KEYS, [table.shape[1] for table in tables])
        shifts_and_scales = None if hmm.is_categorical else _shifts_and_scales(draws, n)
        key = hashlib.blake2b(hmm.digest + int(seed).to_bytes(8, "little"), digest_size=8).digest()
        self._dtype = np.int32 if hmm.is_categorical else np.float64
        self._model = (
            np.concatenate(tables, axis=None),
            offsets_of([table.size for table in tables]),
            sizes,
            shifts_and_scales,
            n,
            int.from_bytes(key, "little", signed=True),
        )

    def lengths(self, first: int, caps: Ints) -> tuple[Ints, Flags]:
        """The steps that consecutive trials take within these caps, and which of them end by themselves."""
        lengths, ends = caps.astype(np.int64), np.zeros(len(caps), bool)
        if self._hmm.final is not None:
            aliases, _, sizes, _, n, key = self._model
            stride = len(sizes) + int(np.count_nonzero(sizes == 0))  # a normal takes two numbers
            sampling.stop(aliases, sizes[0], n, key, first, stride, lengths, ends)
        return lengths, ends

    def in_lanes(self, first: int, offsets: Ints, lanes: int) -> tuple[Ints, Observations]:
        """states[t, lane] and observations[t, column, lane]: `lanes` trials for each span of the offsets.

        No trial may end before its span does.
        """
        trials = np.arange(first, first + (len(offsets) - 1) * lanes).reshape(-1, lanes)
        states = np.empty((offsets[-1], lanes), np.uint16)
        observations = np.empty((offsets[-1], len(self._draws_itself), lanes), self._dtype)
        if any(self._draws_itself) and lanes > 1:
            # With each column in one piece, a channel's cells are a (steps, columns) array without copying.
            observations = observations.reshape(-1, *states.shape).swapaxes(0, 1)
        sampling.sample(*self._model, trials, offsets, states, observations, (0,) * lanes)
        for channel, columns in zip(self._hmm.channels, self._hmm.column_slices, strict=True):
            if isinstance(channel, Numeric) and self._draws_itself[columns.start]:
                cells = observations[:, columns].transpose(0, 2, 1)
                keys = cells.reshape(states.size, -1) if channel.is_joint else cells.ravel()
                cells[:] = channel.sample(states.ravel(), Noise(keys)).reshape(cells.shape)
        return states, observations

    def sequences(self, first: int, offsets: Ints) -> tuple[Ints, Sequences]:
        """The states and observations of consecutive trials, end to end. With `final`, each span is only a cap."""
        ends = None
        if self._hmm.final is not None:
            lengths, ends = self.lengths(first, np.diff(offsets))
            offsets = offsets_of(lengths)
        states, observations = self.in_lanes(first, offsets, 1)
        return states[:, 0], Sequences(observations[:, :, 0], offsets, ends=ends)


def _shifts_and_scales(draws: list[Draws], n: int) -> Floats:
    """table[channel, 0, state] is a shift and table[channel, 1, state] a scale; 0 where a channel has none."""
    table = np.zeros((len(draws), 2, n))
    for c, draw in enumerate(draws):
        if draw.shift is not None:
            table[c, 0] = draw.shift
        if draw.scale is not None:
            table[c, 1] = draw.scale
    return table


def _alias_table(rows: Floats) -> Ints:
    """Walker's alias table for each row of probabilities, padded to a power of two."""
    size = 1 << (rows.shape[1] - 1).bit_length()
    shares = np.zeros((len(rows), size))
    shares[:, : rows.shape[1]] = rows * size
    table = np.empty(shares.shape, np.int64)
    sampling.build_aliases(shares, table)
    return table


def sample(hmm: HMM, *, count: int = 1, length: int | None = None, seed: int = 0) -> Sample:
    """Draw sequences from a model: the first `count` trials that `simulate` decodes for this seed.

    `.states` has shape (count, length), and so has `.symbols`, or (count, length, channels) if there are several.
    With `final`, they are lists of sequences that stop by themselves, and `length` is a cap that may be left out.
    """
    length = chosen_length(hmm, length)
    limits.require_length(length, len(hmm.column_names))
    limits.require_between("count", count, 1, limits.TRIALS)
    states, data = Sampler(hmm, seed).sequences(0, np.arange(count + 1) * length)
    symbols = data.observations if len(hmm.column_names) > 1 else data.observations[:, 0]
    if data.ends is not None:
        return Sample(
            np.split(states, data.offsets[1:-1]), np.split(symbols, data.offsets[1:-1]), data.lengths, data.ends
        )
    symbols = symbols.reshape(count, length, *symbols.shape[1:])
    return Sample(states.reshape(count, length), symbols, data.lengths, np.zeros(count, bool))
