"""Ways to decode, and their losses on shared units: simulated trials, or blocks of data."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from hmmcos.arrays import Floats
from hmmcos.inference.decoders import VITERBI, Decoder
from hmmcos.intervals import Estimate
from hmmcos.model.hmm import HMM
from hmmcos.model.sequences import Sequences


class Variant(NamedTuple):
    """The columns that are observed, and the decoder. Of n channels, column n + c is a second observation of c."""

    columns: tuple[int, ...]
    decoder: Decoder = VITERBI

    @classmethod
    def unchanged(cls, hmm: HMM) -> "Variant":
        return cls(tuple(range(len(hmm.channels))))

    def model(self, hmm: HMM) -> HMM:
        n = len(hmm.channels)
        if self.columns == tuple(range(n)):
            return hmm
        # A second observation needs a name that no channel has.
        prefix = max((channel.name for channel in hmm.channels), key=len)
        channels = [
            hmm.channels[c] if c < n else hmm.channels[c - n].replace(name=f"{prefix}{c}") for c in self.columns
        ]
        return hmm.replace(channels=channels, fitted=None)

    def applied(self, hmm: HMM, data: Sequences) -> tuple[HMM, Sequences]:
        model = self.model(hmm)
        return model, data.columns(self.columns, model)


class Gain(NamedTuple):
    """With its 95% half-width, and the number of units behind it."""

    value: float
    margin: float
    units: int

    @property
    def low(self) -> float:
        return max(-1, self.value - self.margin)

    @property
    def high(self) -> float:
        return min(1, self.value + self.margin)


class Losses(ABC):
    @abstractmethod
    def __getitem__(self, variant: Variant) -> Floats:
        """A figure for each unit, whose mean is 1 minus the objective."""

    @abstractmethod
    def estimate(self, variant: Variant) -> Estimate: ...

    @abstractmethod
    def _margin(self, variant: Variant, other: Variant, leads: Floats) -> float:
        """The 95% half-width of the mean of `leads`, which are what `variant` gains on `other` in each unit."""

    def gain(self, variant: Variant, over: Variant) -> Gain:
        """On the units that both have had."""
        shared = min(len(self[variant]), len(self[over]))
        leads = self[over][:shared] - self[variant][:shared]
        return Gain(float(leads.mean().clip(-1, 1)), self._margin(variant, over, leads), shared)

    def ranks(self, ordered: Sequence[Variant], caution: float = 1) -> list[tuple[int, int]]:
        """The first and last place that each could have: after those clearly better, before those clearly worse."""
        first, last = [1] * len(ordered), [len(ordered)] * len(ordered)
        for better, worse in combinations(range(len(ordered)), 2):
            lead = self.gain(ordered[better], ordered[worse])
            if lead.value > caution * lead.margin:
                first[worse] += 1
                last[better] -= 1
        return list(zip(first, last, strict=True))


def unseen_share(leads: Floats) -> float:
    """While hardly any unit shows a difference, the share of units that still might: the rule of three."""
    return 3 / len(leads) * 0.5 ** int(np.count_nonzero(leads))
