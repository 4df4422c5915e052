"""Decoded paths, likelihoods and posteriors of a caller's sequences."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hmmcos.arrays import Floats, Ints
from hmmcos.data.reading import read_observations, read_one
from hmmcos.data.sequences import Sequences
from hmmcos.errors import ImpossibleSequenceError, InputError
from hmmcos.inference.decoders import VITERBI, Decoder, Posterior, decoder_named
from hmmcos.inference.evidence import evidence_of
from hmmcos.inference.forward_backward import Posteriors, Scores, log_tables, scores
from hmmcos.inference.windows import in_parts, stretches, window_steps
from hmmcos.kernels.counting import add_path_logs, drop_padding
from hmmcos.model.hmm import HMM


@dataclass(frozen=True, repr=False)
class Decoding:
    """The decoded states of several sequences. Each figure is worked out when it is first asked for.

    `path` (steps,) has the states' indices, end to end, as uint16.
    """

    hmm: HMM
    data: Sequences
    path: Ints
    decoder: Decoder
    jobs: int | None

    def __repr__(self) -> str:
        return f"<Decoding of {len(self.data):,} sequence(s), {self.data.steps:,} steps, by {self.decoder}>"

    @property
    def paths(self) -> list[Ints]:
        """The states' indices, in an array for each sequence."""
        return np.split(self.path.astype(np.int64), self.data.offsets[1:-1])

    @cached_property
    def log_probability(self) -> Floats:
        """(sequences,): log P(path, observations); -inf if posterior decoding strung together an impossible path."""
        return np.concatenate(list(in_parts(self._log_probability, self.hmm, self.data, self.jobs)))

    @cached_property
    def expected_accuracy(self) -> Floats:
        """(sequences,): the mean posterior probability of the decoded states."""
        hits = np.concatenate(list(in_parts(self._expected_hits, self.hmm, self.data, self.jobs)))
        return hits / self.data.lengths

    @cached_property
    def posteriors(self) -> Floats:
        """(steps, states): each state's probability when the decoder decides the step, end to end like `path`."""
        return posterior_table(self.hmm, self.data, self.decoder, self.jobs)

    def posterior_windows(self) -> Posteriors:
        """The same rows in order, a few at a time."""
        return self.decoder.posteriors(self.hmm, self.data, in_order=True)

    def _expected_hits(self, part: Sequences, its_steps: slice) -> Floats:
        path = self.path[its_steps]
        totals = np.zeros(len(part))
        for steps, posterior in self.decoder.posteriors(self.hmm, part):
            row_starts = np.arange(0, posterior.size, posterior.shape[1])
            of_path = posterior.ravel()[row_starts + path[steps]]
            # The sequences that have steps in this window, and where in it each begins.
            sequences = slice(
                part.offsets.searchsorted(steps.start, "right") - 1, part.offsets.searchsorted(steps.stop)
            )
            begins = np.maximum(part.offsets[sequences] - steps.start, 0)
            totals[sequences] += np.add.reduceat(of_path, begins)
        return totals

    def _log_probability(self, part: Sequences, its_steps: slice) -> Floats:
        path = self.path[its_steps]
        evidence = evidence_of(self.hmm, part)
        log_A = evidence.tables.transitions.logs
        totals = evidence.tables.log_start[path[part.offsets[:-1]]]
        for stretch in stretches(part, window_steps(part, 4)):
            for window in stretch.windows:
                states = path[window.steps]
                add_path_logs(log_A, evidence.along(window, states), window.offsets, states, totals[stretch.sequences])
        if self.hmm.final is not None:
            totals[part.stops] += evidence.tables.log_final[path[part.last_steps]]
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
        is_possible = scores(hmm, data, jobs).impossible_at == 0
    path = np.full(data.steps, len(hmm.states), np.uint16)
    if is_possible.any():
        possible = data.take(is_possible.nonzero()[0])
        path[np.repeat(is_possible, data.lengths)] = decode_data(hmm, possible, decoder, jobs).path
    return path


