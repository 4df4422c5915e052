"""Single changes to the channels or the decoder, ranked by what they gain."""

from dataclasses import dataclass
from typing import Literal

from hmmcos.accuracy.advice.losses import Gain, Losses, Variant
from hmmcos.inference.decoders import POSTERIOR
from hmmcos.model.hmm import HMM

Basis = Literal["model", "data"]


@dataclass(frozen=True, repr=False)
class Change:
    """`change` is "drop", "repeat" or "posterior". Ties put its place anywhere from `rank` to `last_rank`.

    `basis` says where `gain` comes from, and `trials` counts its trials or blocks. Beside changes that were
    measured on data, one that rests on the model has no rank.
    """

    change: str
    channel: str | None
    gain: float
    low: float
    high: float
    rank: int | None
    last_rank: int | None
    trials: int
    basis: Basis
    model_gain: float

    def __repr__(self) -> str:
        what = self.change if self.channel is None else f"{self.change} {self.channel!r}"
        return f"<Change: {what} gains {self.gain:+.4f}, {self.low:+.4f} to {self.high:+.4f}, by the {self.basis}>"

    @property
    def tied(self) -> bool:
        return self.rank != self.last_rank


def possible_changes(hmm: HMM) -> dict[Variant, tuple[str, str | None]]:
    present = Variant.unchanged(hmm).columns
    changes: dict[Variant, tuple[str, str | None]] = {Variant(present, POSTERIOR): ("posterior", None)}
    for c, channel in enumerate(hmm.channels):
        changes[Variant((*present, len(present) + c))] = "repeat", channel.name
        if rest := present[:c] + present[c + 1 :]:
            changes[Variant(rest)] = "drop", channel.name
    return changes


def measurable_changes(hmm: HMM) -> list[Variant]:
    """Data holds no second observation of a channel."""
    return [variant for variant, (change, _) in possible_changes(hmm).items() if change != "repeat"]


def ranked_changes(hmm: HMM, simulated: Losses, measured: Losses | None) -> list[Change]:
    """The best first, and last those that the data cannot show."""
    names, unchanged = possible_changes(hmm), Variant.unchanged(hmm)
    by_model = {variant: simulated.gain(variant, unchanged) for variant in names}
    gains = (
        {variant: measured.gain(variant, unchanged) for variant in measurable_changes(hmm)} if measured else by_model
    )

    def change(variant: Variant, gain: Gain, ranks: tuple[int | None, int | None], basis: Basis) -> Change:
        figures = gain.value, gain.low, gain.high
        return Change(*names[variant], *figures, *ranks, gain.units, basis, by_model[variant].value)

    ordered = sorted(gains, key=lambda variant: -gains[variant].value)
    ranked = zip(ordered, (measured or simulated).ranks(ordered), strict=True)
    unranked = sorted((variant for variant in names if variant not in gains), key=lambda v: -by_model[v].value)
    return [
        *(change(variant, gains[variant], ranks, "data" if measured else "model") for variant, ranks in ranked),
        *(change(variant, by_model[variant], (None, None), "model") for variant in unranked),
    ]
