"""Decoded paths, likelihoods and posteriors of a caller's sequences."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from hmmcos.arrays import Floats, Ints
from hmmcos.data.arguments import for_model, one_sequence
from hmmcos.data.sequences import Sequences
from hmmcos.errors import ImpossibleSequenceError
from hmmcos.inference.decoders import VITERBI, Decoder, Posterior, decoder_named
from hmmcos.inference.evidence import evidence_of
from hmmcos.inference.forward_backward import Posteriors, Scores, log_tables, scores
from hmmcos.inference.windows import batches, in_parts, window_steps
from hmmcos.kernels.counting import add_path_logs, drop_padding
from hmmcos.model.hmm import HMM


@dataclass(frozen=True, repr=False)
class Decoding:
    """The paths of several sequences, end to end. The figures have one entry a sequence, and are lazy."""

    hmm: HMM
    data: Sequences
    path: Ints
    decoder: Decoder
    jobs: int | None

    def __repr__(self) -> str:
        return f"<Decoding of {len(self.data):,} sequence(s), {self.data.steps:,} steps, by {self.decoder}>"

    @property
    def paths(self) -> list[Ints]:
        return np.split(self.path.astype(np.int64), self.data.offsets[1:-1])

    @cached_property
    def log_probability(self) -> Floats:
        """Of each path jointly with its observations; -inf if posterior decoding strung together an impossible one."""
        parts = in_parts(
            lambda part, steps: _path_logs(self.hmm, part, self.path[steps]), self.hmm, self.data, self.jobs
        )
        return np.concatenate(list(parts))

    @cached_property
    def expected_accuracy(self) -> Floats:
        """The mean posterior of the decoded states."""
        return np.concatenate(list(in_parts(self._expected_hits, self.hmm, self.data, self.jobs))) / self.data.lengths

    @cached_property
    def posteriors(self) -> Floats:
        """One row per step, end to end like `path`."""
        return posterior_table(self.hmm, self.data, self.decoder, self.jobs)

    def posterior_windows(self) -> Posteriors:
        """The same rows in order, a few at a time."""
        return self.decoder.posteriors(self.hmm, self.data, in_order=True)

    def _expected_hits(self, part: Sequences, its_steps: slice) -> Floats:
        totals, offsets, path = np.zeros(len(part)), part.offsets, self.path[its_steps]
        for steps, posterior in self.decoder.posteriors(self.hmm, part):
            of_path = posterior.ravel()[np.arange(0, posterior.size, posterior.shape[1]) + path[steps]]
            touched = slice(offsets.searchsorted(steps.start, "right") - 1, offsets.searchsorted(steps.stop))
            totals[touched] += np.add.reduceat(of_path, np.maximum(offsets[touched] - steps.start, 0))
        return totals


def _path_logs(hmm: HMM, data: Sequences, path: Ints) -> Floats:
    evidence = evidence_of(hmm, data)
    log_A, totals = evidence.tables.transitions.logs, evidence.tables.log_start[path[data.offsets[:-1]]]
    for batch in batches(data, window_steps(data, 4)):
        for window in batch.windows:
            states = path[window.steps]
            add_path_logs(log_A, evidence.along(window, states), window.offsets, states, totals[batch.sequences])
    return totals


def posterior_table(hmm: HMM, data: Sequences, decoder: Decoder, jobs: int | None = 1) -> Floats:
    table = np.empty((data.steps, len(hmm.states)))

    def fill(part: Sequences, its_steps: slice) -> None:
        for steps, posterior in decoder.posteriors(hmm, part):
            drop_padding(posterior, table[its_steps][steps])

    list(in_parts(fill, hmm, data, jobs))
    return table


def decode_data(hmm: HMM, data: Sequences, decoder: Decoder, jobs: int | None = 1) -> Decoding:
    parts = list(in_parts(lambda part, _: decoder.paths(hmm, part), hmm, data, jobs))
    return Decoding(hmm, data, parts[0] if len(parts) == 1 else np.concatenate(parts), decoder, jobs)


def paths_where_possible(hmm: HMM, data: Sequences, decoder: Decoder, jobs: int | None) -> Ints:
    """The steps of an impossible sequence get the index after the last state's."""
    try:
        return decode_data(hmm, data, decoder, jobs).path
    except ImpossibleSequenceError:
        possible, path = scores(hmm, data, jobs).impossible_at == 0, np.full(data.steps, len(hmm.states), np.uint16)
    if possible.any():
        path[np.repeat(possible, data.lengths)] = decode_data(hmm, data.take(possible.nonzero()[0]), decoder, jobs).path
    return path


