"""Accuracies of rules that decide each position by itself, which Viterbi is when transitions carry no memory."""

import numpy as np

from hmmcos.accuracy.monte_carlo.task import Task
from hmmcos.arrays import Floats
from hmmcos.inference.tables import log, on_grid, scores_of
from hmmcos.intervals import Estimate
from hmmcos.model import chains
from hmmcos.model.hmm import HMM, multiply_out


def is_memoryless(hmm: HMM) -> bool:
    """Whether all transition rows are equal, as far as the decoder's rounded scores can tell."""
    return chains.has_equal_rows(scores_of(hmm.transition))


def joint_emission(hmm: HMM) -> Floats:
    return multiply_out([channel.emission for channel in hmm.channels])


def joint_scores(hmm: HMM) -> Floats:
    """The decoder's score for each state and combination of readings."""
    return on_grid(multiply_out([log(channel.emission) for channel in hmm.channels], np.add))


def closed_form(task: Task) -> Estimate | None:
    """None unless the decoding model is memoryless; the source may be any chain."""
    source, believed = task.source, task.believed
    # Posterior decoding makes Viterbi's choices here but for ties, and ties matter only to a wrong model.
    same_choices = task.decoder == "viterbi" or (task.decoder == "posterior" and task.matched)
    if not (same_choices and source.can_multiply_out and is_memoryless(believed)):
        return None
    emission, scores = joint_emission(source), joint_scores(believed)
    later_visits = chains.expected_visits(source.initial @ source.transition, source.transition, task.length - 1)
    errors = _expected_errors(emission, source.initial, scores, believed.initial)
    errors += _expected_errors(emission, later_visits, scores, believed.transition[0])
    if np.isnan(errors):
        return None
    error_rate = min(errors / task.length, 1)
    return Estimate(error_rate, error_rate, error_rate, "closed-form")


def each_position_alone(hmm: HMM, shares: Floats) -> float | None:
    """The accuracy of the best rule that sees one step's readings and knows how common each state is."""
    if not hmm.can_multiply_out:
        return None
    return min(1, float((shares[:, None] * joint_emission(hmm)).max(axis=0).sum()))


def _expected_errors(emission: Floats, visits: Floats, scores: Floats, prior: Floats) -> float:
    """NaN if a symbol can occur that the decoder holds impossible."""
    scores = scores + scores_of(prior)[:, None]
    occurrences = visits[:, None] * emission
    if occurrences[:, np.isinf(scores.max(axis=0))].any():
        return np.nan
    occurrences[scores.argmax(axis=0), np.arange(emission.shape[1])] = 0
    return float(occurrences.sum())
