"""What the families of numbers share. One kernel serves them all, because each is a quadratic in the observation."""

from abc import abstractmethod
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from hmmcos.arrays import Flags, Floats, Ints, Observations
from hmmcos.errors import ModelError, quote
from hmmcos.model.emissions.family import Family


class Quadratic(NamedTuple):
    """In state i, log P(x) = constant[i] + slope[i] d + curvature[i] d^2 + log_base(x), with d = x - centre[i].

    Measuring from a centre keeps the digits of data with a large offset. A slope of -inf allows only d = 0.
    """

    centre: Floats
    constant: Floats
    slope: Floats
    curvature: Floats


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Numeric(Family):
    """A subclass is a dataclass whose further fields are its parameters, each with a number for each state.

    Its statistics are each state's weighted sums of 1, d and d^2.
    """

    missing = np.nan

    name: str

    @abstractmethod
    def __init__(self, name: str, **parameters: ArrayLike) -> None: ...

    @classmethod
    def parameter_names(cls) -> list[str]:
        return [field.name for field in fields(cls)[1:]]

    @classmethod
    @abstractmethod
    def blank(cls, name: str, states: int, observed: Floats) -> Self:
        """A channel in which every state is typical of these observations, for a fit to fill in."""

    @classmethod
    @abstractmethod
    def invalid(cls, observed: Floats) -> tuple[Flags, str]:
        """Which numbers cannot be observations, and the rule that they break. NaN is missing, so valid."""

    @abstractmethod
    def quadratic(self) -> Quadratic: ...

    def log_base(self, observed: Floats) -> Floats | None:
        """The part of the log-likelihood that is the same in every state, if any; 0 where it is missing."""
        return None

    @abstractmethod
    def cells(self, boundaries: Floats) -> tuple[Floats, Floats] | None:
        """Cuts the possible observations at least at these sorted points, unless that takes too many cells.

        Returns a point inside each cell, and probabilities[state, cell].
        """

    @property
    def parameters(self) -> dict[str, Floats]:
        return {key: value for key, value in vars(self).items() if isinstance(value, np.ndarray)}

    def blanked(self, observed: Observations) -> Self:
        return self if np.isnan(observed).all() else self.blank(self.name, self.states, observed)

    def file_form(self) -> dict[str, Any]:
        return {self.family: self.parameters}

    def text_of(self, observation: float) -> str:
        return "?" if np.isnan(observation) else f"{observation:.12g}"

    def is_missing(self, observed: Observations) -> Flags:
        return np.isnan(observed)

    def log_likelihoods(self, observed: Observations) -> Floats:
        centre, constant, slope, curvature = self.quadratic()
        d, base = observed[:, None] - centre, self.log_base(observed)
        logs = constant + d * np.where(d == 0, 0, slope) + curvature * d * d
        return np.where(np.isnan(d), 0, logs if base is None else logs + base[:, None])

    def with_noise(self, noise: float) -> Self:
        raise ModelError(
            f"noise draws a symbol uniformly, which has no meaning for the {self.family} channel "
            f"{quote(self.name)}; name one of its numbers under `parameters`, and sweep that"
        )

    def statistics(self, observed: Observations, states: Ints) -> Floats:
        known = (states >= 0) & ~np.isnan(observed)
        states = states[known].astype(np.intp)
        d = observed[known] - self.quadratic().centre[states]
        return np.column_stack([np.bincount(states, powers, self.states) for powers in (None, d, d * d)]).astype(float)

    def summaries(self, windows: Observations) -> Floats:
        """Each row's mean and spread, in standard units from which outliers are kept out."""
        present = ~np.isnan(windows)
        if not present.any():
            return np.zeros((len(windows), 1))
        low, middle, high = np.quantile(windows[present], [0.001, 0.5, 0.999], method="nearest")
        z = np.where(present, windows.clip(low, high) - middle, 0)
        z /= 2 * z.std() or 1
        return np.column_stack([z.mean(axis=1), z.std(axis=1)])
