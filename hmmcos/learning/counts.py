"""From counts, observed or expected, to a model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from hmmcos.arrays import Floats, Ints
from hmmcos.errors import InputError
from hmmcos.inference.evidence import evidence_of
from hmmcos.inference.forward_backward import posteriors
from hmmcos.inference.windows import in_parts
from hmmcos.model.emissions.categorical import MISSING, Channel, count_pairs, likeliest_rows, log_prior_of_rows
from hmmcos.model.emissions.family import Prior
from hmmcos.model.hmm import HMM
from hmmcos.model.sequences import Sequences
from hmmcos.model.validation import normalized

PSEUDOCOUNT = 0.01
UNKNOWN = "<unk>"


@dataclass(frozen=True)
class Counts:
    """Shaped like a model's start and its transitions, with each channel's statistics."""

    initial: Floats
    transition: Floats
    emissions: list[Floats]

    @property
    def shares(self) -> Floats:
        """Each state's share of the steps, each of which begins a sequence or ends a transition."""
        steps = self.initial + self.transition.sum(axis=0)
        return steps / steps.sum()

    def __add__(self, other: "Counts") -> "Counts":
        emissions = [ours + theirs for ours, theirs in zip(self.emissions, other.emissions, strict=True)]
        return Counts(self.initial + other.initial, self.transition + other.transition, emissions)


def priors_for(hmm: HMM, data: Sequences, pseudocount: float) -> list[Prior]:
    """One for each channel. All have the same pseudocount, which the start and the transitions get too."""
    if not 0 <= pseudocount < math.inf:
        raise InputError(f"pseudocount must be 0 or more, not {pseudocount}")
    return [
        channel.prior(column, pseudocount) for channel, column in zip(hmm.channels, data.observations.T, strict=True)
    ]


def blank_like(hmm: HMM, data: Sequences) -> HMM:
    """A model of the same shape for a fit to this data to fill in, with all states alike and nothing impossible."""
    channels = [channel.blanked(column) for channel, column in zip(hmm.channels, data.observations.T, strict=True)]
    return hmm.replace(initial="uniform", transition="uniform", channels=channels)


def centred(hmm: HMM, data: Sequences, states: Ints, priors: Sequence[Prior]) -> HMM:
    """Ready to count these states without losing digits."""
    channels = zip(hmm.channels, data.observations.T, priors, strict=True)
    return hmm.replace(channels=[channel.centred(column, states, prior) for channel, column, prior in channels])


def never_zero(priors: Sequence[Prior]) -> list[Prior]:
    """For an estimate that EM goes on from, since what it holds impossible would stay so."""
    return [prior._replace(pseudocount=max(prior.pseudocount, PSEUDOCOUNT)) for prior in priors]


def observed_counts(hmm: HMM, data: Sequences, states: Ints) -> Counts:
    """Counts from true states, over the steps where both sides of a count are known."""
    n, starts = len(hmm.states), data.offsets[:-1]
    previous = np.roll(states, 1).astype(np.int32)
    previous[starts] = MISSING
    columns = zip(hmm.channels, data.observations.T, strict=True)
    return Counts(
        count_pairs(states[starts], np.zeros_like(starts), (n, 1))[:, 0],
        count_pairs(previous, states, (n, n)),
        [channel.statistics(column, states) for channel, column in columns],
    )


def expected_counts(hmm: HMM, data: Sequences, jobs: int | None = 1) -> tuple[Counts, float]:
    """Baum-Welch's E-step, and the log-likelihood that it finds on the way."""
    parts = in_parts(lambda part, _: _expected_counts(hmm, part), hmm, data, jobs)
    return reduce(lambda total, part: (total[0] + part[0], total[1] + part[1]), parts)


def _expected_counts(hmm: HMM, data: Sequences) -> tuple[Counts, float]:
    evidence, starts, n = evidence_of(hmm, data), data.offsets[:-1], len(hmm.states)
    initial, transition, log_likelihood = np.zeros(n), np.zeros((n, n)), np.empty(len(data))
    for steps, posterior in posteriors(evidence, log_likelihood=log_likelihood, transitions=transition):
        starting = starts[starts.searchsorted(steps.start) : starts.searchsorted(steps.stop)]
        initial += posterior[starting - steps.start, :n].sum(axis=0)
        evidence.count(steps, posterior)
    return Counts(initial, transition, evidence.statistics()), float(log_likelihood.sum())


def estimate(counts: Counts, previous: HMM, priors: Sequence[Prior]) -> HMM:
    """The likeliest model. Zeros of the previous one stay zero, and a row with no counts stays as it was."""
    channels = zip(previous.channels, counts.emissions, priors, strict=True)
    return previous.replace(
        initial=likeliest_rows(counts.initial, previous.initial, priors[0].pseudocount),
        transition=likeliest_rows(counts.transition, previous.transition, priors[0].pseudocount),
        channels=[channel.estimated(statistics, prior) for channel, statistics, prior in channels],
    )


def log_prior(hmm: HMM, priors: Sequence[Prior]) -> float:
    """What the priors add to the log-likelihood to make the objective that `estimate` maximises."""
    of_chain = sum(log_prior_of_rows(rows, priors[0].pseudocount) for rows in (hmm.initial, hmm.transition))
    return of_chain + sum(channel.log_prior(prior) for channel, prior in zip(hmm.channels, priors, strict=True))


def gain_by_chance(hmm: HMM, counts: Counts) -> float:
    return sum(channel.gain_by_chance(own) for channel, own in zip(hmm.channels, counts.emissions, strict=True))


def with_unknown_symbol(hmm: HMM, counts: Counts, pseudocount: float) -> HMM:
    """Adds an entry for unseen symbols: a state emits one as often as it emitted symbols seen only once."""
    channels = list(hmm.channels)
    for c, (channel, counted) in enumerate(zip(hmm.channels, counts.emissions, strict=True)):
        if isinstance(channel, Channel):
            symbols, emission = channel.symbols, channel.emission
            if symbols[-1] == UNKNOWN and len(symbols) > 1 and not counted[:, -1].any():
                symbols, emission, counted = symbols[:-1], normalized(emission[:, :-1]), counted[:, :-1]
            if UNKNOWN not in symbols:
                novel = counted[:, counted.sum(axis=0).round() == 1].sum(axis=1, keepdims=True) + pseudocount
                known = counted.sum(axis=1, keepdims=True) + pseudocount * len(symbols)
                symbols, emission = (*symbols, UNKNOWN), np.hstack([emission * known, novel]) / (known + novel)
            channels[c] = Channel(channel.name, emission, symbols, UNKNOWN)
    return hmm.replace(channels=channels)