def decode(
    hmm: HMM,
    sequences: Iterable[ArrayLike] | ArrayLike,
    decoder: str | None = None,
    *,
    lag: int | None = None,
    lengths: ArrayLike | None = None,
    jobs: int | None = None,
) -> Decoding:
    """Decode a list of sequences, or one flat array that `lengths` cuts up. The default decoder is Viterbi."""
    return _of_a_copy(hmm, for_model(hmm, sequences, lengths), decoder_named(decoder, lag=lag), jobs)


def _of_a_copy(hmm: HMM, data: Sequences, decoder: Decoder, jobs: int | None) -> Decoding:
    """The lazy figures read the observations and the path unchecked, so the caller must not be able to change them."""
    own = data.observations.astype(float if data.observations.dtype.kind == "f" else np.int32, "C")
    decoding = decode_data(hmm, type(data)(own, data.offsets), decoder, jobs)
    decoding.path.flags.writeable = False
    return decoding


class BestPath:
    """`log_probability` is of the path jointly with the observations, and is worked out when first asked for."""

    def __init__(self, decoding: Decoding) -> None:
        self.path, self._decoding = decoding.path.astype(np.int64), decoding

    @property
    def log_probability(self) -> float:
        return self._decoding.log_probability.item()

    def __repr__(self) -> str:
        return f"BestPath(path={self.path!r}, log_probability={self.log_probability!r})"


def viterbi(hmm: HMM, sequence: ArrayLike | None = None, *, log_likelihoods: ArrayLike | None = None) -> BestPath:
    """The likeliest path of one sequence."""
    return BestPath(_of_a_copy(hmm, one_sequence(hmm, sequence, log_likelihoods), VITERBI, jobs=1))


def score(
    hmm: HMM, sequences: Iterable[ArrayLike] | ArrayLike, *, lengths: ArrayLike | None = None, jobs: int | None = None
) -> Scores:
    """Score a list of sequences, or one flat array that `lengths` cuts up."""
    return scores(hmm, for_model(hmm, sequences, lengths), jobs)


def log_likelihood(hmm: HMM, sequence: ArrayLike | None = None, *, log_likelihoods: ArrayLike | None = None) -> float:
    """The natural log of P(sequence); -inf if it is impossible."""
    return scores(hmm, one_sequence(hmm, sequence, log_likelihoods)).log_likelihood.item()


def posterior(
    hmm: HMM, sequence: ArrayLike | None = None, *, lag: int | None = None, log_likelihoods: ArrayLike | None = None
) -> Floats:
    """table[t, i] = P(state i at step t | the whole sequence), or given only the steps up to t + `lag`."""
    return posterior_table(hmm, one_sequence(hmm, sequence, log_likelihoods), Posterior(lag))


def forward(hmm: HMM, sequence: ArrayLike) -> Floats:
    """table[t, i] = log P(observations up to step t, state i at step t)."""
    return log_tables(hmm, for_model(hmm, [sequence]), backward=False)


def backward(hmm: HMM, sequence: ArrayLike) -> Floats:
    """table[t, i] = log P(observations after step t | state i at step t)."""
    return log_tables(hmm, for_model(hmm, [sequence]), backward=True)
