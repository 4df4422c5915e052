"""A model on real data, beside the same model on its own samples of the same shape."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from hmmcos import costs
from hmmcos.accuracy.outcomes import Outcomes, labelling_for, labels_present, needs_matching
from hmmcos.accuracy.runner import in_chunks
from hmmcos.accuracy.trials import occupancy, sampler_for
from hmmcos.arrays import Floats, Ints
from hmmcos.data.reading import read_labelled
from hmmcos.data.sequences import Sequences, offsets_of
from hmmcos.errors import InputError
from hmmcos.inference.decoders import VITERBI, Decoder, decoder_named
from hmmcos.inference.decoding import Decoding, paths_where_possible
from hmmcos.inference.forward_backward import scores
from hmmcos.intervals import Estimate, effective_sample_size, interval, margin_of_mean, measured_in_units, overlap
from hmmcos.learning.folds import units_of
from hmmcos.model.emissions.categorical import Channel
from hmmcos.model.hmm import HMM
from hmmcos.model.lengths import chosen_length, endless, mean_length

FEWEST_REPLICATES, MOST_REPLICATES = 4, 200_000


class _Replicates(NamedTuple):
    """Means over the steps of each data set that was sampled. `unordered` is as in `_unordered`."""

    accuracy: Floats
    log_likelihood: Floats
    unordered: Floats


def _replicate(
    hmm: HMM, data: Sequences, decoder: Decoder, group_of: Ints | None, seed: int, jobs: int | None
) -> _Replicates:
    """Samples data sets with the lengths and the gaps of `data`. With `group_of`, a step is right if its group is.

    A model that ends draws the lengths too, for as many sequences as give the data's steps on average.
    """
    missing = [channel.is_missing(column) for channel, column in zip(hmm.owners, data.observations.T, strict=True)]
    longest = int(data.lengths.max())
    caps, steps = data.lengths, float(data.steps)
    if hmm.final is not None:
        cap = max(longest, chosen_length(hmm, None))
        caps = np.full(max(1, round(data.steps / mean_length(hmm, cap))), cap)
        steps = len(caps) * mean_length(hmm, cap)

    def run(first: int, stop: int) -> Floats:
        states, drawn = sampler_for(hmm, seed).sequences(first * len(caps), offsets_of(np.tile(caps, stop - first)))
        bounds = drawn.offsets[:: len(caps)]
        for c, channel in enumerate(hmm.owners):
            if missing[c].any():
                drawn.observations[np.resize(missing[c], drawn.steps), c] = channel.missing
        path = decoder.paths(hmm, drawn)
        if group_of is not None:
            states, path = group_of[states], group_of[path]
        hits = np.add.reduceat(path == states, bounds[:-1], dtype=np.int64)
        log_likelihood = scores(hmm, drawn).log_likelihood.reshape(-1, len(caps)).sum(axis=1)
        unordered = np.add.reduceat(_unordered(hmm, drawn, longest), bounds[:-1])
        return np.array([hits, log_likelihood, unordered]) / np.diff(bounds)

    work = steps * (2 + costs.sampled_step(hmm) + decoder.step_work(hmm) + VITERBI.step_work(hmm))
    replicates = min(MOST_REPLICATES, max(FEWEST_REPLICATES, int(costs.REPLICATES_BUDGET / work)))
    return _Replicates(*np.hstack(list(in_chunks(run, 0, replicates, work, jobs))))


def _unordered(hmm: HMM, data: Sequences, length: int) -> Floats:
    """Each step's log-likelihood, if it were drawn by itself from a random place in a sequence of this length."""
    single_steps = Sequences(data.observations, np.arange(data.steps + 1))
    return scores(_at_a_random_step(hmm, length), single_steps).log_likelihood


@lru_cache(maxsize=1)
def _at_a_random_step(hmm: HMM, length: int) -> HMM:
    return endless(hmm).replace(initial=occupancy(hmm, length).clip(min=1e-300))


# Data fits much worse if it is this many margins, and this many nats per step, below the model's own samples.
MISFIT_MARGINS = 1.5
MISFIT_NATS = 0.005
# Common symbols raise the likelihood whatever their order, so what the order adds is compared as well.
LEAST_ORDER_SHARE = 1 / 3


