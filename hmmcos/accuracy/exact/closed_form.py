"""Accuracies of rules that decide each position by itself, which Viterbi is when transitions carry no memory."""

import numpy as np

from hmmcos.accuracy.monte_carlo.task import Task
from hmmcos.arrays import Floats, log
from hmmcos.inference.decoders import VITERBI
from hmmcos.inference.lanes import on_grid, scores_of
from hmmcos.intervals import Estimate
from hmmcos.model import chains
from hmmcos.model.emissions.categorical import multiply_out
from hmmcos.model.emissions.numeric import Numeric, Quadratic
from hmmcos.model.hmm import HMM


def is_memoryless(hmm: HMM) -> bool:
    """Whether all transition rows are equal, as far as the decoder's rounded scores can tell."""
    scores = (scores_of(rows) for rows in (hmm.transition[:2], hmm.transition))
    return chains.has_equal_rows(hmm.transition) or all(map(chains.has_equal_rows, scores))


def joint_symbols(source: HMM, believed: HMM) -> tuple[Floats, Floats] | None:
    """For each state and combination of symbols, its true probability and the decoder's score."""
    emitted, expected = source.joint_emissions, believed.joint_emissions
    if emitted is None or expected is None:
        return None
    return multiply_out(emitted), on_grid(multiply_out([log(matrix) for matrix in expected], np.add))


def closed_form(task: Task) -> Estimate | None:
    """None unless the decoding model is memoryless; the source may be any chain."""
    source, believed = task.source, task.believed
    # Other decoders may break ties in another way than Viterbi, which matters only to a wrong model.
    same_choices = task.decoder == VITERBI or (task.decoder.has_closed_form and task.matched)
    if not (same_choices and is_memoryless(believed)):
        return None
    later_visits = chains.expected_visits(source.initial @ source.transition, source.transition, task.length - 1)
    if believed.initial.tobytes() == believed.transition[0].tobytes():  # the first step is decided like the rest
        first: float | None = 0
        later_visits = later_visits + source.initial
    else:
        first = errors_deciding_alone(source, source.initial, believed, believed.initial)
    later = errors_deciding_alone(source, later_visits, believed, believed.transition[0])
    if first is None or later is None:
        return None
    error_rate = min((first + later) / task.length, 1)
    return Estimate(error_rate, error_rate, error_rate, "closed-form")


def errors_deciding_alone(source: HMM, visits: Floats, believed: HMM, prior: Floats) -> float | None:
    """The errors to expect in so many visits to each state, if each observation is decoded by itself.

    None if the observations cannot be listed, or one can occur that the decoder holds impossible.
    """
    listed = joint_symbols(source, believed) or _cells(source, believed, prior)
    if listed is None:
        return None
    occurrences, scores = visits[:, None] * listed[0], listed[1] + scores_of(prior)[:, None]
    if occurrences[:, np.isinf(scores.max(axis=0))].any():
        return None
    occurrences[scores.argmax(axis=0), np.arange(scores.shape[1])] = 0
    return float(occurrences.sum())


def _cells(source: HMM, believed: HMM, prior: Floats) -> tuple[Floats, Floats] | None:
    """As `joint_symbols`, for one numeric channel: its line is cut wherever the decision could change."""
    emitted, expected = source.channels[0], believed.channels[0]
    if len(source.channels) > 1 or not (isinstance(emitted, Numeric) and isinstance(expected, Numeric)):
        return None
    cells = emitted.cells(_crossings(expected.quadratic(), prior))
    return cells and (cells[1], expected.log_likelihoods(cells[0]).T)


def _crossings(form: Quadratic, prior: Floats) -> Floats:
    """The observations at which two states are equally likely: the roots of a u^2 + b u + c, u = x - centre[i]."""
    (i, j), constant = np.triu_indices(len(prior), 1), form.constant + log(prior)
    apart = form.centre[i] - form.centre[j]
    with np.errstate(all="ignore"):
        a = form.curvature[i] - form.curvature[j]
        b = form.slope[i] - form.slope[j] - 2 * form.curvature[j] * apart
        c = constant[i] - constant[j] - form.slope[j] * apart - form.curvature[j] * apart**2
        # This form of the roots never subtracts like numbers, and gives the one root that is left where a is 0.
        q = -(b + np.copysign(np.sqrt(b * b - 4 * a * c), b)) / 2
        roots = np.concatenate([form.centre[i] + q / a, form.centre[i] + c / q])
    return np.unique(roots[np.isfinite(roots)])
