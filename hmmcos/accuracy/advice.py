"""Ranks changes to the sensors or the decoder by what they gain, all tried on the same trials."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile

import numpy as np

from hmmcos import costs
from hmmcos.accuracy.exact.survivors import exact_accuracy
from hmmcos.accuracy.monte_carlo.rare_states import episodes, occupancy, unseen_scatter
from hmmcos.accuracy.monte_carlo.rounds import PRECISION, affordable, spans
from hmmcos.accuracy.monte_carlo.simulation import Stopping
from hmmcos.accuracy.monte_carlo.task import Task, hits_by_trial
from hmmcos.arrays import Floats, Ints
from hmmcos.errors import InputError, choices_hint
from hmmcos.inference.decoders import POSTERIOR, VITERBI, Decoder
from hmmcos.intervals import Z95, Estimate, margin_of_mean
from hmmcos.model.hmm import HMM
from hmmcos.model.sequences import Sequences
from hmmcos.parallel import Workers, threads

BUDGET = 2e10
FEWEST_TRIALS, MOST_TRIALS = 8, 4_000_000
TRIAL_OVERHEAD = 400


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


@dataclass
class _Variant:
    """A way to decode some columns of the doubled readings, with its loss in each trial so far."""

    change: str
    channel: str | None
    model: HMM
    columns: list[int]
    decoder: Decoder = VITERBI
    losses: Floats = field(default_factory=lambda: np.empty(0))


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
    with threads(jobs) as workers:
        _compare(task, goal, unchanged, variants, precision, workers, progress)
    exact = exact_accuracy(Task(hmm, hmm, length), costs.EXACT_BUDGET / 8) if objective == "overall" else None
    loss, margin = min(1, float(unchanged.losses.mean())), _margin(unchanged.losses, goal)
    baseline = exact or Estimate(loss, max(0, loss - margin), min(1, loss + margin), "simulated")
    return Advice(baseline, _ranked(unchanged, variants, goal))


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


def _compare(
    task: Task,
    goal: _Objective,
    unchanged: _Variant,
    variants: list[_Variant],
    precision: float,
    workers: Workers,
    progress: Callable[[float], None],
) -> None:
    """Add to the variants' losses in rounds; one whose gain is precise enough sits the rest out."""
    budget, fewest = BUDGET, affordable(BUDGET / 2, _trial_work(task, [unchanged, *variants]), FEWEST_TRIALS).fewest
    for checkpoint in Stopping(MOST_TRIALS, precision, fewest).checkpoints():
        tried, done = [unchanged, *variants], len(unchanged.losses)
        work = _trial_work(task, tried)
        stop = min(checkpoint, max(FEWEST_TRIALS, done + int(budget / work)))
        if not variants or stop <= done:
            return
        parts = []
        for (first, last), losses in workers.map(partial(_try, task, goal, tried), spans(done, stop, work)):
            parts.append(losses)
            progress((last - first) * work)
        for variant, losses in zip(tried, np.concatenate(parts, axis=1), strict=True):
            variant.losses = np.concatenate([variant.losses, losses])
        budget -= (stop - done) * work
        variants = [variant for variant in variants if _margin(_lead(variant, unchanged), goal) > precision]


def _trial_work(task: Task, variants: list[_Variant]) -> float:
    decoding = sum(4 + variant.decoder.step_work(variant.model) for variant in variants)
    return task.length * (4 + 2 * len(task.source.channels) + decoding) + TRIAL_OVERHEAD * len(variants)


def _try(task: Task, goal: _Objective, variants: list[_Variant], span: tuple[int, int]) -> Floats:
    """losses[variant, trial]"""

    def losses(variant: _Variant, states: Ints, data: Sequences) -> Floats:
        readings = Sequences(data.observations.take(variant.columns, axis=1), data.offsets)
        return goal.losses(states, variant.decoder.paths(variant.model, readings))

    return np.hstack([[losses(variant, *block) for variant in variants] for block in task.sampled(*span)])


def _lead(variant: _Variant, other: _Variant) -> Floats:
    """What `variant` gains on `other` in each trial that both have had."""
    shared = min(len(variant.losses), len(other.losses))
    return other.losses[:shared] - variant.losses[:shared]


def _margin(values: Floats, goal: _Objective) -> float:
    """The 95% half-width of the mean. While hardly any trial differs from 0, the rule of three is added."""
    unseen = 3 / len(values) * 0.5 ** int(np.count_nonzero(values))
    return math.hypot(margin_of_mean(values), goal.doubt(len(values))) + unseen


def _ranked(unchanged: _Variant, variants: list[_Variant], goal: _Objective) -> list[Change]:
    def tied(first: _Variant, second: _Variant) -> bool:
        lead = _lead(first, second)
        return abs(float(lead.mean())) <= _margin(lead, goal)

    def ties(variant: _Variant, others: Sequence[_Variant]) -> int:
        return sum(1 for _ in takewhile(partial(tied, variant), others))

    changes, ordered = [], sorted(variants, key=lambda variant: -_lead(variant, unchanged).mean())
    for i, variant in enumerate(ordered):
        gains = _lead(variant, unchanged)
        gain, margin = float(gains.mean()), _margin(gains, goal)
        figures = np.clip([gain, gain - margin, gain + margin], -1, 1).tolist()
        places = i + 1 - ties(variant, ordered[:i][::-1]), i + 1 + ties(variant, ordered[i + 1 :])
        changes.append(Change(variant.change, variant.channel, figures[0], figures[1], figures[2], *places, len(gains)))
    return changes
