"""A model together with what its file says beyond the probabilities."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any

from hmmcos.arrays import Floats
from hmmcos.errors import InputError, ModelError, choices_hint, quote
from hmmcos.model import chains
from hmmcos.model.hmm import HMM, going_on
from hmmcos.model.validation import normalized

REST = "rest"
ROUNDING = 3e-16


@dataclass(frozen=True)
class Template:
    """One part of a model as its file has it: `initial`, `transition` or `stay`, or a parameter of a channel.

    `cells` tells where each name, or `rest`, stands in the flattened `numbers`, which hold 0 there.
    """

    part: str
    numbers: Floats
    cells: Mapping[str, list[int]]
    channel: int | None = None
    holds_weights: bool = False

    def filled(self, parameters: Mapping[str, float]) -> Floats:
        """`numbers`, with these values and each row's `rest` in their places."""
        if not self.cells:
            return self.numbers
        values = self.numbers.copy()
        for name in self.cells.keys() - {REST}:
            values.flat[self.cells[name]] = parameters[name]
        rows = values.reshape(-1, values.shape[-1])
        rests = self.cells.get(REST, [])
        row_of_rest = [cell // rows.shape[1] for cell in rests]
        shares = {row: self._share(rows, row, count) for row, count in sorted(Counter(row_of_rest).items())}
        values.flat[rests] = [shares[row] for row in row_of_rest]
        return values

    def _share(self, rows: Floats, row: int, count: int) -> float:
        """What each `rest` of a row gets: the very float that typing it gives, though 1 - 0.07 is not 0.93."""
        total = math.fsum(rows[row].clip(0, 1e300))
        if not total <= 1 + ROUNDING:
            name = f"{self.part} row {row + 1}" if self.numbers.ndim == 2 else self.part
            raise ModelError(f"{name} sums to {total:.15g} without `rest`, which is over 1", self.part, row)
        share = (1 - total) / count
        simple = float(Fraction(share).limit_denominator(10**7))
        return simple if abs(simple - share) * count <= ROUNDING else share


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
    """A model with what its file says beyond the probabilities.

    `as_written` has each channel's emission matrix before its rows were rescaled. `assumed_uniform` means that the
    file gave no transitions. `family` tells how a random model was drawn. `templates` are the parts that use
    `parameters`.
    """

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
        if "final" in chain:
            chain.setdefault("transition", going_on(self.model.transition))
        if chain and self.starts_stationary:
            chain["initial"] = "stationary"
        model = self.model.replace(channels=channels, **chain)
        published = self.published if self.published and model.digest == self.model.digest else None
        return replace(self, model=model, as_written=as_written or None, published=published)

    def with_stay(self, stay: float) -> "Scenario":
        """With sticky transitions in place of the model's own."""
        initial = "stationary" if self.starts_stationary else self.model.initial
        model = self.model.replace(transition=chains.sticky(len(self.model.states), stay), initial=initial)
        return replace(self, model=model, published=None, assumed_uniform=False)

    def with_noise(self, noise: float) -> "Scenario":
        """With chance `noise`, an observation is replaced by a symbol drawn uniformly."""
        if not noise:
            return self
        channels = [channel.with_noise(noise) for channel in self.model.channels]
        return replace(self, model=self.model.replace(channels=channels), published=None, as_written=None)
