"""Ranks changes to the sensors or the decoder by what they gain, all tried on the same trials."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from typing import Self

import numpy as np

from hmmcos import costs
from hmmcos.accuracy.exact.survivors import exact_accuracy
from hmmcos.accuracy.monte_carlo.rare_states import episodes, occupancy, unseen_scatter
from hmmcos.accuracy.monte_carlo.runner import FIRST_CHECKPOINT, PRECISION, Experiment, PerTrial, Stopping, run_trials
from hmmcos.accuracy.monte_carlo.task import Task, hits_by_trial
from hmmcos.arrays import Floats, Ints
from hmmcos.errors import InputError, choices_hint
from hmmcos.inference.decoders import POSTERIOR, VITERBI, Decoder
from hmmcos.intervals import Z95, Estimate, margin_of_mean
from hmmcos.model.hmm import HMM
from hmmcos.model.sequences import Sequences
from hmmcos.parallel import threads

FEWEST_TRIALS, MOST_TRIALS = 8, 4_000_000


@dataclass(frozen=True)
class Change:
    """`change` is "drop", "repeat" or "posterior". Ties put its place anywhere from `rank` to `last_rank`."""

    change: str
    channel: str | None
    gain: float
    low: float
    high: float
    rank: int
    last_rank: int
    trials: int

    @property
    def tied(self) -> bool:
        return self.rank < self.last_rank


@dataclass(frozen=True)
class Advice:
    """`baseline` is the objective as the model stands, and `changes` has the best first."""

    baseline: Estimate
    changes: list[Change]


@dataclass(frozen=True)
class _Overall:
    hmm: HMM
    length: int

    def losses(self, states: Ints, path: Ints) -> Floats:
        """For each trial, a figure whose expectation is 1 minus the objective."""
        return 1 - hits_by_trial(states, path, self.length) / self.length

    def doubt(self, trials: int) -> float:
        """What rare states add to a margin."""
        return Z95 * math.sqrt(unseen_scatter(self.hmm, self.length, trials)) / trials


class _Balanced:
    """An error weighs by the rarity of its state, so that each state counts alike."""

    def __init__(self, hmm: HMM, length: int) -> None:
        shares = occupancy(hmm, length)
        self.length, self.episodes = length, episodes(hmm, length)[0][shares > 0]
        self.weights = 1 / (np.maximum(shares, 1e-100) * len(self.episodes))

    def losses(self, states: Ints, path: Ints) -> Floats:
        return (self.weights[states] * (path != states)).reshape(-1, self.length).mean(axis=1)

    def doubt(self, trials: int) -> float:
        """The rule of three on each state's recall."""
        return float(np.mean(3 / np.maximum(3, trials * self.episodes)))


_Objective = _Overall | _Balanced
OBJECTIVES: dict[str, type[_Objective]] = {"overall": _Overall, "balanced": _Balanced}


@dataclass(frozen=True, eq=False)
class _Variant:
    """A way to decode some columns of the doubled observations."""

    change: str
    channel: str | None
    model: HMM
    columns: list[int]
    decoder: Decoder = VITERBI


def advise(
    hmm: HMM,
    length: int = 1000,
    objective: str = "overall",
    *,
    precision: float = PRECISION,
    seed: int = 0,
    jobs: int | None = None,
    progress: Callable[[float], None] = lambda work: None,
) -> Advice:
    """Each change is tried until its gain is known to `precision`, or the work budget is spent."""
    if objective not in OBJECTIVES:
        raise InputError(f"there is no objective {objective!r}; {choices_hint(objective, OBJECTIVES)}")
    present = list(range(len(hmm.channels)))
    try:
        doubled = _reading(hmm, present * 2)
    except InputError as error:
        raise InputError(f"advise reads every channel twice, and then {error}") from None
    task, goal = Task(doubled, doubled, length, seed=seed), OBJECTIVES[objective](hmm, length)
    unchanged, variants = _Variant("", None, hmm, present), _variants(hmm)
    comparison = _Comparison(task, goal, unchanged, variants, costs.ADVICE_BUDGET)
    first_round = Stopping.within(costs.ADVICE_BUDGET / 2, comparison.trial_work, FEWEST_TRIALS)
    most = MOST_TRIALS if first_round.trials > FIRST_CHECKPOINT else first_round.trials
    with threads(jobs) as workers:
        [losses] = run_trials([comparison], Stopping(most, precision, first_round.fewest), workers, progress=progress)
    exact = exact_accuracy(Task(hmm, hmm, length), costs.EXACT_BUDGET / 8) if objective == "overall" else None
    loss, margin = min(1, float(losses[unchanged].mean())), _margin(losses[unchanged], goal)
    baseline = exact or Estimate(loss, max(0, loss - margin), min(1, loss + margin), "simulated")
    return Advice(baseline, _ranked(losses, unchanged, variants, goal))


