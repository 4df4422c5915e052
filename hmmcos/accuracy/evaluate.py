"""A model on real data, beside the same model on its own samples of the same shape."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from hmmcos import costs
from hmmcos.accuracy.arguments import labelled_data
from hmmcos.accuracy.outcomes import Outcomes, Truth, labelling_for
from hmmcos.accuracy.runner import Experiment, PerTrial, Stopping, run_trials
from hmmcos.accuracy.trials import occupancy, sampler_for
from hmmcos.arrays import Flags, Floats, Ints
from hmmcos.data.sequences import Sequences, offsets_of
from hmmcos.errors import InputError
from hmmcos.inference.decoders import VITERBI, Decoder, decoder_named
from hmmcos.inference.decoding import Decoding, paths_where_possible
from hmmcos.inference.forward_backward import scores
from hmmcos.intervals import Estimate, independent_positions, interval, margin_of_mean, measured_in_blocks, overlap
from hmmcos.model.hmm import HMM
from hmmcos.parallel import threads

FEWEST, MOST = 4, 200_000


@dataclass(frozen=True)
class Replicates(Experiment[PerTrial]):
    """A trial is a whole data set. Its figures, per step, are "accuracy", "log_likelihood" and "unordered".

    With `group_of`, a step is right if its group is.
    """

    hmm: HMM
    data: Sequences
    decoder: Decoder
    seed: int
    group_of: Ints | None = None

    def simulate(self, jobs: int | None) -> PerTrial:
        count = min(MOST, max(FEWEST, int(costs.REPLICATES_BUDGET / self.trial_work)))
        with threads(jobs) as workers:
            return run_trials([self], Stopping(count), workers)[0]

    @property
    def trial_work(self) -> float:
        return self.data.steps * (6 + self.decoder.step_work(self.hmm) + VITERBI.step_work(self.hmm))

    def nothing(self) -> PerTrial:
        return PerTrial()

    def run(self, first: int, stop: int) -> PerTrial:
        count, offsets = stop - first, offsets_of(np.tile(self.data.lengths, stop - first))
        states, drawn = sampler_for(self.hmm, self.seed).sequences(first * len(self.data), offsets)
        for c, (channel, missing) in enumerate(zip(self.hmm.channels, self._missing, strict=True)):
            drawn.observations.reshape(count, self.data.steps, -1)[:, missing, c] = channel.missing
        path = self.decoder.paths(self.hmm, drawn)
        figures = {
            "accuracy": path == states if self.group_of is None else self.group_of[path] == self.group_of[states],
            "log_likelihood": scores(self.hmm, drawn).log_likelihood,
            "unordered": self.unordered_log_likelihoods(drawn),
        }
        return PerTrial(
            count, {first: {name: x.reshape(count, -1).sum(axis=1) / self.data.steps for name, x in figures.items()}}
        )

    def unordered_log_likelihoods(self, data: Sequences) -> Floats:
        """Each step's, if it were drawn by itself at the model's overall frequencies."""
        return scores(self._at_a_random_step, Sequences(data.observations, np.arange(data.steps + 1))).log_likelihood

    @cached_property
    def _at_a_random_step(self) -> HMM:
        return self.hmm.replace(initial=occupancy(self.hmm, int(self.data.lengths.max())).clip(min=1e-300))

    @cached_property
    def _missing(self) -> list[Flags]:
        columns = zip(self.hmm.channels, self.data.observations.T, strict=True)
        return [channel.is_missing(column) for channel, column in columns]


# Data fits much worse if it is this many margins, and this many nats per step, below the model's own samples.
MISFIT_MARGINS = 1.5
MISFIT_NATS = 0.005
# Common symbols raise the likelihood whatever their order, so what the order adds is compared as well.
LEAST_ORDER_SHARE = 1 / 3


@dataclass(frozen=True, repr=False)
class Evaluation:
    """`measured` and `outcomes` need true states. Every step of an impossible sequence counts as wrong.

    The log-likelihoods are per step: of the possible sequences, and of the model's own samples. `failed_tests` may
    hold "impossible", "likelihood" and "order". With `by_group`, every accuracy is that of groups.
    """

    measured: Estimate | None
    outcomes: Outcomes | None
    matching: dict[str, str | None] | None
    by_group: bool
    predicted: Estimate
    label_free: float | None
    log_likelihood: float | None
    expected_log_likelihood: float
    failed_tests: tuple[str, ...]
    sequences: int
    impossible: int
    steps: int

    def __repr__(self) -> str:
        real = self.measured
        found = f"accuracy {real.accuracy:.2%} ({real.low:.2%} to {real.high:.2%})" if real else "no true states"
        remarks = ", states matched" * bool(self.matching) + ", by group" * self.by_group + ", misfit" * self.misfit
        return f"<Evaluation of {self.steps:,} steps: {found}, predicted {self.predicted.accuracy:.2%}{remarks}>"

    @property
    def accuracy(self) -> float | None:
        return self.measured.accuracy if self.measured else None

    @property
    def many_to_one(self) -> float | None:
        """Where states were matched, the accuracy if each stood for its commonest label, shared or not."""
        if not (self.matching and self.outcomes):
            return None
        return float(self.outcomes.shares[:, : len(self.matching)].max(axis=0).sum())

    @property
    def misfit(self) -> bool:
        return bool(self.failed_tests)

    @property
    def prediction_holds(self) -> bool | None:
        """Whether the real and the predicted intervals meet."""
        return overlap(self.measured, self.predicted) if self.measured else None


def evaluate(
    hmm: HMM,
    sequences: Iterable[ArrayLike] | ArrayLike,
    states: Iterable[ArrayLike] | ArrayLike | None = None,
    *,
    lengths: ArrayLike | None = None,
    match: bool | None = None,
    decoder: str | None = None,
    lag: int | None = None,
    seed: int = 0,
    jobs: int | None = None,
) -> Evaluation:
    """Real, predicted and label-free accuracy, and whether the data looks like the model's own samples.

    `states` holds indices or the names of states or groups, or it names a column of the frames. With `match`, which
    is the default for a model fitted without labels, each state stands for the label that suits it best.
    """
    data, truth = labelled_data(hmm, sequences, states, lengths, match)
    return evaluate_data(hmm, data, truth, match, decoder_named(decoder, lag=lag), seed, jobs)


def evaluate_data(
    hmm: HMM, data: Sequences, truth: Truth | None, match: bool | None, decoder: Decoder, seed: int, jobs: int | None
) -> Evaluation:
    path = paths_where_possible(hmm, data, decoder, jobs)
    labelling = labelling_for(hmm, truth, path, match) if truth and truth.present else None
    if match and not labelling:
        raise InputError("the data has no true states to match")
    group_of = hmm.grouping()[1] if labelling and labelling.by_group else None
    replicates = Replicates(hmm, data, decoder, seed, group_of)
    own = replicates.simulate(jobs)
    possible = path[data.offsets[:-1]] < len(hmm.states)
    failed_tests = [] if possible.all() else ["impossible"]
    label_free = per_step = measured = None
    if possible.any():
        usable = data if possible.all() else data.take(possible.nonzero()[0])
        label_free = _label_free(Decoding(hmm, usable, path[path < len(hmm.states)], decoder, jobs), group_of)
        per_step = float(scores(hmm, usable, jobs).log_likelihood.sum() / usable.steps)
        failed_tests += _failed_tests(per_step, float(replicates.unordered_log_likelihoods(usable).mean()), own)
    if labelling:
        most_positions = _positions_in_one(own["accuracy"])
        measured = measured_in_blocks(labelling.right(path), labelling.labelled, data.offsets, most_positions)
    return Evaluation(
        measured,
        labelling.outcomes(path, data.offsets) if labelling else None,
        labelling.matching if labelling else None,
        group_of is not None,
        _predicted(own["accuracy"], len(data)),
        label_free,
        per_step,
        float(own["log_likelihood"].mean()),
        tuple(failed_tests),
        sequences=len(data),
        impossible=int((~possible).sum()),
        steps=data.steps,
    )


def _label_free(decoding: Decoding, group_of: Ints | None) -> float:
    """The mean posterior of the decoded state, or of its group."""
    if group_of is None:
        return float(np.average(decoding.expected_accuracy, weights=decoding.data.lengths))
    total = 0.0
    for steps, posterior in decoding.posterior_windows():
        total += posterior[:, : len(group_of)].sum(where=group_of[decoding.path[steps], None] == group_of)
    return float(total / decoding.data.steps)


def _failed_tests(log_likelihood: float, unordered: float, own: PerTrial) -> Iterator[str]:
    if _far_below(log_likelihood, own["log_likelihood"]):
        yield "likelihood"
    from_order, own_from_order = log_likelihood - unordered, own["log_likelihood"] - own["unordered"]
    if _far_below(from_order, own_from_order) and from_order < LEAST_ORDER_SHARE * float(own_from_order.mean()):
        yield "order"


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
