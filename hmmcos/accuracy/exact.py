"""Accuracies that are computed, not simulated: by closed form, or by merging score vectors (docs/methods.md)."""

import math
from collections.abc import Sized
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hmmcos import costs
from hmmcos.accuracy.trials import Task
from hmmcos.arrays import Flags, Floats, Ints, log
from hmmcos.inference.decoders import VITERBI
from hmmcos.inference.layout import on_grid, scores_of
from hmmcos.intervals import Estimate, around
from hmmcos.kernels import survivors as kernels
from hmmcos.model import chains, lengths
from hmmcos.model.emissions.categorical import multiply_out
from hmmcos.model.emissions.numeric import Quadratic, QuadraticFamily
from hmmcos.model.hmm import HMM, going_on


@lru_cache(maxsize=8)
def is_memoryless(hmm: HMM) -> bool:
    """Whether all transition rows are equal, as far as the decoder's rounded scores can tell."""
    if hmm.final is not None:
        return False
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
    if task.has_ends or not (same_choices and is_memoryless(believed)):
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
    return around((first + later) / task.length, 0, "closed-form")


def errors_deciding_alone(source: HMM, visits: Floats, believed: HMM, prior: Floats) -> float | None:
    """The errors to expect in so many visits to each state, if each observation is decoded by itself.

    None if the observations cannot be listed, or one can occur that the decoder holds impossible.
    """
    listed = joint_symbols(source, believed) or _cells(source, believed, prior)
    if listed is None:
        return None
    probabilities, scores = listed
    occurrences = visits[:, None] * probabilities
    scores = scores + scores_of(prior)[:, None]
    if occurrences[:, np.isinf(scores.max(axis=0))].any():
        return None
    occurrences[scores.argmax(axis=0), np.arange(scores.shape[1])] = 0
    return float(occurrences.sum())


def _cells(source: HMM, believed: HMM, prior: Floats) -> tuple[Floats, Floats] | None:
    """As `joint_symbols`, for one numeric channel: its line is cut wherever the decision could change."""
    emitted, expected = source.channels[0], believed.channels[0]
    if len(source.channels) > 1 or not (isinstance(emitted, QuadraticFamily) and isinstance(expected, QuadraticFamily)):
        return None
    cells = emitted.cells(_crossings(expected.quadratic(), prior))
    return cells and (cells[1], expected.log_likelihoods(cells[0]).T)


def _crossings(form: Quadratic, prior: Floats) -> Floats:
    """The observations at which two states are equally likely: the roots of a u^2 + b u + c, u = x - centre[i]."""
    i, j = np.triu_indices(len(prior), 1)
    constant = form.constant + log(prior)
    apart = form.centre[i] - form.centre[j]
    with np.errstate(all="ignore"):
        a = form.curvature[i] - form.curvature[j]
        b = form.slope[i] - form.slope[j] - 2 * form.curvature[j] * apart
        c = constant[i] - constant[j] - form.slope[j] * apart - form.curvature[j] * apart**2
        # This form of the roots never subtracts like numbers, and gives the one root that is left where a is 0.
        q = -(b + np.copysign(np.sqrt(b * b - 4 * a * c), b)) / 2
        roots = np.concatenate([form.centre[i] + q / a, form.centre[i] + c / q])
    return np.unique(roots[np.isfinite(roots)])


EXACT_WITHIN = 1e-9
BOUNDED_WITHIN = 1e-3
# Nodes this light in total are dropped even when there is room.
NEGLIGIBLE = 1e-13
# Once an exact answer is out of reach, narrower bounds are worth only this share of the budget.
BOUNDED_SHARE = 0.1
NODE_BYTES = 240e6
MOST_UNROLLED_STATES = 4


class _Nodes(NamedTuple):
    scores: Floats
    mass: Floats
    misses: Floats


class _Children(NamedTuple):
    scores: Floats
    weight: Floats
    child_of: Ints
    pointers: Ints


def exact_accuracy(task: Task, budget: float = costs.EXACT_BUDGET) -> Estimate | None:
    """The closed form, or else merged score vectors; None where neither reaches within the budget."""
    return closed_form(task) or merge_scores(task, budget)


