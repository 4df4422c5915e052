"""What a predictor is, and what it gives."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from hmmcos.model.scenario import Scenario


@dataclass(frozen=True, slots=True)
class Forecast:
    """A predicted accuracy, or else why it is `undefined`.

    A formula that has several `forms` gives them all by name, for summaries, and says which `form` it used.
    """

    accuracy: float | None = None
    undefined: str | None = None
    form: str | None = None
    forms: Mapping[str, float | None] | None = None


# It is given the length of a trial, and knows nothing of the decoder.
Predictor = Callable[[Scenario, int], Forecast]