def _reading(hmm: HMM, channels: Sequence[int]) -> HMM:
    """The model that reads these of its channels, each time independently."""
    return hmm.replace(channels=[hmm.channels[c].replace(name=str(i)) for i, c in enumerate(channels)])


def _variants(hmm: HMM) -> list[_Variant]:
    present = list(range(len(hmm.channels)))
    variants = [_Variant("posterior", None, hmm, present, POSTERIOR)]
    for c, channel in enumerate(hmm.channels):
        variants.append(_Variant("repeat", channel.name, _reading(hmm, [*present, c]), [*present, len(present) + c]))
        if rest := present[:c] + present[c + 1 :]:
            variants.append(_Variant("drop", channel.name, _reading(hmm, rest), rest))
    return variants


@dataclass(frozen=True)
class _Comparison(Experiment[PerTrial]):
    """Each variant's loss in each trial. `budget` is what was left when `trials` had been run."""

    task: Task
    goal: _Objective
    unchanged: _Variant
    variants: list[_Variant]
    budget: float
    trials: int = 0

    @property
    def trial_work(self) -> float:
        tried = [self.unchanged, *self.variants]
        decoding = sum(costs.SAMPLED_STEP + variant.decoder.step_work(variant.model) for variant in tried)
        sampling = costs.SAMPLED_STEP + 2 * len(self.task.source.channels)
        return self.task.length * (sampling + decoding) + costs.PER_TRIAL_FIGURE * len(tried)

    def nothing(self) -> PerTrial:
        return PerTrial()

    def run(self, first: int, stop: int) -> PerTrial:
        def losses(variant: _Variant, states: Ints, data: Sequences) -> Floats:
            observed = data.columns(variant.columns, variant.model)
            return self.goal.losses(states, variant.decoder.paths(variant.model, observed))

        tried = [self.unchanged, *self.variants]
        table = np.hstack([[losses(variant, *block) for variant in tried] for block in self.task.sampled(first, stop)])
        return PerTrial(stop - first, {first: dict(zip(tried, table, strict=True))})

    def continued(self, found: PerTrial, stopping: Stopping) -> Self | None:
        """A variant whose gain is precise enough sits the rest out."""
        baseline, budget = found[self.unchanged], self.budget - (found.trials - self.trials) * self.trial_work
        doubtful = [v for v in self.variants if _margin(baseline - found[v], self.goal) > (stopping.precision or 0)]
        rest = replace(self, variants=doubtful, budget=budget, trials=found.trials)
        # A round adds at most half as many trials again.
        return rest if doubtful and found.trials / 2 * rest.trial_work <= budget else None


def _margin(values: Floats, goal: _Objective) -> float:
    """The 95% half-width of the mean. While hardly any trial differs from 0, the rule of three is added."""
    unseen = 3 / len(values) * 0.5 ** int(np.count_nonzero(values))
    return math.hypot(margin_of_mean(values), goal.doubt(len(values))) + unseen


def _ranked(found: PerTrial, unchanged: _Variant, variants: list[_Variant], goal: _Objective) -> list[Change]:
    losses = {variant: found[variant] for variant in (unchanged, *variants)}

    def lead_of(variant: _Variant, other: _Variant) -> Floats:
        """What `variant` gains on `other` in each trial that both have had."""
        shared = min(len(losses[variant]), len(losses[other]))
        return losses[other][:shared] - losses[variant][:shared]

    def tied(first: _Variant, second: _Variant) -> bool:
        lead = lead_of(first, second)
        return abs(float(lead.mean())) <= _margin(lead, goal)

    def ties(variant: _Variant, others: Sequence[_Variant]) -> int:
        return sum(1 for _ in takewhile(partial(tied, variant), others))

    changes, ordered = [], sorted(variants, key=lambda variant: -lead_of(variant, unchanged).mean())
    for i, variant in enumerate(ordered):
        gains = lead_of(variant, unchanged)
        gain, margin = float(gains.mean()), _margin(gains, goal)
        figures = np.clip([gain, gain - margin, gain + margin], -1, 1).tolist()
        places = i + 1 - ties(variant, ordered[:i][::-1]), i + 1 + ties(variant, ordered[i + 1 :])
        changes.append(Change(variant.change, variant.channel, figures[0], figures[1], figures[2], *places, len(gains)))
    return changes
