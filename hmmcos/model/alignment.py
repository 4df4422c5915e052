"""Matches one model to another by label, so that it can decode the other's samples."""

from hmmcos.errors import ModelError, quote
from hmmcos.model.hmm import HMM
from hmmcos.model.validation import matching_order


def aligned_with(model: HMM, other: HMM) -> HMM:
    """`model` with its states, channels and symbols in the order of `other`'s."""
    try:
        model = model.reordered(matching_order(model.states, other.states, "states", "S"))
        names = [[channel.name for channel in hmm.channels] for hmm in (model, other)]
        ours = [model.channels[c] for c in matching_order(names[0], names[1], "channels", "")]
        channels = [channel.aligned_with(theirs) for channel, theirs in zip(ours, other.channels, strict=True)]
    except ModelError as error:
        raise ModelError(f"{quote(model.name)} and {quote(other.name)} {error}") from None
    return other.replace(initial=model.initial, transition=model.transition, channels=channels, name=model.name)
