"""What the algorithms may ask of a channel, whatever its family."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from hmmcos.arrays import Flags, Floats, Ints, Observations
from hmmcos.errors import ModelError, quote
from hmmcos.model.validation import Index, ReadOnly, read_only

# Fewer steps than this do not show what a state is like.
FEW_STEPS = 10


class Draws(NamedTuple):
    """In state i, an observation is `shift[i]` plus an index drawn by `table[i]`, or `scale[i]` times a normal.

    With neither, the channel draws its observations itself, by `sample`.
    """

    shift: Floats | None = None
    table: Floats | None = None
    scale: Floats | None = None


class Prior(NamedTuple):
    """What keeps an estimate from degenerating. `scale` is whatever the family takes from the data as a whole.

    `squares` is added to each state's sum of squared deviations, so that none gains by being narrow.
    `chosen` tells the user what `tuned` chose, and `fixed` is how many parameters that leaves no longer free.
    """

    pseudocount: float
    scale: Any = 0
    chosen: dict[str, Any] | None = None
    fixed: int = 0
    squares: Any = 0

    @property
    def steps(self) -> float:
        """What the `squares` count for among a state's steps. It keeps the spread of an empty state finite."""
        return 1e-3 if np.count_nonzero(self.squares) else 0


class Family(ReadOnly, ABC):
    """A channel: one observation per step, and how each of n states emits it.

    `observed` is always the channel's own data: (steps,), or (steps, columns) if the family `is_joint`. In it,
    `missing` marks what was not observed. Statistics are whatever its `estimated` takes, and add up with `+`.
    """

    family: ClassVar[str]
    missing: ClassVar[float]
    is_joint: ClassVar[bool] = False
    takes_any_number: ClassVar[bool] = False
    # Whether the kernels work out its likelihoods themselves. Any other channel is asked for them.
    is_in_kernels: ClassVar[bool] = False
    name: str
    # The states' labels, where pandas brought them. A model puts the channel in its own order, and drops them.
    state_index: Index | None = None

    @property
    @abstractmethod
    def parameters(self) -> dict[str, Floats]:
        """By the constructor's names. Each has the states along its first axis."""

    @property
    def shared_parameters(self) -> dict[str, Floats]:
        """Those that are the same for every state."""
        return {}

    @property
    def column_names(self) -> tuple[str, ...]:
        """The columns of data that it observes."""
        return (self.name,)

    @property
    def states(self) -> int:
        return len(next(iter(self.parameters.values())))

    @property
    def width(self) -> int:
        """The numbers held for each state."""
        return sum(values.size for values in self.parameters.values()) // self.states

    @property
    def free_parameters(self) -> int:
        return self.states * self.width

    def __repr__(self) -> str:
        return f"{self.family} {self.name!r}"

    def replace(self, **changes: Any) -> Self:
        arguments = {key: value for key, value in vars(self).items() if key != "state_index" and key[0] != "_"}
        return type(self)(**arguments | changes)

    def trusting(self, **parameters: Floats) -> Self:
        """`replace` for inner loops. Nothing is checked or copied, so the arrays must be valid, as an M-step's are."""
        copy = self._unchecked_copy()
        for key, values in parameters.items():
            copy.__dict__[key] = read_only(values)
        return copy

    def _remember(self, indexes: Sequence[Index]) -> None:
        if indexes:
            vars(self)["state_index"] = indexes[0]

    def for_states(self, chosen: Sequence[int] | Ints) -> Self:
        """The channel of a model whose states are these of ours; they may repeat."""
        return self.replace(**{key: values[chosen] for key, values in self.parameters.items()})

    def for_columns(self, kept: Sequence[int]) -> Self:
        """The marginal over these of its columns, in this order. There is at least one."""
        return self

    def aligned_with(self, other: "Family") -> Self:
        """This channel, taking the observations that `other` emits."""
        if other.family != self.family and not (self.takes_any_number and other.takes_any_number):
            raise ModelError(f"must have the same family in channel {quote(other.name)}")
        return self

    @abstractmethod
    def blanked(self, observed: Observations) -> Self:
        """The same shape for a fit to these observations to fill in, with all states alike and nothing impossible."""

    @abstractmethod
    def file_form(self) -> dict[str, Any]:
        """The channel's entry in a scenario file, but for its name."""

    @abstractmethod
    def text_of(self, observation: float) -> str:
        """One observation as a file would have it."""

    @abstractmethod
    def is_missing(self, observed: Observations) -> Flags:
        """For each cell."""

    @abstractmethod
    def log_likelihoods(self, observed: Observations) -> Floats:
        """table[t, i] = log P(observed[t] | state i); 0 where it is missing."""

    @abstractmethod
    def draws(self) -> Draws: ...

    @abstractmethod
    def with_noise(self, noise: float) -> Self:
        """With chance `noise`, an observation is replaced by a uniformly drawn one."""

    @abstractmethod
    def cosines(self) -> Floats:
        """The cosine between each two states' distributions."""

    @abstractmethod
    def overlaps(self) -> Floats:
        """The cosine between their square roots: the Bhattacharyya coefficient."""

    def prior(self, observed: Observations, pseudocount: float) -> Prior:
        return Prior(pseudocount)

    def tuned(self, observed: Observations, states: Ints, prior: Prior) -> tuple[Self, Prior]:
        """The channel to fit and its prior, with whatever EM cannot estimate chosen to suit these states."""
        return self, prior

    def centred(self, observed: Observations, states: Ints, prior: Prior) -> Self:
        """The channel from which to take the `statistics` of these states, if that matters to their digits."""
        return self

    @abstractmethod
    def statistics(self, observed: Observations, states: Ints) -> Any:
        """From true states, which are negative where they are not known."""

    @abstractmethod
    def estimated(self, statistics: Any, prior: Prior) -> Self:
        """The M-step. A state that has no statistics stays as it was."""

    @abstractmethod
    def summaries(self, windows: Observations) -> Floats:
        """A few numbers, of about unit size, for each row of observations. Rows of one state have similar ones."""

    @abstractmethod
    def displacement(self, other: Self) -> Floats:
        """The other's parameters measured from ours, in units that do not depend on the data's."""

    @abstractmethod
    def displaced(self, displacement: Floats, prior: Prior) -> Self:
        """The inverse of `displacement`, which gives a valid channel however far it goes."""

    @abstractmethod
    def log_prior(self, prior: Prior) -> float:
        """What the prior adds to the log-likelihood to make the objective that `estimated` maximises."""