def merge_scores(task: Task, budget: float, tolerance: float = BOUNDED_WITHIN) -> Estimate | None:
    """Certain bounds on the accuracy, or None as soon as they are on course to be wider than `tolerance`.

    This is Viterbi run on every possible sequence at once. Each step branches every node on every symbol,
    merges the children whose scores agree, drops the lightest, and hands the expected errors on to the rest.
    Where sequences stop by themselves, each step first counts the errors of those that stop after it.
    """
    n, final = len(task.source.states), task.source.final
    length = lengths.reach(task.source, task.length, 10 * NEGLIGIBLE)
    if task.decoder != VITERBI or budget < length * (costs.EXACT_STEP + n**3):
        return None
    if (symbols := joint_symbols(task.source, task.believed)) is None:
        return None
    log_B, B = _distinct_symbols(*symbols)
    log_A, A = scores_of(task.believed.transition), task.source.transition.copy()
    node_work = costs.exact_node(n, len(B))
    steps, ahead, B_at_end = task.mean_length, float(length), None
    if final is not None:
        A, B, B_at_end = going_on(A), B * (1 - final), B * final
        ahead = _most_steps_ahead(task.source, length)
        node_work *= 2
    # A node and its heir hold n + 2 rows of floats; each of its edges holds scores, pointers and hash slots.
    room = NODE_BYTES // (16 * n * (n + 2) + len(B) * (10 * n + 40))
    if room < 1:
        return None
    nodes = _Nodes(scores_of(task.believed.initial)[None], task.source.initial[None].copy(), np.zeros((1, n, n)))
    errors, dropped, spent, allowed = 0.0, 0.0, 0.0, budget
    for steps_left in range(length - 1, -1, -1):
        if B_at_end is not None:
            errors += _errors_at_end(nodes, task.believed, log_B, B_at_end)
        if not steps_left:
            # With free moves every survivor leads back to the winner, and all nodes merge into one.
            log_A, A = np.zeros((n, n)), np.eye(n)
        children = _branch(nodes, log_A, log_B, B)
        if children is None or math.isnan(errors):
            return None
        spent += costs.EXACT_STEP + len(nodes.mass) * node_work
        # The work that is left is spread evenly over the steps that are left.
        affordable = ((allowed - spent) / max(steps_left, 1) - costs.EXACT_STEP) / node_work
        keep = _heaviest(children.weight, int(max(1, min(room, affordable))), NEGLIGIBLE / length)
        # As a share of all steps: those that the dropped prefixes have taken, and the most that they can expect.
        to_come = min(steps_left, ahead)
        lost = float(children.weight[~keep].sum()) * ((length - steps_left + to_come) / steps)
        dropped += lost
        # The final width of the bounds, if later steps go on losing half as much as this one.
        forecast = dropped + lost * to_come / 2
        if forecast > tolerance:
            return None
        if forecast > EXACT_WITHIN:
            allowed = min(allowed, spent + BOUNDED_SHARE * budget + steps_left * costs.EXACT_STEP)
        nodes = _inherit(nodes, children, keep, A, B)
    # A dropped prefix could be wholly right or wholly wrong, so the error rate lies from `kept` to `most`.
    kept = min(1, (errors + float(nodes.misses[:, 0].sum())) / steps)
    most = min(1, kept + dropped)
    # The best guess is that the dropped prefixes decode as well as the others.
    guess = min(most, kept / (1 - dropped)) if dropped < 1 else most
    return Estimate(guess, kept, most, "exact" if dropped <= EXACT_WITHIN else "bounded")


def _most_steps_ahead(hmm: HMM, length: int) -> float:
    """The longest that a sequence is expected to last from any state."""
    _, transition = lengths.closed_chain(hmm)
    return float(chains.expected_visits(np.eye(len(transition)), transition, length)[:, :-1].sum(axis=1).max())


def _errors_at_end(nodes: _Nodes, believed: HMM, log_B: Floats, B: Floats) -> float:
    """Of the sequences that emit one more symbol and stop, with the chances B. NaN if some cannot be decoded."""
    n = len(believed.states)
    log_final = np.zeros(n) if believed.final is None else scores_of(believed.final)
    children = _branch(nodes, np.repeat(log_final[:, None], n, axis=1), log_B, B)
    if children is None:
        return math.nan
    return float(_inherit(nodes, children, children.weight > 0, np.eye(n), B).misses[:, 0].sum())


def _distinct_symbols(emission: Floats, scores: Floats) -> tuple[Floats, Floats]:
    """Scores and true probabilities, one row per symbol. Symbols that the decoder treats alike become one."""
    scores = scores.T
    top = scores.max(axis=1, keepdims=True)
    distinct, kind = np.unique(scores - np.where(np.isinf(top), 0, top), axis=0, return_inverse=True)
    probabilities = np.zeros(distinct.shape)
    np.add.at(probabilities, kind.ravel(), emission.T)
    return np.ascontiguousarray(distinct), probabilities


def _branch(nodes: _Nodes, log_A: Floats, log_B: Floats, B: Floats) -> _Children | None:
    """None if the source can produce observations that the decoding model holds impossible."""
    edges, n = len(nodes.mass) * len(B), len(log_A)
    slots = np.full(2 << edges.bit_length(), kernels.NO_NODE, np.int32)
    scores, weight = np.empty((edges, n)), np.empty(edges)
    child_of, pointers = np.empty(edges, np.int32), np.empty((edges, n), np.uint16)
    results = scores, weight, child_of, pointers
    count = kernels.branch(nodes.scores, nodes.mass, log_A, log_B, B, slots, *results, _states(n))
    return None if count == kernels.UNDECODABLE else _Children(scores[:count], weight[:count], child_of, pointers)


def _heaviest(weight: Floats, most: int, negligible: float) -> Flags:
    """Which children to keep: at most `most`, and none of a set that weighs under `negligible` in all."""
    keep = weight > negligible / max(len(weight), 1)
    if np.count_nonzero(keep) > most:
        cut = np.partition(weight, -most)[-most]
        keep = weight > cut
        keep[(weight == cut).nonzero()[0][: most - np.count_nonzero(keep)]] = True
    return keep


def _inherit(nodes: _Nodes, children: _Children, keep: Flags, A: Floats, B: Floats) -> _Nodes:
    kept, n = keep.nonzero()[0], len(A)
    place = np.full(len(keep), kernels.NO_NODE, np.int32)
    place[kept] = np.arange(len(kept))
    heirs = _Nodes(children.scores.take(kept, axis=0), np.zeros((len(kept), n)), np.zeros((len(kept), n, n)))
    edges = children.child_of, children.pointers, place
    kernels.inherit(nodes.mass, nodes.misses, A, B, *edges, heirs.mass, heirs.misses, np.empty(n), _states(n))
    return heirs


def _states(n: int) -> Sized:
    """A tuple's length is known when compiling, so few states get unrolled loops; more share one build."""
    return (0,) * n if n <= MOST_UNROLLED_STATES else np.empty(n)