def decode(
    hmm: HMM,
    sequences: Any,
    decoder: str | None = None,
    *,
    lag: int | None = None,
    jobs: int | None = None,
    **reading: Any,
) -> Decoding:
    """The hidden states of several sequences: a list of them, one flat array that `lengths=` cuts up, a frame or files.

    A sequence has shape (steps,), or (steps, channels). `decoder` is "viterbi", the likeliest path and the default, or
    "posterior", the likeliest state at each step. With `lag`, the posterior decoder sees only that many steps ahead.
    The result is the same for any number of threads, `jobs`. Other keywords say how to read a table, such as
    `sequence_column=`. Raises ImpossibleSequenceError.
    """
    return _of_a_copy(hmm, read_observations(hmm, sequences, **reading), decoder_named(decoder, lag=lag), jobs)


def _of_a_copy(hmm: HMM, data: Sequences, decoder: Decoder, jobs: int | None) -> Decoding:
    """The lazy figures read the observations and the path unchecked, so the caller must not be able to change them."""
    own = data.observations.astype(float if data.observations.dtype.kind == "f" else np.int32, "C")
    decoding = decode_data(hmm, type(data)(own, data.offsets, ends=data.ends), decoder, jobs)
    decoding.path.flags.writeable = False
    return decoding


class BestPath:
    """The Viterbi path of one sequence. `path` (steps,) has the states' indices."""

    def __init__(self, decoding: Decoding) -> None:
        self.path = decoding.path.astype(np.int64)
        self._decoding = decoding

    @property
    def log_probability(self) -> float:
        """log P(path, observations), which is worked out when it is first asked for."""
        return self._decoding.log_probability.sum().item()

    def __repr__(self) -> str:
        return f"BestPath(path={self.path!r}, log_probability={self.log_probability!r})"


def viterbi(hmm: HMM, sequence: Any = None, *, log_likelihoods: ArrayLike | None = None, **reading: Any) -> BestPath:
    """The likeliest path of one sequence, of shape (steps,) or (steps, channels). The lowest state wins a tie.

    A table's sequences are decoded apart, and their paths given end to end. `log_likelihoods` (steps, states) can stand
    in for the sequence: log P(observation t | state i), by any emission model. Only the start, the transitions and
    `final` of `hmm` are then used. Raises ImpossibleSequenceError.
    """
    return BestPath(_of_a_copy(hmm, read_one(hmm, sequence, log_likelihoods, **reading), VITERBI, jobs=1))


def score(hmm: HMM, sequences: Any, *, jobs: int | None = None, **reading: Any) -> Scores:
    """Each sequence's log-likelihood, and the step at which it turns impossible. The arguments are as for `decode`."""
    return scores(hmm, read_observations(hmm, sequences, **reading), jobs)


def log_likelihood(
    hmm: HMM, sequence: Any = None, *, log_likelihoods: ArrayLike | None = None, **reading: Any
) -> float:
    """The natural log of P(sequence); -inf if it is impossible. The arguments are as for `viterbi`."""
    return sum(scores(hmm, read_one(hmm, sequence, log_likelihoods, **reading)).log_likelihood.tolist())


def posterior(
    hmm: HMM, sequence: Any = None, *, lag: int | None = None, log_likelihoods: ArrayLike | None = None, **reading: Any
) -> Floats:
    """(steps, states): P(state i at step t | the whole sequence), so that each row sums to 1.

    With `lag`, only the steps up to t + `lag` are given; 0 is filtering. The other arguments are as for `viterbi`.
    """
    return posterior_table(hmm, read_one(hmm, sequence, log_likelihoods, **reading), Posterior(lag))


def forward(hmm: HMM, sequence: Any) -> Floats:
    """(steps, states): the textbook's alpha as logs, log P(observations up to step t, state i at step t)."""
    return log_tables(hmm, _only_sequence(hmm, sequence), backward=False)


def backward(hmm: HMM, sequence: Any) -> Floats:
    """(steps, states): the textbook's beta as logs, log P(observations after step t | state i at step t).

    For a model that ends, that includes the end: the last row is the log of `final`.
    """
    return log_tables(hmm, _only_sequence(hmm, sequence), backward=True)


def _only_sequence(hmm: HMM, sequence: Any) -> Sequences:
    data = read_one(hmm, sequence, None)
    if len(data) > 1:
        raise InputError("this table holds several sequences; give one at a time")
    return data
