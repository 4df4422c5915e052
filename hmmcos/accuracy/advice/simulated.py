"""Variants tried on the same samples of the model."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from hmmcos import costs
from hmmcos.accuracy.advice.losses import Losses, Variant, unseen_share
from hmmcos.accuracy.advice.objectives import Objective
from hmmcos.accuracy.monte_carlo.rare_states import episodes, occupancy, unseen_scatter
from hmmcos.accuracy.monte_carlo.runner import FIRST_CHECKPOINT, Experiment, PerTrial, Stopping, run_trials
from hmmcos.accuracy.monte_carlo.task import Task, hits_by_trial
from hmmcos.arrays import Floats, Ints
from hmmcos.errors import InputError
from hmmcos.intervals import Z95, Estimate, around, margin_of_mean
from hmmcos.model.hmm import HMM
from hmmcos.model.sequences import Sequences
from hmmcos.parallel import threads

FEWEST_TRIALS, MOST_TRIALS = 8, 4_000_000


@dataclass(frozen=True)
class Simulator:
    """How advice samples a model, and scores each trial."""

    hmm: HMM
    length: int
    objective: Objective
    precision: float
    seed: int
    jobs: int | None
    progress: Callable[[float], None]

    def precisely(
        self, variants: Sequence[Variant], budget: float, against: Variant | None = None, skip: int = 0
    ) -> Losses:
        """Until each loss, or else each gain `against` that variant, is known to the precision."""
        comparison = self._comparison(variants, against, budget, skip)
        first_round = Stopping.within(budget / 2, comparison.trial_work, FEWEST_TRIALS)
        most = MOST_TRIALS if first_round.trials > FIRST_CHECKPOINT else first_round.trials
        return self._run(comparison, Stopping(most, self.precision, first_round.fewest))

    def roughly(self, variants: Sequence[Variant], trials: int) -> Losses:
        return self._run(self._comparison(variants, None, math.inf, 0), Stopping(trials))

    def decoding_work(self, variant: Variant) -> float:
        """In one trial."""
        step = costs.SAMPLED_STEP + variant.decoder.step_work(variant.model(self.hmm))
        return self.length * step + costs.PER_TRIAL_FIGURE

    def losses(self, variant: Variant, states: Ints, data: Sequences) -> Floats:
        """For each trial, a figure whose expectation is 1 minus the objective."""
        path = variant.decoder.paths(*variant.applied(self.hmm, data))
        if self.objective.balanced:
            return (self._weights[states] * (path != states)).reshape(-1, self.length).mean(axis=1)
        if self.objective.by_group:
            _, group_of = self.hmm.grouping()
            states, path = group_of[states], group_of[path]
        return 1 - hits_by_trial(states, path, self.length) / self.length

    def margin(self, values: Floats) -> float:
        """The 95% half-width of their mean, allowing for rare states that the trials have hardly met."""
        trials = len(values)
        if self.objective.balanced:
            doubt = float(np.mean(3 / np.maximum(3, trials * self._episodes)))  # the rule of three on each recall
        else:
            doubt = Z95 * math.sqrt(unseen_scatter(self.hmm, self.length, trials)) / trials
        return math.hypot(margin_of_mean(values), doubt) + unseen_share(values)

    @cached_property
    def _shares(self) -> Floats:
        return occupancy(self.hmm, self.length)

    @cached_property
    def _episodes(self) -> Floats:
        return episodes(self.hmm, self.length)[0][self._shares > 0]

    @cached_property
    def _weights(self) -> Floats:
        """An error weighs by the rarity of its state, so that each state counts alike."""
        return 1 / (np.maximum(self._shares, 1e-100) * np.count_nonzero(self._shares))

    def _comparison(
        self, variants: Sequence[Variant], against: Variant | None, budget: float, skip: int
    ) -> "_Comparison":
        source, n = self.hmm, len(self.hmm.channels)
        if any(max(variant.columns) >= n for variant in variants):
            try:
                source = Variant(tuple(range(2 * n))).model(self.hmm)
            except InputError as error:
                raise InputError(f"advise observes every channel twice, and then {error}") from None
        tried = {variant: self.decoding_work(variant) for variant in ([against, *variants] if against else variants)}
        return _Comparison(self, Task(source, source, self.length, seed=self.seed), tried, against, budget, skip)

    def _run(self, comparison: "_Comparison", stopping: Stopping) -> Losses:
        with threads(self.jobs) as workers:
            [found] = run_trials([comparison], stopping, workers, progress=self.progress)
        return _SimulatedLosses(self, {variant: found[variant] for variant in comparison.tried})


@dataclass(frozen=True)
class _SimulatedLosses(Losses):
    simulator: Simulator
    by_variant: dict[Variant, Floats]

    def __getitem__(self, variant: Variant) -> Floats:
        return self.by_variant[variant]

    def estimate(self, variant: Variant) -> Estimate:
        return Estimate(*around(float(self[variant].mean()), self.simulator.margin(self[variant])), "simulated")

    def _margin(self, variant: Variant, other: Variant, leads: Floats) -> float:
        return self.simulator.margin(leads)


@dataclass(frozen=True)
class _Comparison(Experiment[PerTrial]):
    """Each variant's loss in each trial after the first `skip`.

    `tried` has each variant's work in a trial, and `budget` is what was left when `trials` had been run.
    """

    simulator: Simulator
    task: Task
    tried: dict[Variant, float]
    against: Variant | None
    budget: float
    skip: int
    trials: int = 0

    @property
    def trial_work(self) -> float:
        sampling = costs.SAMPLED_STEP + 2 * len(self.task.source.channels)
        return self.task.length * sampling + sum(self.tried.values())

    @property
    def chunk_trials(self) -> int:
        """Each chunk builds every variant's model again."""
        setup = len(self.tried) * costs.model_setup(self.simulator.hmm)
        return max(super().chunk_trials, math.ceil(10 * setup / self.trial_work))

    def nothing(self) -> PerTrial:
        return PerTrial()

    def run(self, first: int, stop: int) -> PerTrial:
        blocks = self.task.sampled(self.skip + first, self.skip + stop)
        table = np.hstack([[self.simulator.losses(variant, *block) for variant in self.tried] for block in blocks])
        return PerTrial(stop - first, {first: dict(zip(self.tried, table, strict=True))})

    def continued(self, found: PerTrial, stopping: Stopping) -> Self | None:
        """A variant whose gain is precise enough sits the rest out. With nothing to gain on, all go on together."""
        baseline = found[self.against] if self.against else 0
        doubtful = {
            variant
            for variant in self.tried
            if variant != self.against and self.simulator.margin(baseline - found[variant]) > (stopping.precision or 0)
        }
        tried = {v: work for v, work in self.tried.items() if v in doubtful or self.against in (v, None)}
        budget = self.budget - (found.trials - self.trials) * self.trial_work
        rest = replace(self, tried=tried, budget=budget, trials=found.trials)
        # A round adds at most half as many trials again.
        return rest if doubtful and found.trials / 2 * rest.trial_work <= budget else None
