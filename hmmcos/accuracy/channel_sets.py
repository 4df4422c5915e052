"""The best few channels: the search for them, and figures that being chosen has not inflated."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import NormalDist

import numpy as np

from hmmcos import costs
from hmmcos.accuracy.losses import FEWEST_TRIALS, Losses, MeasuredLosses, SimulatedLosses, Variant
from hmmcos.arrays import Flags
from hmmcos.intervals import Z95, Estimate

MOST_SWAPS = 10
USUAL_SWAPS = 3

LossesOf = Callable[[Sequence[Variant]], Iterable[float]]


@dataclass(frozen=True)
class Search:
    """For `keep` of so many `channels`, where the budget allows `affordable` sets to be tried."""

    channels: int
    keep: int
    affordable: float

    @property
    def possible_sets(self) -> int:
        return math.comb(self.channels, self.keep)

    @property
    def sets_to_try(self) -> int:
        """For a greedy search, a guess."""
        moves = min(self.keep, self.channels - self.keep)
        greedy = moves * self.channels + USUAL_SWAPS * self.keep * (self.channels - self.keep)
        if self.possible_sets <= max(self.affordable, greedy, 1):
            return self.possible_sets
        return greedy

    @property
    def is_exhaustive(self) -> bool:
        return self.sets_to_try == self.possible_sets

    def run(self, losses_of: LossesOf) -> list[Variant]:
        """The sets of the right size that were tried, best first."""
        tried: dict[Variant, float] = {}

        def best_of(sets: Iterable[Iterable[int]]) -> set[int]:
            variants = [Variant(tuple(sorted(columns))) for columns in sets]
            new = [variant for variant in variants if variant not in tried]
            if new:
                tried.update(zip(new, losses_of(new), strict=True))
            return set(min(variants, key=tried.__getitem__).columns)

        if self.is_exhaustive:
            best_of(combinations(range(self.channels), self.keep))
        else:
            self._greedily(best_of)
        return sorted((variant for variant in tried if len(variant.columns) == self.keep), key=tried.__getitem__)

    def _greedily(self, best_of: Callable[[Iterable[set[int]]], set[int]]) -> None:
        """Adds the best channel to none, or drops the worst from all, whichever is the shorter way; then swaps."""
        every = set(range(self.channels))
        chosen = set() if 2 * self.keep <= self.channels else every
        while len(chosen) < self.keep:
            chosen = best_of(chosen | {added} for added in sorted(every - chosen))
        while len(chosen) > self.keep:
            chosen = best_of(chosen - {dropped} for dropped in sorted(chosen))
        for _ in range(MOST_SWAPS):
            swaps = [chosen - {dropped} | {added} for dropped in sorted(chosen) for added in sorted(every - chosen)]
            swapped = best_of([chosen, *swaps])
            if swapped == chosen:
                return
            chosen = swapped


MOST_SETS = 20
# Trying every set is worth it only if each gets this many simulated steps.
STEPS_TO_SCREEN = 30_000
CHOICE_FOLDS = 5


@dataclass(frozen=True, repr=False)
class ChannelSet(Estimate):
    """The accuracy with only these `channels`. Ties put its place anywhere from `rank` to `last_rank`.

    `raw_accuracy` makes no allowance for having been chosen, and `model_accuracy` is what the model expects.
    """

    channels: list[str]
    rank: int
    last_rank: int
    raw_accuracy: float
    model_accuracy: float

    def __repr__(self) -> str:
        return f"<ChannelSet {self.channels}: accuracy {self.accuracy:.2%}, {self.low:.2%} to {self.high:.2%}>"

    @property
    def tied(self) -> bool:
        return self.rank != self.last_rank


def choose_by_model(losses: SimulatedLosses, keep: int) -> tuple[list[ChannelSet], Search]:
    """The search has trials of its own, and the best sets that it finds are then compared on fresh ones."""
    hmm = losses.hmm
    trial_work = losses.work(Variant(tuple(range(keep))))
    fewest = max(FEWEST_TRIALS, STEPS_TO_SCREEN // losses.length)
    search = Search(len(hmm.channels), keep, costs.CHOOSING_BUDGET / (costs.model_setup(hmm) + fewest * trial_work))
    trials = max(fewest, int(costs.CHOOSING_BUDGET / search.sets_to_try / trial_work))

    def screened(variants: Sequence[Variant]) -> Iterable[float]:
        if search.possible_sets <= MOST_SETS and search.is_exhaustive:
            return [0] * len(variants)  # all of them are compared in any case
        return losses.roughly(variants, trials)

    best = search.run(screened)[:MOST_SETS]
    losses.measure([*best, Variant.unchanged(hmm)], costs.CHOOSING_BUDGET, skip=trials)

    def in_order(units: Flags | slice) -> list[Variant]:
        return sorted(best, key=lambda variant: losses[variant][units].mean())

    return _ranked(in_order, losses, losses), search


def choose_by_data(simulated: SimulatedLosses, losses: MeasuredLosses, keep: int) -> tuple[list[ChannelSet], Search]:
    hmm = simulated.hmm
    search = Search(len(hmm.channels), keep, costs.ADVICE_BUDGET / losses.work(Variant(tuple(range(keep)))))

    def in_order(blocks: Flags | slice) -> list[Variant]:
        def measured(variants: Sequence[Variant]) -> list[float]:
            losses.measure(variants)
            return [float(losses[variant][blocks].mean()) for variant in variants]

        return search.run(measured)[:MOST_SETS]

    simulated.measure([*in_order(slice(None)), Variant.unchanged(hmm)], costs.SIDE_FIGURE_SHARE * costs.CHOOSING_BUDGET)
    return _ranked(in_order, losses, simulated), search


def _ranked(
    in_order: Callable[[Flags | slice], list[Variant]], losses: Losses, simulated: SimulatedLosses
) -> list[ChannelSet]:
    """`in_order` gives the best sets by some of the units.

    The best of many sets is partly the luckiest. So the choice is cross-validated: each part of the units is scored
    by the set that the other parts choose, and no set is credited with more than that.
    """
    best = in_order(slice(None))
    units = len(losses[best[0]])
    fold_of = np.arange(units) * CHOICE_FOLDS // units
    held_out_loss = 0.0
    for fold in np.unique(fold_of):
        chosen = in_order(fold_of != fold)[0]
        held_out_loss += float(losses[chosen][fold_of == fold].sum())
    held_out_loss /= units
    # Hsu's comparisons with the best: the truly best set is among those tied for first, 19 times in 20.
    rivals = max(1, len(best) - 1)
    caution = max(1, NormalDist().inv_cdf(1 - 0.05 / rivals) / Z95)
    sets = []
    for variant, ranks in zip(best, losses.ranks(best, caution), strict=True):
        raw = losses.estimate(variant)
        luck = max(0, held_out_loss - float(losses[variant].mean()))
        raw_rates = raw.error_rate, raw.fewest_errors, raw.most_errors
        error_rate, fewest, most = (min(1, rate + luck) for rate in raw_rates)
        names = [simulated.hmm.channels[c].name for c in variant.columns]
        by_model = simulated.estimate(variant).accuracy
        sets.append(ChannelSet(error_rate, fewest, most, raw.method, names, *ranks, raw.accuracy, by_model))
    return sets
