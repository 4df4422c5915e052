"""The search for the best few channels: every set where that is affordable, and otherwise greedy with swaps."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations

from hmmcos.accuracy.advice.losses import Variant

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
        return self.possible_sets if self.possible_sets <= max(self.affordable, greedy, 1) else greedy

    @property
    def is_exhaustive(self) -> bool:
        return self.sets_to_try == self.possible_sets

    def run(self, losses_of: LossesOf) -> list[Variant]:
        """The sets of the right size that were tried, best first."""
        tried: dict[Variant, float] = {}

        def best_of(sets: Iterable[Iterable[int]]) -> set[int]:
            variants = [Variant(tuple(sorted(columns))) for columns in sets]
            if new := [variant for variant in variants if variant not in tried]:
                tried.update(zip(new, losses_of(new), strict=True))
            return set(min(variants, key=tried.__getitem__).columns)

        if self.is_exhaustive:
            best_of(combinations(range(self.channels), self.keep))
        else:
            self._climb(best_of)
        return sorted((variant for variant in tried if len(variant.columns) == self.keep), key=tried.__getitem__)

    def _climb(self, best_of: Callable[[Iterable[set[int]]], set[int]]) -> None:
        """Adds the best channel to none, or drops the worst from all, whichever is the shorter way; then swaps."""
        every = set(range(self.channels))
        chosen = set() if 2 * self.keep <= self.channels else every
        while len(chosen) != self.keep:
            chosen = best_of(chosen ^ {c} for c in sorted(chosen if len(chosen) > self.keep else every - chosen))
        for _ in range(MOST_SWAPS):
            swaps = [chosen ^ {out, into} for out in sorted(chosen) for into in sorted(every - chosen)]
            before, chosen = chosen, best_of([chosen, *swaps])
            if chosen == before:
                return
