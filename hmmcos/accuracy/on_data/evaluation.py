"""A model on real data, beside the same model on its own samples of the same shape."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from hmmcos.accuracy.confusion import Outcomes
from hmmcos.accuracy.monte_carlo.rare_states import occupancy
from hmmcos.accuracy.monte_carlo.rounds import spans
from hmmcos.accuracy.monte_carlo.task import sampler_for
from hmmcos.arrays import Flags, Floats, Ints
from hmmcos.inference.decoders import VITERBI, Decoder, decoder_named
from hmmcos.inference.decoding import decode_data
from hmmcos.inference.forward_backward import scores
from hmmcos.intervals import Estimate, interval, margin_of_mean
from hmmcos.model.arguments import checked_states, for_model
from hmmcos.model.emissions.categorical import MISSING
from hmmcos.model.hmm import HMM
from hmmcos.model.sequences import Sequences, offsets_of
from hmmcos.parallel import threads

NO_PATH = "(no path)"
TWIN_BUDGET = 6e8
FEWEST_TWINS = 4
MOST_TWINS = 200_000
FEWEST_UNITS = 30
SHORTEST_BLOCK = 50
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
    log_likelihood, impossible_at = scores(hmm, data)
    possible = impossible_at == 0
    twin_accuracy, twin_log_likelihood, twin_unordered = _twins(hmm, data, decoder, seed, jobs)
    path = np.full(data.steps, len(labels), np.uint16)
    label_free = per_step = None
    misfit = not possible.all()
    if possible.any():
        usable = data if possible.all() else data.take(possible.nonzero()[0])
        decoding = decode_data(hmm, usable, decoder)
        path[np.repeat(possible, data.lengths)] = decoding.path
        label_free = float(np.average(decoding.expected_accuracy, weights=usable.lengths))
        per_step = float(log_likelihood[possible].sum() / usable.steps)
        from_order = per_step - float(_unordered_log_likelihoods(hmm, usable).mean())
        twin_from_order = twin_log_likelihood - twin_unordered
        misfit |= _far_below(per_step, twin_log_likelihood) or (
            _far_below(from_order, twin_from_order) and from_order < LEAST_ORDER_SHARE * float(twin_from_order.mean())
        )
    measured = outcomes = None
    if truth is not None and (labelled := truth != MISSING).any():
        measured = _measured(path == truth, labelled, data, float(twin_accuracy.var(ddof=1)))
        outcomes = Outcomes.empty(labels if possible.all() else (*labels, NO_PATH))
        offsets = offsets_of(np.add.reduceat(labelled, data.offsets[:-1], dtype=np.int64))
        outcomes.add(truth[labelled].astype(np.uint16), path[labelled], offsets)
    return Evaluation(
        measured,
        outcomes,
        _predicted(twin_accuracy, len(data)),
        label_free,
        per_step,
        float(twin_log_likelihood.mean()),
        misfit,
        sequences=len(data),
        impossible=int((~possible).sum()),
        steps=data.steps,
    )


def _far_below(value: float, twins: Floats) -> bool:
    margin = margin_of_mean(twins) * math.sqrt(len(twins))  # of one twin, not of their mean
    return bool(twins.mean() - value > max(MISFIT_MARGINS * margin, MISFIT_NATS))


def _unordered_log_likelihoods(hmm: HMM, data: Sequences) -> Floats:
    """Each step's, if every reading were drawn by itself at the model's overall frequencies."""
    shares, total = occupancy(hmm, int(data.lengths.max())), np.zeros(data.steps)
    for channel, readings in zip(hmm.channels, data.observations.T, strict=True):
        total += np.log(np.append(shares @ channel.parameters["emission"], 1).clip(min=1e-300))[readings]
    return total


def _twins(hmm: HMM, data: Sequences, decoder: Decoder, seed: int, jobs: int | None) -> Floats:
    """Accuracy and both log-likelihoods a step, of samples with the data's lengths and missing readings."""
    work = data.steps * (6 + decoder.step_work(hmm) + VITERBI.step_work(hmm))
    count = min(MOST_TWINS, max(FEWEST_TWINS, int(TWIN_BUDGET / work)))
    with threads(jobs) as workers:
        parts = [part for _, part in workers.map(partial(_twin_span, hmm, data, decoder, seed), spans(0, count, work))]
    return np.concatenate(parts, axis=1)


def _twin_span(hmm: HMM, data: Sequences, decoder: Decoder, seed: int, span: tuple[int, int]) -> Floats:
    count = span[1] - span[0]
    states, twins = sampler_for(hmm, seed).sequences(span[0] * len(data), offsets_of(np.tile(data.lengths, count)))
    twins.observations[np.tile(data.observations == MISSING, (count, 1))] = MISSING
    hits = decoder.paths(hmm, twins) == states
    figures = hits, scores(hmm, twins).log_likelihood, _unordered_log_likelihoods(hmm, twins)
    return np.array([values.reshape(count, -1).sum(axis=1) for values in figures]) / data.steps


def _predicted(accuracies: Floats, sequences: int) -> Estimate:
    error_rate, units = float(1 - accuracies.mean()), len(accuracies) * sequences
    scatter = float(accuracies.var(ddof=1)) / len(accuracies) * units * (units - 1)
    flawed = int((accuracies < 1).sum())
    return Estimate(error_rate, *interval(error_rate, units, scatter, flawed * sequences), "simulated")


def _measured(right: Flags, labelled: Flags, data: Sequences, twin_variance: float) -> Estimate:
    """Sequences are the units of the interval. Few are cut into blocks, which the twins keep honest."""
    starts, least_variance = data.offsets[:-1], 0.0
    if len(data) < FEWEST_UNITS:
        block = max(SHORTEST_BLOCK, math.ceil(len(right) / FEWEST_UNITS))
        starts, least_variance = np.union1d(starts, np.arange(0, len(right), block)), twin_variance
    steps = np.add.reduceat(labelled, starts, dtype=np.int64)
    errors = (steps - np.add.reduceat(right, starts, dtype=np.int64))[steps > 0]
    steps, units = steps[steps > 0], len(errors)
    error_rate = float(errors.sum() / steps.sum())
    scatter = max(float(((errors - error_rate * steps) ** 2).sum()), 0.5) / float(steps.mean()) ** 2
    scatter = max(scatter, least_variance * units * (units - 1))
    return Estimate(error_rate, *interval(error_rate, units, scatter, int((errors > 0).sum())), "measured")
