"""Drawing states and observations from a model."""

import hashlib
from dataclasses import dataclass

import numpy as np

from hmmcos import limits
from hmmcos.arrays import Floats, Ints, Observations
from hmmcos.data.sequences import Sequences, offsets_of
from hmmcos.kernels import sampling
from hmmcos.model.emissions.family import Draws
from hmmcos.model.emissions.noise import Noise
from hmmcos.model.emissions.numeric import Numeric
from hmmcos.model.hmm import HMM


@dataclass(frozen=True, repr=False)
class Sample:
    """One row per sequence. `symbols` holds the observations, with one more axis if there are several channels."""

    states: Ints
    symbols: Observations

    def __repr__(self) -> str:
        return f"<Sample: .states of shape {self.states.shape}, .symbols of shape {self.symbols.shape}>"


class Sampler:
    """Trial i depends on the seed, the model's probabilities and i, and on nothing else."""

    def __init__(self, hmm: HMM, seed: int) -> None:
        limits.require_between("seed", seed, 0, limits.SEED)
        self._hmm, n = hmm, len(hmm.states)
        draws = [draw for channel in hmm.channels for draw in [channel.draws()] * len(channel.column_names)]
        # The start is drawn as a move from one more state.
        matrices = [np.concatenate([hmm.transition, [hmm.initial]]), *(draw.table for draw in draws)]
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

    def in_lanes(self, first: int, offsets: Ints, lanes: int) -> tuple[Ints, Observations]:
        """states[t, lane] and observations[t, column, lane]: `lanes` trials for each span of the offsets."""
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
        """The states and observations of consecutive trials, end to end."""
        states, observations = self.in_lanes(first, offsets, 1)
        return states[:, 0], Sequences(observations[:, :, 0], offsets)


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


def sample(hmm: HMM, *, count: int = 1, length: int, seed: int = 0) -> Sample:
    """Draw sequences from a model: the first `count` trials that `simulate` decodes for this seed.

    `.states` has shape (count, length), and so has `.symbols`, or (count, length, channels) if there are several.
    """
    limits.require_length(length, len(hmm.column_names))
    limits.require_between("count", count, 1, limits.TRIALS)
    states, data = Sampler(hmm, seed).sequences(0, np.arange(count + 1) * length)
    symbols = data.observations.reshape(count, length, -1)
    return Sample(states.reshape(count, length), symbols if len(hmm.column_names) > 1 else symbols[:, :, 0])
