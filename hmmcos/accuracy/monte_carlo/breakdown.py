"""What accuracy alone hides, by simulation: confusions, segments, spread, and what other decoders would gain."""

from collections import Counter
from dataclasses import dataclass
from itertools import starmap
from typing import Self

import numpy as np

from hmmcos import costs
from hmmcos.accuracy.confusion import Outcomes
from hmmcos.accuracy.exact.closed_form import is_memoryless
from hmmcos.accuracy.monte_carlo.runner import Experiment, Stopping, run_trials
from hmmcos.accuracy.monte_carlo.task import Task, hits_by_trial
from hmmcos.arrays import Ints
from hmmcos.inference.decoders import POSTERIOR, VITERBI, Posterior
from hmmcos.intervals import Tally
from hmmcos.model.sequences import Sequences
from hmmcos.parallel import Workers

RIVALS = (POSTERIOR, Posterior(lag=0))


@dataclass(frozen=True)
class _Level:
    """Counts for states or for groups. `by_hits` says how many trials had each number of right steps."""

    outcomes: Outcomes
    by_hits: Counter[int]

    def __add__(self, other: "_Level") -> "_Level":
        return _Level(self.outcomes + other.outcomes, self.by_hits + other.by_hits)

    @classmethod
    def of(cls, labels: tuple[str, ...], states: Ints, path: Ints, offsets: Ints) -> "_Level":
        hits, trials = np.unique(hits_by_trial(states, path, int(offsets[1])), return_counts=True)
        by_hits = Counter(dict(zip(hits.tolist(), trials.tolist(), strict=True)))
        return cls(Outcomes.of(labels, states, path, offsets), by_hits)

    def spread(self, length: int) -> tuple[float, float]:
        hits, trials = np.array(sorted(self.by_hits.items())).T
        low, high = np.quantile(hits, [0.05, 0.95], method="inverted_cdf", weights=trials) / length
        return float(low), float(high)


@dataclass(frozen=True, repr=False)
class Details:
    """A spread holds the accuracy of the middle 90% of single sequences. Without groups, `groups` is None."""

    length: int
    tally: Tally
    levels: list[_Level]
    rival_hits: Ints

    def __add__(self, other: "Details") -> "Details":
        levels = [ours + theirs for ours, theirs in zip(self.levels, other.levels, strict=True)]
        return Details(self.length, self.tally + other.tally, levels, self.rival_hits + other.rival_hits)

    def __repr__(self) -> str:
        return f"<Details of {self.trials:,} trials: .states, .groups, .spread, .group_spread>"

    @property
    def trials(self) -> int:
        return self.tally.trials

    @property
    def states(self) -> Outcomes:
        return self.levels[0].outcomes

    @property
    def groups(self) -> Outcomes | None:
        return self.levels[1].outcomes if len(self.levels) > 1 else None

    @property
    def spread(self) -> tuple[float, float]:
        return self.levels[0].spread(self.length)

    @property
    def group_spread(self) -> tuple[float, float] | None:
        return self.levels[1].spread(self.length) if len(self.levels) > 1 else None

    @property
    def posterior_gain(self) -> float:
        """Over Viterbi. Smoothing cannot be worse in expectation, so a negative difference is noise."""
        return max(0, self._gain(0))

    @property
    def filtering_gain(self) -> float:
        """Over Viterbi, so usually negative."""
        return min(self._gain(1), self.posterior_gain)

    def _gain(self, rival: int) -> float:
        return (int(self.rival_hits[rival]) - self.tally.hits) / (self.trials * self.length)


@dataclass(frozen=True)
class _Breakdown(Experiment[Details]):
    task: Task
    memoryless: bool

    @property
    def trial_work(self) -> float:
        decoding = sum(decoder.step_work(self.task.source) for decoder in (VITERBI, *RIVALS))
        return self.task.length * (2 * costs.SAMPLED_STEP + decoding)

    @property
    def chunk_trials(self) -> int:
        """Each chunk scans a whole confusion matrix."""
        return max(super().chunk_trials, int(10 * self.task.source.transition.size / self.trial_work))

    def nothing(self) -> Details:
        hmm = self.task.source
        labels = [hmm.states, hmm.grouping()[0]] if hmm.groups else [hmm.states]
        levels = [_Level(Outcomes.empty(names), Counter()) for names in labels]
        return Details(self.task.length, Tally(), levels, np.zeros(len(RIVALS), np.int64))

    def run(self, first: int, stop: int) -> Details:
        return sum(starmap(self._details, self.task.sampled(first, stop)), self.nothing())

    def _details(self, states: Ints, data: Sequences) -> Details:
        hmm, length = self.task.source, self.task.length
        path = VITERBI.paths(hmm, data)
        levels = [_Level.of(hmm.states, states, path, data.offsets)]
        if hmm.groups:
            groups, group_of = hmm.grouping()
            levels.append(_Level.of(groups, group_of[states], group_of[path], data.offsets))
        rivals = (path if self.memoryless else rival.paths(hmm, data) for rival in RIVALS)
        rival_hits = np.array([np.count_nonzero(states == rival) for rival in rivals])
        return Details(length, Tally.of(hits_by_trial(states, path, length), length), levels, rival_hits)

    def continued(self, found: Details, stopping: Stopping) -> Self | None:
        return self if self.task.continued(found.tally, stopping) else None


def simulate_details(task: Task, workers: Workers) -> Details:
    breakdown = _Breakdown(task, is_memoryless(task.source))
    [details] = run_trials([breakdown], Stopping.within(costs.BREAKDOWN_BUDGET, breakdown.trial_work, 1), workers)
    return details
