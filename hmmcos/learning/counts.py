"""From counts, observed or expected, to a model."""

import math
from typing import NamedTuple

import numpy as np

from hmmcos.arrays import Floats, Ints
from hmmcos.errors import InputError
from hmmcos.inference.forward_backward import posteriors
from hmmcos.inference.tables import tables_for
from hmmcos.kernels.counting import count_emissions
from hmmcos.model.hmm import HMM, Channel
from hmmcos.model.sequences import MISSING, Sequences

PSEUDOCOUNT = 0.01
UNKNOWN = "<unk>"


class Counts(NamedTuple):
    """Shaped like a model's start, its transitions and each channel's emissions."""

    initial: Floats
    transition: Floats
    emissions: list[Floats]


def require_pseudocount(pseudocount: float) -> None:
    if not 0 <= pseudocount < math.inf:
        raise InputError(f"pseudocount must be 0 or more, not {pseudocount}")


def observed_counts(hmm: HMM, data: Sequences, states: Ints) -> Counts:
    """Counts from true states, over the steps where both sides of a count are known."""
    n, starts = len(hmm.states), data.offsets[:-1]

    def pairs(rows: Ints, columns: Ints, width: int) -> Floats:
        known = (rows != MISSING) & (columns != MISSING)
        cells = rows[known].astype(np.int64) * width + columns[known]
        return np.bincount(cells, minlength=n * width).reshape(n, width).astype(float)

    previous = np.roll(states, 1).astype(np.int32)
    previous[starts] = MISSING
    emissions = [pairs(states, data.symbols[:, c], len(channel.symbols)) for c, channel in enumerate(hmm.channels)]
    return Counts(pairs(states[starts], np.zeros_like(starts), 1)[:, 0], pairs(previous, states, n), emissions)


def expected_counts(hmm: HMM, data: Sequences) -> tuple[Counts, float]:
    """Baum-Welch's E-step, and the log-likelihood that it finds on the way."""
    tables, starts = tables_for(hmm), data.offsets[:-1]
    n, log_likelihood = tables.n, np.empty(len(data))
    initial, transition, stacked = np.zeros(n), np.zeros((n, n)), np.zeros(tables.B.shape)
    for steps, posterior in posteriors(hmm, data, log_likelihood, transition):
        starting = starts[slice(*starts.searchsorted([steps.start, steps.stop]))]
        initial += posterior[starting - steps.start, :n].sum(axis=0)
        count_emissions(posterior, tables.first_row, data.symbols[steps].astype(np.int32, "C"), stacked, tables.width)
    rows = zip(tables.first_row, hmm.channels, strict=True)
    emissions = [stacked[first : first + len(channel.symbols), :n].T for first, channel in rows]
    return Counts(initial, transition, emissions), float(log_likelihood.sum())


def estimate(counts: Counts, previous: HMM, pseudocount: float) -> HMM:
    """The likeliest model. Zeros of the previous one stay zero, and a row with no counts stays as it was."""

    def rows(counted: Floats, old: Floats) -> Floats:
        weights = np.where(old > 0, counted + pseudocount, 0)
        totals = weights.sum(axis=-1, keepdims=True)
        return np.divide(weights, totals, out=old.copy(), where=totals > 0)

    channels = [
        Channel(channel.name, rows(counted, channel.emission), channel.symbols, channel.unknown)
        for counted, channel in zip(counts.emissions, previous.channels, strict=True)
    ]
    return previous.replace(
        initial=rows(counts.initial, previous.initial),
        transition=rows(counts.transition, previous.transition),
        channels=channels,
    )


def log_prior(hmm: HMM, pseudocount: float) -> float:
    """What pseudocounts add to the log-likelihood to make the objective that `estimate` maximises."""
    matrices = hmm.initial, hmm.transition, *(channel.emission for channel in hmm.channels)
    return pseudocount * float(sum(np.log(matrix[matrix > 0]).sum() for matrix in matrices)) if pseudocount else 0


def with_unknown_symbol(hmm: HMM, counts: Counts, pseudocount: float) -> HMM:
    """Adds an entry for unseen symbols: a state emits one as often as it emitted symbols seen only once."""
    channels = []
    for channel, counted in zip(hmm.channels, counts.emissions, strict=True):
        symbols, emission = channel.symbols, channel.emission
        if UNKNOWN not in symbols:
            novel = counted[:, counted.sum(axis=0).round() == 1].sum(axis=1, keepdims=True) + pseudocount
            known = counted.sum(axis=1, keepdims=True) + pseudocount * len(symbols)
            symbols, emission = (*symbols, UNKNOWN), np.hstack([emission * known, novel]) / (known + novel)
        channels.append(Channel(channel.name, emission, symbols, UNKNOWN))
    return hmm.replace(channels=channels)
