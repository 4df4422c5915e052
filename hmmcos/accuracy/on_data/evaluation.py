"""A model on real data, beside the same model on its own samples of the same shape."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from hmmcos.accuracy.confusion import Outcomes
from hmmcos.accuracy.monte_carlo.replicates import Replicates
from hmmcos.arrays import Floats, Ints
from hmmcos.inference.decoders import Decoder, decoder_named
from hmmcos.inference.decoding import decode_data
from hmmcos.inference.forward_backward import scores
from hmmcos.intervals import Estimate, independent_positions, interval, margin_of_mean, measured_in_blocks
from hmmcos.model.arguments import checked_states, for_model
from hmmcos.model.emissions.categorical import MISSING
from hmmcos.model.hmm import HMM
from hmmcos.model.sequences import Sequences, offsets_of

NO_PATH = "(no path)"
# Data fits much worse if it is this many margins, and this many nats a step, below the model's own samples.
MISFIT_MARGINS = 1.5
MISFIT_NATS = 0.005
# Common symbols raise the likelihood whatever their order, so what the order adds is compared as well.
LEAST_ORDER_SHARE = 1 / 3


@dataclass(frozen=True)
class Evaluation:
    """`measured` and `outcomes` need true states. Every step of an impossible sequence counts as wrong.

    The log-likelihoods are per step: of the possible sequences, and of the model's own samples.
    """

    measured: Estimate | None
    outcomes: Outcomes | None
    predicted: Estimate
    label_free: float | None
    log_likelihood: float | None
    expected_log_likelihood: float
    misfit: bool
    sequences: int
    impossible: int
    steps: int

    @property
    def accuracy(self) -> float | None:
        return self.measured.accuracy if self.measured else None


def evaluate(
    hmm: HMM,
    sequences: Iterable[ArrayLike],
    states: Iterable[ArrayLike] | None = None,
    *,
    decoder: str | None = None,
    lag: int | None = None,
    seed: int = 0,
    jobs: int | None = None,
) -> Evaluation:
    """Real, predicted and label-free accuracy, and whether the data looks like the model's own samples."""
    data = for_model(hmm, sequences)
    truth = None if states is None else checked_states(states, data, len(hmm.states))
    return evaluate_data(hmm, data, truth, hmm.states, decoder_named(decoder, lag=lag), seed, jobs)


def evaluate_data(
    hmm: HMM,
    data: Sequences,
    truth: Ints | None,
    labels: tuple[str, ...],
    decoder: Decoder,
    seed: int,
    jobs: int | None,
) -> Evaluation:
    """`truth` indexes `labels`, which may go on past the model's states; MISSING marks a step with no label."""
    log_likelihood, impossible_at = scores(hmm, data, jobs)
    possible = impossible_at == 0
    replicates = Replicates(hmm, data, decoder, seed)
    own = replicates.simulate(jobs)
    path = np.full(data.steps, len(labels), np.uint16)
    label_free = per_step = None
    misfit = not possible.all()
    if possible.any():
        usable = data if possible.all() else data.take(possible.nonzero()[0])
        decoding = decode_data(hmm, usable, decoder, jobs)
        path[np.repeat(possible, data.lengths)] = decoding.path
        label_free = float(np.average(decoding.expected_accuracy, weights=usable.lengths))
        per_step = float(log_likelihood[possible].sum() / usable.steps)
        from_order = per_step - float(replicates.unordered_log_likelihoods(usable).mean())
        own_from_order = own["log_likelihood"] - own["unordered"]
        misfit |= _far_below(per_step, own["log_likelihood"]) or (
            _far_below(from_order, own_from_order) and from_order < LEAST_ORDER_SHARE * float(own_from_order.mean())
        )
    measured = outcomes = None
    if truth is not None and (labelled := truth != MISSING).any():
        measured = measured_in_blocks(path == truth, labelled, data.offsets, _positions_in_one(own["accuracy"]))
        outcomes = Outcomes.empty(labels if possible.all() else (*labels, NO_PATH))
        offsets = offsets_of(np.add.reduceat(labelled, data.offsets[:-1], dtype=np.int64))
        outcomes.add(truth[labelled].astype(np.uint16), path[labelled], offsets)
    return Evaluation(
        measured,
        outcomes,
        _predicted(own["accuracy"], len(data)),
        label_free,
        per_step,
        float(own["log_likelihood"].mean()),
        misfit,
        sequences=len(data),
        impossible=int((~possible).sum()),
        steps=data.steps,
    )


def _far_below(value: float, replicated: Floats) -> bool:
    margin = margin_of_mean(replicated) * math.sqrt(len(replicated))  # of one replicate, not of their mean
    return bool(replicated.mean() - value > max(MISFIT_MARGINS * margin, MISFIT_NATS))


def _predicted(accuracies: Floats, sequences: int) -> Estimate:
    error_rate, units = float(1 - accuracies.mean()), len(accuracies) * sequences
    scatter = float(accuracies.var(ddof=1)) / len(accuracies) * units * (units - 1)
    flawed = int((accuracies < 1).sum())
    positions = independent_positions(error_rate, units, scatter, flawed * sequences)
    return Estimate(error_rate, *interval(error_rate, positions), "simulated")


def _positions_in_one(accuracies: Floats) -> float:
    """The independent positions that one data set is worth, by how the model's own samples vary."""
    mean, variance = float(accuracies.mean()), float(accuracies.var(ddof=1))
    return max(1, mean * (1 - mean) / variance) if variance else math.inf
