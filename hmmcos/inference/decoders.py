"""The decoders, as values. To add one, write its class and list it in DECODERS."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, fields
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np

from hmmcos import costs, limits
from hmmcos.arrays import Floats, Ints
from hmmcos.data.sequences import Sequences
from hmmcos.errors import ImpossibleSequenceError, InputError, choices_hint, quote
from hmmcos.inference.evidence import evidence_of
from hmmcos.inference.forward_backward import Bookmark, Posteriors, lagged_posteriors, posteriors
from hmmcos.inference.layout import tables_for
from hmmcos.inference.viterbi import viterbi_paths
from hmmcos.kernels.counting import likeliest_states
from hmmcos.model.hmm import HMM

# Some steps, their decoded states and their posterior[step, state], which the next ones overwrite.
Decided = Iterator[tuple[slice, Ints, Floats]]


@dataclass(frozen=True)
class Decoder(ABC):
    """Its fields are its parameters; None leaves one unset."""

    name: ClassVar[str]
    # Whether it picks each step's likeliest state where the transitions carry no memory.
    has_closed_form: ClassVar[bool] = False

    @abstractmethod
    def paths(self, hmm: HMM, data: Sequences) -> Ints:
        """The decoded states end to end, as uint16. Raises ImpossibleSequenceError."""

    def posteriors(self, hmm: HMM, data: Sequences, in_order: bool = False) -> Posteriors:
        """What is known of each step's state when this decoder decides it."""
        return posteriors(evidence_of(hmm, data), in_order)

    def step_work(self, hmm: HMM) -> float:
        """What one step costs to decode, in the units of `costs`."""
        return costs.viterbi_step(hmm)

    def __str__(self) -> str:
        """Stores file their counts under this, so it names all that changes a decoder's choices."""
        parameters = (f"{key} {value}" for key, value in vars(self).items() if value is not None)
        return ", ".join([self.name, *parameters])


@dataclass(frozen=True)
class Viterbi(Decoder):
    """The likeliest path."""

    name = "viterbi"
    has_closed_form = True

    def paths(self, hmm: HMM, data: Sequences) -> Ints:
        return viterbi_paths(hmm, data)


@dataclass(frozen=True)
class Posterior(Decoder):
    """The likeliest state at each step, which need not add up to a possible path.

    With a lag, a step is decided once that many more have been observed; 0 is filtering.
    """

    name = "posterior"
    has_closed_form = True

    lag: int | None = None

    def __post_init__(self) -> None:
        if self.lag is not None:
            limits.require_between("lag", self.lag, 0, limits.LAG)

    def paths(self, hmm: HMM, data: Sequences) -> Ints:
        return _likeliest(hmm, data, self.posteriors(hmm, data))

    def posteriors(self, hmm: HMM, data: Sequences, in_order: bool = False) -> Posteriors:
        if self.lag is None:
            return super().posteriors(hmm, data, in_order)
        return lagged_posteriors(evidence_of(hmm, data), self.lag)

    def step_work(self, hmm: HMM) -> float:
        return costs.posterior_step(hmm, self.lag)


def _likeliest(hmm: HMM, data: Sequences, found: Posteriors) -> Ints:
    path = np.empty(data.steps, np.uint16)
    for steps, posterior in found:
        likeliest_states(posterior, path[steps], tables_for(hmm).width)
    return path


def smoothed_and_filtered(hmm: HMM, samples: Sequences) -> tuple[Ints, Ints]:
    """The posterior decoder's paths with no lag set and with lag 0, from one forward pass over the model's samples."""
    filtered = np.empty(samples.steps, np.uint16)
    return _likeliest(hmm, samples, posteriors(evidence_of(hmm, samples), filtering=filtered)), filtered


class LiveDecoder:
    """The posterior decoder with a lag, for sequences that are still arriving.

    A step is decided once `delay` more have come. If the model ends, it takes one to show that the last was no end.
    """

    def __init__(self, hmm: HMM, lag: int) -> None:
        self.hmm, self.lag, self.bookmark = hmm, lag, Bookmark()
        self.delay = lag + (hmm.final is not None)

    def decided(self, data: Sequences, is_open: bool) -> Decided:
        """The steps that can be decided now. Raises ImpossibleSequenceError.

        If the last sequence `is_open`, the next data must begin with its last `delay` + 1 steps, if it has so many.
        """
        is_resumed = self.bookmark.start is not None
        for first, stop in pairwise(sorted({0, int(is_resumed), len(data) - is_open, len(data)})):
            part, origin = data.part(slice(first, stop)), int(data.offsets[first])
            goes_on = is_open and stop == len(data)
            if goes_on:
                if part.steps <= self.delay:
                    return
                steps = part.steps - (self.delay - self.lag)
                part = Sequences(part.observations[:steps], np.array([0, steps]), ends=np.array([False]))
            try:
                for rows, table in lagged_posteriors(evidence_of(self.hmm, part), self.lag, self.bookmark, goes_on):
                    path = np.empty(len(table), np.uint16)
                    likeliest_states(table, path, tables_for(self.hmm).width)
                    yield slice(origin + rows.start, origin + rows.stop), path, table
            except ImpossibleSequenceError as error:
                raise ImpossibleSequenceError(first + error.sequence, error.position) from None


VITERBI, POSTERIOR = Viterbi(), Posterior()
DECODERS: dict[str, type[Decoder]] = {kind.name: kind for kind in (Viterbi, Posterior)}


def decoder_named(name: str | None = None, **parameters: Any) -> Decoder:
    """Without a name, the first decoder that takes these parameters. Those that are None are left out."""
    if name is not None and name not in DECODERS:
        raise InputError(f"there is no decoder {quote(str(name))}; {choices_hint(str(name), DECODERS)}")
    given = {key: value for key, value in parameters.items() if value is not None}
    able = [key for key, kind in DECODERS.items() if given.keys() <= {field.name for field in fields(kind)}]
    if name is not None and name not in able:
        raise InputError(f"{' and '.join(given)} goes with the {' or '.join(able)} decoder, not with {name}")
    return DECODERS[name or able[0]](**given)
