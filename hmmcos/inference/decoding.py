"""Decoded paths, with what the model says of them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from hmmcos.arrays import Floats, Ints
from hmmcos.inference.decoders import VITERBI, Decoder, decoder_named
from hmmcos.inference.forward_backward import posterior_table, posteriors
from hmmcos.inference.tables import tables_for
from hmmcos.inference.windows import batches, window_steps
from hmmcos.kernels.counting import add_path_logs
from hmmcos.model.arguments import for_model
from hmmcos.model.hmm import HMM
from hmmcos.model.sequences import Sequences


@dataclass(frozen=True)
class Decoding:
    """The paths of several sequences, end to end. The figures have one entry a sequence, and are lazy."""

    hmm: HMM
    data: Sequences
    path: Ints

    @property
    def paths(self) -> list[Ints]:
        return np.split(self.path.astype(np.int64), self.data.offsets[1:-1])

    @cached_property
    def log_probability(self) -> Floats:
        """Of each path jointly with its readings; -inf if posterior decoding strung together an impossible one."""
        tables, totals = tables_for(self.hmm), np.zeros(len(self.data))
        for batch in batches(self.data, window_steps(self.data, 1)):
            for window in batch.windows:
                readings = tables.log_B, tables.first_row, window.symbols, window.offsets
                add_path_logs(tables.log_A, *readings, self.path[window.steps], totals[batch.sequences])
        return totals + tables.log_start[self.path[self.data.offsets[:-1]]]

    @cached_property
    def expected_accuracy(self) -> Floats:
        """The mean posterior of the decoded states."""
        totals, offsets = np.zeros(len(self.data)), self.data.offsets
        for steps, posterior in posteriors(self.hmm, self.data):
            of_path = posterior.ravel()[np.arange(0, posterior.size, posterior.shape[1]) + self.path[steps]]
            touched = slice(offsets.searchsorted(steps.start, "right") - 1, offsets.searchsorted(steps.stop))
            totals[touched] += np.add.reduceat(of_path, np.maximum(offsets[touched] - steps.start, 0))
        return totals / self.data.lengths

    @cached_property
    def posteriors(self) -> Floats:
        """A row a step, end to end like `path`."""
        return posterior_table(self.hmm, self.data)


def decode_data(hmm: HMM, data: Sequences, decoder: Decoder) -> Decoding:
    return Decoding(hmm, data, decoder.paths(hmm, data))


def decode(
    hmm: HMM,
    sequences: Iterable[ArrayLike] | ArrayLike,
    decoder: str | None = None,
    *,
    lag: int | None = None,
    lengths: ArrayLike | None = None,
) -> Decoding:
    """Decode a list of sequences, or one flat array that `lengths` cuts up."""
    data = for_model(hmm, sequences, lengths)
    # The lazy figures read these arrays unchecked, so the caller must not be able to change them.
    decoding = decode_data(
        hmm, Sequences(data.observations.astype(np.int32), data.offsets), decoder_named(decoder, lag=lag)
    )
    decoding.path.flags.writeable = False
    return decoding


@dataclass(frozen=True)
class BestPath:
    path: Ints
    log_probability: float


def viterbi(hmm: HMM, sequence: ArrayLike) -> BestPath:
    """The likeliest path of one sequence, and its joint log-probability with the readings."""
    decoding = decode_data(hmm, for_model(hmm, [sequence]), VITERBI)
    return BestPath(decoding.path.astype(np.int64), float(decoding.log_probability[0]))
