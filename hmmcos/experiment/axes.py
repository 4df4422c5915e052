"""What a study can sweep. To add an axis, list it in AXES. A scenario's `parameters` are axes too."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from hmmcos import limits
from hmmcos.model.scenario import Scenario

if TYPE_CHECKING:
    from hmmcos.files.yaml_tree import Node


@dataclass(frozen=True)
class Axis:
    """`label` is for plots, and `phrase` puts one value into words, as `unset` does for a row that has none.

    An axis that changes the model does so by `vary`. One that changes the decoder is passed to `decoder_named`
    under its own name. All that leave the model alone are plain keys of a config too.
    """

    label: str
    phrase: str
    read: "Callable[[Node], Any]"
    changes: Literal["model", "length", "decoder"] = "model"
    vary: Callable[[Scenario, Any], Scenario] | None = None
    unset: str | None = None


def _decoder(node: "Node") -> str:
    from hmmcos.inference.decoders import DECODERS  # loading a model reads AXES, and must not import Numba

    return node.choice("decoder", DECODERS)


def _lag(node: "Node") -> int | None:
    return None if node.is_word("none") or node.is_word("null") else node.whole("lag", 0, limits.LAG)


AXES = {
    "stay": Axis("Chance of staying", "stay {}", lambda node: node.probability("stay"), vary=Scenario.with_stay),
    "noise": Axis("Emission noise", "noise {}", lambda node: node.probability("noise"), vary=Scenario.with_noise),
    "length": Axis("Length (steps)", "length {}", lambda node: node.whole("length", 1, limits.LENGTH), "length"),
    "decoder": Axis("Decoder", "{} decoder", _decoder, "decoder"),
    "lag": Axis("Lag (steps)", "lag {}", _lag, "decoder", unset="no limit on the lag"),
}


def axis_named(name: str) -> Axis:
    """Any name that is not in AXES is a parameter of a scenario."""
    literal = name.replace("{", "{{").replace("}", "}}")
    return AXES.get(name) or Axis(name, literal + " {}", lambda node: node.number(name))
