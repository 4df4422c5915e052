"""A model together with what its file says beyond the probabilities."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from hmmcos.arrays import Floats
from hmmcos.model import chains
from hmmcos.model.hmm import HMM

Setting = Mapping[str, float | int | str]


@dataclass(frozen=True)
class CosineRule:
    """Which vectors are compared, and in which order their pairs are listed."""

    over: str = "rows"
    entries: str = "normalized"
    order: str = "lexical"


COSINE_CHOICES = {
    "over": ("rows", "columns"),
    "entries": ("normalized", "as-written"),
    "order": ("lexical", "adjacent"),
}


@dataclass(frozen=True)
class Erratum:
    """A published figure that does not follow from the matrix: what does follow, and why."""

    actual: float
    reason: str


@dataclass(frozen=True)
class Published:
    """Figures by the name of their column. `cosine_order` is the order in which the pairs were printed."""

    figures: Mapping[str, float]
    errata: Mapping[str, Erratum]
    cosine_order: str


@dataclass(frozen=True, slots=True)
class Scenario:
    """A model with what its file says beyond the probabilities. `family` tells how a random one was drawn."""

    model: HMM
    as_written: Sequence[Floats] | None = None
    cosine: CosineRule = field(default_factory=CosineRule)
    published: Published | None = None
    starts_stationary: bool = False
    assumed_uniform: bool = False
    family: Setting = field(default_factory=dict)

    @property
    def cosine_entries(self) -> Sequence[Floats] | None:
        """What stands in for the channels' emission matrices in the cosines, if anything does."""
        return self.as_written if self.cosine.entries == "as-written" else None

    def with_stay(self, stay: float) -> "Scenario":
        initial = "stationary" if self.starts_stationary else self.model.initial
        model = self.model.replace(transition=chains.sticky(len(self.model.states), stay), initial=initial)
        return replace(self, model=model, published=None, assumed_uniform=False)

    def with_noise(self, noise: float) -> "Scenario":
        """With chance `noise`, an observation is replaced by a symbol drawn uniformly."""
        if not noise:
            return self
        channels = [channel.with_noise(noise) for channel in self.model.channels]
        return replace(self, model=self.model.replace(channels=channels), published=None, as_written=None)
