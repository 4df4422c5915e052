"""What accuracy alone hides, by simulation: confusions, segments, spread, and the posterior decoder's gain."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from hmmcos.accuracy.confusion import Outcomes
from hmmcos.accuracy.exact.closed_form import is_memoryless
from hmmcos.accuracy.monte_carlo.rounds import affordable, spans
from hmmcos.accuracy.monte_carlo.task import Task, hits_by_trial
from hmmcos.arrays import Ints
from hmmcos.inference.decoders import POSTERIOR, VITERBI
from hmmcos.inference.viterbi import viterbi_paths
from hmmcos.intervals import Tally
from hmmcos.parallel import Workers

BUDGET = 1.2e9


@dataclass(frozen=True)
class Details:
    """A spread holds the accuracy of the middle 90% of single sequences. Without groups, `groups` is None."""

    trials: int
    states: Outcomes
    spread: tuple[float, float]
    groups: Outcomes | None
    group_spread: tuple[float, float] | None
    posterior_gain: float


def simulate_details(task: Task, workers: Workers) -> Details:
    hmm, length = task.source, task.length
    group_names, group_of = hmm.grouping()
    by_state, by_group = Outcomes.empty(hmm.states), Outcomes.empty(group_names)
    hits, group_hits, posterior_hits, tally = [], [], 0, Tally()
    trial_work = length * (8 + VITERBI.step_work(hmm) + POSTERIOR.step_work(hmm))
    stopping = affordable(BUDGET, trial_work, at_least=2)
    decode = partial(_decode, task, is_memoryless(hmm))
    for checkpoint in stopping.checkpoints():
        for _, blocks in workers.map(decode, spans(tally.trials, checkpoint, trial_work)):
            for states, path, offsets, right_by_posterior in blocks:
                by_state.add(states, path, offsets)
                hits.append(hits_by_trial(states, path, length))
                tally += Tally.of(hits[-1], length)
                posterior_hits += right_by_posterior
                if hmm.groups:
                    states, path = group_of[states], group_of[path]
                    by_group.add(states, path, offsets)
                    group_hits.append(hits_by_trial(states, path, length))
        if stopping.is_precise(task, tally):
            break
    return Details(
        tally.trials,
        by_state,
        _spread(hits, length),
        by_group if hmm.groups else None,
        _spread(group_hits, length) if hmm.groups else None,
        # Posterior decoding cannot be worse in expectation, so a negative difference is noise.
        posterior_gain=max(0, posterior_hits - tally.hits) / (tally.trials * length),
    )


def _decode(task: Task, memoryless: bool, span: tuple[int, int]) -> list[tuple[Ints, Ints, Ints, int]]:
    hmm, blocks = task.source, []
    for states, data in task.sampled(*span):
        path = viterbi_paths(hmm, data)
        best = path if memoryless else POSTERIOR.paths(hmm, data)
        blocks.append((states, path, data.offsets, int(np.count_nonzero(best == states))))
    return blocks


def _spread(hits: list[Ints], length: int) -> tuple[float, float]:
    low, high = np.quantile(np.concatenate(hits), [0.05, 0.95], method="inverted_cdf") / length
    return float(low), float(high)