@dataclass(frozen=True, repr=False)
class Evaluation:
    """What `evaluate` found. With `by_group`, every accuracy is that of groups.

    measured, outcomes: the real accuracy, and the counts by true label; None without true states.
    matching: each state's true label, if they were matched.
    predicted: the accuracy on the model's own samples, of the data's lengths and with its gaps.
    label_free: the mean posterior of the decoded states.
    log_likelihood, expected_log_likelihood: per step, of the possible sequences and of the model's own samples.
    failed_tests: any of "impossible", "likelihood" and "order".
    sequences, steps, subjects: how many were read; `subjects` is None if the data names none.
    impossible: the number of sequences of probability 0, every step of which counts as wrong.
    training_data: whether the model was fitted to this data; None if it does not record that.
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
    subjects: int | None
    training_data: bool | None
    decoder: Decoder
    seed: int

    def __repr__(self) -> str:
        found = "no true states"
        if self.measured:
            found = f"accuracy {self.measured.accuracy:.2%} ({self.measured.low:.2%} to {self.measured.high:.2%})"
        flags = {"states matched": self.matching, "by group": self.by_group, "misfit": self.misfit}
        remarks = "".join(f", {remark}" for remark, applies in flags.items() if applies)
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
    sequences: Any,
    states: Any = None,
    *,
    match: bool | None = None,
    decoder: str | None = None,
    lag: int | None = None,
    seed: int = 0,
    jobs: int | None = None,
    **reading: Any,
) -> Evaluation:
    """Real, predicted and label-free accuracy, and whether the data looks like the model's own samples.

    `sequences` are arrays or frames, each of steps x channels. `states` has one entry for each step, an index or the
    name of a state or group, or it names a column; by default it is the data's own state column, if there is one.
    With `match`, which is the default for a model fitted without labels, each state stands for the label that suits
    it best. Other keywords, such as `lengths`, say how to read the data.
    """
    chosen_decoder = decoder_named(decoder, lag=lag)
    dataset = read_labelled(hmm, sequences, states, any_states=needs_matching(hmm, match), with_groups=True, **reading)
    data = dataset.data
    path = paths_where_possible(hmm, data, chosen_decoder, jobs)

    labelling = group_of = None
    if labels_present(dataset):
        labelling = labelling_for(hmm, dataset, path, match)
        if labelling.by_group:
            _, group_of = hmm.grouping()
    elif match:
        raise InputError("the data has no true states to match", dataset.file)
    replicated = _replicate(hmm, data, chosen_decoder, group_of, seed, jobs)

    measured = outcomes = matching = None
    if labelling:
        most_positions = _positions_in_one(replicated.accuracy)
        units = units_of(dataset, labelling.truth)
        measured = measured_in_units(labelling.right(path), labelling.labelled, units, most_positions)
        outcomes = labelling.outcomes(path, data.offsets)
        matching = labelling.matching

    has_path = path < len(hmm.states)
    possible = np.flatnonzero(has_path[data.offsets[:-1]])
    impossible = len(data) - len(possible)
    failed_tests = ["impossible"] if impossible else []
    label_free = log_likelihood = None
    if len(possible):
        usable = data.take(possible) if impossible else data
        label_free = _label_free(Decoding(hmm, usable, path[has_path], chosen_decoder, jobs), group_of)
        log_likelihood = float(scores(hmm, usable, jobs).log_likelihood.sum() / usable.steps)
        unordered = float(_unordered(hmm, usable, int(data.lengths.max())).mean())
        allowance = _allowance_for_unknown(hmm, usable, int(data.lengths.max()))
        failed_tests += _failed_tests(log_likelihood + allowance, unordered + allowance, replicated)

    return Evaluation(
        measured=measured,
        outcomes=outcomes,
        matching=matching,
        by_group=group_of is not None,
        predicted=_predicted(replicated.accuracy, len(data)),
        label_free=label_free,
        log_likelihood=log_likelihood,
        expected_log_likelihood=float(replicated.log_likelihood.mean()),
        failed_tests=tuple(failed_tests),
        sequences=len(data),
        impossible=impossible,
        steps=data.steps,
        subjects=dataset.subject_count,
        training_data=data.is_training_data_of(hmm),
        decoder=chosen_decoder,
        seed=seed,
    )


def _label_free(decoding: Decoding, group_of: Ints | None) -> float:
    """The mean posterior of the decoded state, or of its group."""
    if group_of is None:
        return float(np.average(decoding.expected_accuracy, weights=decoding.data.lengths))
    total = 0.0
    for steps, posterior in decoding.posterior_windows():
        total += posterior[:, : len(group_of)].sum(where=group_of[decoding.path[steps], None] == group_of)
    return float(total / decoding.data.steps)


def _allowance_for_unknown(hmm: HMM, data: Sequences, length: int) -> float:
    """The log-likelihood per step that data loses by spelling out rare symbols where samples have the unknown one.

    That one stands for all the symbols seen once, so it is far likelier than any of them. Training data never has it.
    """
    allowance = 0.0
    for channel, observed in hmm.by_channel(data.observations):
        if hmm.fitted and isinstance(channel, Channel) and channel.unknown:
            unknown = channel.symbols.index(channel.unknown)
            chance = float(occupancy(hmm, length) @ channel.emission[:, unknown])
            lacking = float(chance * np.mean(~channel.is_missing(observed)) - np.mean(observed == unknown))
            allowance += max(0, lacking) * math.log(max(1, chance * hmm.fitted.steps))
    return allowance


def _failed_tests(log_likelihood: float, unordered: float, replicated: _Replicates) -> list[str]:
    failed = []
    if _far_below(log_likelihood, replicated.log_likelihood):
        failed.append("likelihood")
    from_order = log_likelihood - unordered
    expected_from_order = replicated.log_likelihood - replicated.unordered
    if _far_below(from_order, expected_from_order) and from_order < LEAST_ORDER_SHARE * expected_from_order.mean():
        failed.append("order")
    return failed


def _far_below(value: float, replicated: Floats) -> bool:
    margin = margin_of_mean(replicated) * math.sqrt(len(replicated))  # of one replicate, not of their mean
    return bool(replicated.mean() - value > max(MISFIT_MARGINS * margin, MISFIT_NATS))


def _predicted(accuracies: Floats, sequences: int) -> Estimate:
    """From each replicate's accuracy. The units are the sequences of all the replicates."""
    error_rate = float(1 - accuracies.mean())
    units = len(accuracies) * sequences
    scatter = float(accuracies.var(ddof=1)) / len(accuracies) * units * (units - 1)
    flawed = int((accuracies < 1).sum())
    positions = effective_sample_size(error_rate, units, scatter, flawed * sequences)
    return Estimate(error_rate, *interval(error_rate, positions), "simulated")


def _positions_in_one(accuracies: Floats) -> float:
    """The independent positions that one data set is worth, by how the model's own samples vary."""
    mean, variance = float(accuracies.mean()), float(accuracies.var(ddof=1))
    return max(1, mean * (1 - mean) / variance) if variance else math.inf
