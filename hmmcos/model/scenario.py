"""A model together with what its file says beyond the probabilities."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from hmmcos.arrays import Floats
from hmmcos.errors import InputError, ModelError, choices_hint, quote
from hmmcos.model import chains
from hmmcos.model.hmm import HMM
from hmmcos.model.parameters import Template
from hmmcos.model.validation import normalized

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
    parameters: Mapping[str, float] = field(default_factory=dict)
    templates: Sequence[Template] = ()

    @property
    def cosine_entries(self) -> Sequence[Floats] | None:
        """What stands in for the channels' emission matrices in the cosines, if anything does."""
        return self.as_written if self.cosine.entries == "as-written" else None

    def with_parameters(self, values: Mapping[str, float]) -> "Scenario":
        """The scenario as if its file gave these values. Apply it first: it would undo `with_stay` and `with_noise`."""
        for name in values.keys() - self.parameters.keys():
            hint = choices_hint(name, self.parameters) if self.parameters else "it has none"
            raise InputError(f"{quote(self.model.name)} has no parameter {quote(name)}; {hint}")
        changed = {name: float(value) for name, value in values.items() if value != self.parameters[name]}
        scenario = replace(self, parameters={**self.parameters, **changed})
        try:
            return scenario._refilled([each for each in self.templates if each.cells.keys() & changed.keys()])
        except ModelError as error:
            setting = " and ".join(f"{name} = {value:.12g}" for name, value in changed.items())
            raise InputError(f"{quote(self.model.name)} is invalid with {setting}: {error}") from None

    def _refilled(self, templates: Sequence[Template]) -> "Scenario":
        channels, as_written = list(self.model.channels), list(self.as_written or ())
        chain: dict[str, Any] = {}
        for template in templates:
            written = template.filled(self.parameters)
            values = normalized(written) if template.holds_weights else written
            if template.channel is not None:
                channels[template.channel] = channels[template.channel].replace(**{template.part: values})
                if as_written:
                    as_written[template.channel] = written
            elif template.part == "stay":
                chain["transition"] = chains.sticky(len(self.model.states), float(values[0]))
            else:
                chain[template.part] = values
        if chain and self.starts_stationary:
            chain["initial"] = "stationary"
        model = self.model.replace(channels=channels, **chain)
        published = self.published if self.published and model.digest == self.model.digest else None
        return replace(self, model=model, as_written=as_written or None, published=published)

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
