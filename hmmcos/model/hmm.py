"""The model as a frozen value: an HMM that exists is valid."""

import hashlib
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate, groupby, pairwise
from typing import Any, NamedTuple

import numpy as np

from hmmcos import limits
from hmmcos.arrays import Floats, Ints, Observations
from hmmcos.errors import ModelError, choices_hint, log, quote
from hmmcos.intervals import Estimate
from hmmcos.model import chains
from hmmcos.model.emissions.categorical import Channel
from hmmcos.model.emissions.family import Family
from hmmcos.model.validation import (
    IF_STOPPING,
    NOTEWORTHY_ROW_SUM,
    ROW_SUM_TOLERANCE,
    Entries,
    ReadOnly,
    agreed_labels,
    by_label,
    checked_labels,
    checked_numbers,
    checked_rows,
    default_labels,
    indexes_of,
    is_keyed,
    matching_order,
    normalized,
    positions,
    read_only,
    require_distinct,
)

COUNTING, PARTLY_LABELLED, BAUM_WELCH = METHODS = ("counting", "partly labelled", "baum-welch")
# The name of the one channel of a model that was given by its `emission`.
PLAIN_CHANNEL = "symbol"
MOST_JOINT_SYMBOLS = 2**16


class Misfit(NamedTuple):
    """The listed `family` describes these columns of the training data much better than the model does."""

    family: str
    columns: tuple[str, ...]


@dataclass(frozen=True)
class FitRecord:
    """How a model was fitted, and to how much data. `held_out` is its accuracy in cross-validation over `folds`.

    It holds only for the probabilities whose hash is `digest`: a model with any others drops it.
    `data_digest` is the hash of the observations that it was fitted to. `held_out_for` is what the folds kept whole.
    """

    digest: str
    method: str
    sequences: int
    steps: int
    pseudocount: float
    log_likelihood: float
    seed: int | None = None
    folds: int | None = None
    held_out: Estimate | None = None
    data_digest: str | None = None
    misfit: Misfit | None = None
    held_out_for: str | None = None

    @property
    def labelled(self) -> bool:
        return self.method != BAUM_WELCH


class Columns(NamedTuple):
    """What a model's data files call their columns, and their own spellings of a missing value."""

    symbol: str | None = None
    state: str | None = None
    sequence: str | None = None
    subject: str | None = None
    time: str | None = None
    missing: tuple[str, ...] = ()


@dataclass(frozen=True, init=False, eq=False, repr=False)
class HMM(ReadOnly):
    """A hidden Markov model with n states. It cannot be changed; `replace` gives a changed copy.

    initial: (n,), the distribution of the first state; or "uniform" or "stationary".
    transition: (n, n), in which [i, j] is the chance that state j follows state i; or "uniform".
    final: (n,), the chance of stopping after each state, if sequences end by themselves. The rows of `transition`
        then sum to 1 - final. They may also be given summing to 1, as the moves of a sequence that goes on.
    emission: (n, m), in which [i, k] is the chance that state i emits symbol k.
    states, symbols: n and m labels. The defaults are S1, S2, ... and E1, E2, ...
    unknown: the symbol that stands for any other one in data.
    channels: in place of `emission`, several observations a step, which are independent given the state.
    groups: names for sets of states.
    columns: what the model's data files call their columns.
    fitted: how `fit` made the model. It is dropped once the probabilities change.

    A row within 0.01 of 1 is rescaled, and one further off raises ModelError. Series and DataFrames go by their labels,
    and dicts by their keys, with what they leave out being 0.
    """

    name: str
    states: tuple[str, ...]
    initial: Floats
    transition: Floats
    final: Floats | None
    channels: tuple[Family, ...]
    groups: Mapping[str, tuple[str, ...]]
    columns: Columns
    fitted: FitRecord | None

    def __init__(
        self,
        initial: Entries = "uniform",
        transition: Entries = "uniform",
        emission: Entries | None = None,
        *,
        final: Entries | None = None,
        states: Iterable[object] | None = None,
        symbols: Iterable[object] | None = None,
        unknown: str | None = None,
        channels: Sequence[Family] = (),
        groups: Mapping[str, Iterable[object]] | None = None,
        name: str = "model",
        columns: Columns = Columns(),  # noqa: B008
        fitted: FitRecord | None = None,
    ) -> None:
        if emission is not None and not channels:
            channels = [Channel(PLAIN_CHANNEL, emission, symbols, unknown)]
        elif not channels or any(part is not None for part in (emission, symbols, unknown)):
            raise ModelError("a model needs either emission (with its symbols) or channels, and not both")
        n = _state_count(channels)
        indexes = [*indexes_of(transition), *(c.state_index for c in channels if c.state_index), *indexes_of(initial)]
        indexes += indexes_of(final)
        if indexes:
            # Keys that leave out some state cannot tell the states' order.
            complete = [index for index in indexes if not index.is_keyed or len(index.labels) >= n]
            states = agreed_labels(states, complete)
            if states is None and any(map(is_keyed, (initial, transition, final))):
                states = default_labels("S", n)
            initial = by_label(initial, "initial", states)
            final = None if final is None else by_label(final, "final", states)
            transition = _square_by_label(transition, states)
            channels = [_channel_by_label(channel, states) for channel in channels]
        labels = checked_labels(states, "states", "S", n, "rows")
        if final is None:
            transition = _transition(transition, n)
        else:
            transition, final = _transition_and_final(transition, final, n)
        vars(self).update(
            name=name,
            states=labels,
            initial=_initial(initial, transition if final is None else going_on(transition)),
            transition=transition,
            final=final,
            channels=tuple(channels),
            groups=_groups(groups or {}, labels),
            columns=columns,
        )
        vars(self).update(fitted=fitted if fitted and fitted.digest == self.digest.hex() else None)

    def __repr__(self) -> str:
        return f"<HMM {self.name!r}: {len(self.states)} states; {', '.join(map(repr, self.channels))}>"

    def replace(self, **changes: Any) -> "HMM":
        """A copy with these arguments changed."""
        kept = {field: getattr(self, field) for field in self.__dataclass_fields__}
        # Labels that nobody chose give way to a DataFrame's.
        if self.states == default_labels("S", len(self.states)) and not self.groups:
            kept["states"] = None
        if indexes_of(changes.get("emission")) and self.symbols == default_labels("E", len(self.symbols)):
            changes.setdefault("symbols", None)
        of_channel = {key: changes.pop(key) for key in ("emission", "symbols", "unknown") if key in changes}
        if of_channel:
            changes["channels"] = [self._only_channel().replace(**of_channel)]
        return HMM(**kept | changes)

    def trusting(
        self, *, initial: Floats | None = None, moves: Floats | None = None, channels: Iterable[Family] | None = None
    ) -> "HMM":
        """`replace` for inner loops, which checks and copies nothing, and drops `fitted`.

        The rows must be distributions, and the channels have distinct columns and this model's states in its order.
        """
        copy = self._unchecked_copy()
        fields = copy.__dict__
        fields["fitted"] = None
        if initial is not None:
            fields["initial"] = read_only(initial)
        if moves is not None and self.final is None:
            fields["transition"] = fields["moves"] = read_only(moves)
        elif moves is not None:
            fields.update(transition=read_only(moves[:, :-1]), final=read_only(moves[:, -1]))
        if channels is not None:
            fields["channels"] = tuple(channels)
        return copy

    def reordered(self, order: Sequence[int]) -> "HMM":
        """The same model, in which state i is what was state `order[i]`."""
        return self.replace(
            states=[self.states[i] for i in order],
            initial=self.initial[order],
            transition=self.transition[np.ix_(order, order)],
            final=None if self.final is None else self.final[order],
            channels=[channel.for_states(order) for channel in self.channels],
        )

    @cached_property
    def moves(self) -> Floats:
        """Rows that sum to 1: `transition`, and `final` as one more column if there is one."""
        return self.transition if self.final is None else np.column_stack([self.transition, self.final])

    def with_moves(self, moves: Floats, **changes: Any) -> "HMM":
        """A copy with these `moves`, and any other changes."""
        n = len(moves)
        return self.replace(transition=moves[:, :n], final=moves[:, n] if moves.shape[1] > n else None, **changes)

    @property
    def symbols(self) -> tuple[str, ...]:
        """The labels of the columns of `emission`."""
        return self._only_channel().symbols

    @property
    def emission(self) -> Floats:
        """(states, symbols), of a model whose one channel is categorical."""
        return self._only_channel().emission

    def _only_channel(self) -> Channel:
        if len(self.channels) > 1 or not isinstance(self.channels[0], Channel):
            raise ModelError("this model has several channels, or a numeric one; look in its .channels")
        return self.channels[0]

    @cached_property
    def column_names(self) -> tuple[str, ...]:
        """The columns of its observations, channel by channel."""
        return tuple(name for channel in self.channels for name in channel.column_names)

    @cached_property
    def owners(self) -> tuple[Family, ...]:
        """The channel of each of them."""
        return tuple(channel for channel in self.channels for _ in channel.column_names)

    @cached_property
    def column_slices(self) -> list[slice]:
        """Which of them each channel observes."""
        ends = accumulate((len(channel.column_names) for channel in self.channels), initial=0)
        return [slice(*bounds) for bounds in pairwise(ends)]

    def by_channel(self, observations: Observations) -> Iterator[tuple[Family, Observations]]:
        """Each channel with its own part of observations[step, column], as its methods take it."""
        first = 0
        for channel in self.channels:
            stop = first + len(channel.column_names)
            yield channel, observations[:, first:stop] if channel.is_joint else observations[:, first]
            first = stop

    @cached_property
    def is_categorical(self) -> bool:
        """Whether every observation is a symbol."""
        return all(isinstance(channel, Channel) for channel in self.channels)

    @property
    def joint_emissions(self) -> list[Floats] | None:
        """Each channel's matrix, if all have one and a table of every combination of symbols is small enough."""
        matrices = [channel.emission for channel in self.channels if isinstance(channel, Channel)]
        most = min(MOST_JOINT_SYMBOLS, limits.MODEL_ENTRIES // len(self.states))
        small = len(matrices) == 1 or math.prod(matrix.shape[1] for matrix in matrices) <= most
        return matrices if self.is_categorical and small else None

    @cached_property
    def entries(self) -> int:
        """How many numbers the transitions and emissions hold."""
        return self.transition.size + len(self.states) * sum(channel.width for channel in self.channels)

    def grouping(self) -> tuple[tuple[str, ...], Ints]:
        """Group names, and each state's index among them. A state in no group is a group of its own."""
        group_of = {state: group for group, members in self.groups.items() for state in members}
        ungrouped = [state for state in self.states if state not in group_of]
        index = {name: i for i, name in enumerate([*self.groups, *ungrouped])}
        return tuple(index), np.array([index[group_of.get(state, state)] for state in self.states], np.uint16)

    @cached_property
    def digest(self) -> bytes:
        """A hash of the probabilities alone: names and labels do not change what a model does."""
        content = hashlib.blake2b(digest_size=16)
        emissions = (array for c in self.channels for array in (c.parameters | c.shared_parameters).values())
        for array in (self.initial, self.moves, *emissions):
            content.update(str(array.shape).encode())
            content.update(array.astype("<f8", copy=False).data)
        if not self.is_categorical:
            content.update(" ".join(channel.family for channel in self.channels).encode())
        return content.digest()


def _state_count(channels: Sequence[Family]) -> int:
    limits.require_between("the number of channels", len(channels), 1, limits.CHANNELS)
    if not all(isinstance(channel, Family) for channel in channels):
        raise ModelError("channels must be a list of objects such as Channel and Gaussian", "channels")
    n = channels[0].states
    limits.require_model_size(n, sum(channel.width for channel in channels))
    require_distinct([channel.name.casefold() for channel in channels], "channels")
    columns = [name.casefold() for channel in channels for name in channel.column_names]
    limits.require_between("the number of columns", len(columns), 1, limits.CHANNELS)
    require_distinct(columns, "channels")
    for i, channel in enumerate(channels):
        for name in (name for name in channel.column_names if name.casefold() in ("state", "sequence")):
            raise ModelError(f"{quote(name)} names a column of data files; rename the channel", "channels", i)
        if channel.states != n:
            problem = f"has emissions for {channel.states} states, but the first channel has {n}"
            raise ModelError(f"channel {quote(channel.name)} {problem}", "channels", i, "emission")
    return n


def _channel_by_label(channel: Family, states: Sequence[str] | None) -> Family:
    if channel.state_index is None:
        return channel
    field = "emission" if channel.name == PLAIN_CHANNEL else f"channel {quote(channel.name)}"
    return channel.for_states(positions(channel.state_index, states, field) or list(range(channel.states)))


def _square_by_label(transition: Entries, states: Sequence[str] | None) -> Entries:
    orders = [positions(index, states, "transition") for index in indexes_of(transition) if not index.is_keyed]
    if None in orders and any(order and order != sorted(order) for order in orders):
        raise ModelError("transition is in another order than the states, so label both its rows and its columns")
    return by_label(transition, "transition", states, states)


@lru_cache(maxsize=4)
def _uniform(*shape: int) -> Floats:
    """Read-only, so the many models of a study can share it."""
    return checked_rows(np.full(shape, 1 / shape[0]), "uniform", len(shape))


def _transition(given: Entries, n: int) -> Floats:
    if isinstance(given, str) and given == "uniform":
        return _uniform(n, n)
    matrix = checked_rows(given, "transition", dimensions=2)
    if matrix.shape != (n, n):
        problem = f"is {matrix.shape[0]} x {matrix.shape[1]}, but the emissions have {n} states"
        raise ModelError(f"transition {problem}, so it must be {n} x {n}", "transition")
    if np.asarray(given, float).sum(axis=1).max() < 1 - NOTEWORTHY_ROW_SUM:
        log.warning("every row of transition sums to less than 1, and was rescaled. %s", IF_STOPPING)
    return matrix


def _transition_and_final(given: Entries, given_final: Entries, n: int) -> tuple[Floats, Floats]:
    final = checked_numbers(given_final, "final", 0, 1, "a chance from 0 to 1")
    if len(final) != n:
        raise ModelError(f"final has {len(final)} entries, but the emissions have {n} states", "final")
    if not final.any():
        raise ModelError("final is 0 in every state, so no sequence could end; leave it out", "final")
    if isinstance(given, str):
        given = _transition(given, n)
    matrix = checked_numbers(given, "transition", 0, math.inf, "a probability", dimensions=2)
    if matrix.shape != (n, n):
        raise ModelError(f"transition is {' x '.join(map(str, matrix.shape))}, but must be {n} x {n}", "transition")
    # Of the two ways to write the rows, the one that they are nearer to. A state that always stops needs no moves.
    sums = matrix.sum(axis=1)
    off_one, off_rest = np.abs(sums - 1)[final < 1].sum(), np.abs(sums + final - 1)[final < 1].sum()
    is_rounding = off_rest <= 1e-13 * n  # as in a saved model, which must read back bit for bit
    if (off_one < off_rest and not is_rounding) or (final == 1).all():
        for i in np.flatnonzero((np.abs(sums - 1) > ROW_SUM_TOLERANCE + 1e-12) & (final < 1)).tolist():
            problem = f"sums to {sums[i]:g}; beside `final`, all rows must sum to 1, or all to 1 - final"
            raise ModelError(f"transition row {i + 1} {problem}", "transition", i)
        matrix = normalized(matrix) * (1 - final[:, None])
    for i in np.flatnonzero(np.abs(matrix.sum(axis=1) + final - 1) > ROW_SUM_TOLERANCE + 1e-12).tolist():
        problem = f"sums to {sums[i]:g}, but beside a `final` of {final[i]:g} it must sum to {1 - final[i]:g}"
        raise ModelError(f"transition row {i + 1} {problem}, unless all rows sum to 1", "transition", i)
    moves = checked_rows(np.column_stack([matrix, final]), "transition", dimensions=2)
    transition, final = moves[:, :n].copy(), moves[:, n].copy()
    transition.flags.writeable = final.flags.writeable = False
    return transition, final


def going_on(transition: Floats) -> Floats:
    """The moves of a sequence that does not stop. A state that always does is taken to stay."""
    return normalized(transition + np.diag(~transition.any(axis=1)))


def _initial(given: Entries, transition: Floats) -> Floats:
    n = len(transition)
    if isinstance(given, str) and given == "uniform":
        return _uniform(n)
    if isinstance(given, str) and given == "stationary":
        found = chains.stationary(transition)
        if found is None:
            problem = "the chain falls into separate closed parts, so no stationary distribution is unique"
            raise ModelError(f"{problem}; give initial as a list", "initial")
        given = found
    vector = checked_rows(given, "initial", dimensions=1)
    if len(vector) != n:
        raise ModelError(f"initial has {len(vector)} entries, but the emissions have {n} states", "initial")
    return vector


def _groups(given: Mapping[str, Iterable[object]], states: tuple[str, ...]) -> dict[str, tuple[str, ...]]:
    groups = {str(name): tuple(map(str, members)) for name, members in given.items()}
    ungrouped = set(states)
    for name, members in groups.items():
        if not members:
            raise ModelError(f"group {quote(name)} is empty; list its states", "groups", name)
        for state in members:
            if state not in ungrouped:
                problem = "is listed twice" if state in states else f"is no state; {choices_hint(state, states)}"
                raise ModelError(f"in groups, {quote(state)} {problem}", "groups", name)
            ungrouped.remove(state)
    if clashes := ungrouped & groups.keys():
        name = min(clashes)
        raise ModelError(f"group {quote(name)} is named after a state outside it; rename it", "groups", name)
    return groups


def aligned_with(model: HMM, other: HMM) -> HMM:
    """`model` with its states, channels and symbols in the order of `other`'s."""
    try:
        model = model.reordered(matching_order(model.states, other.states, "states", "S"))
        channels = _aligned_channels(model, other)
    except ModelError as error:
        raise ModelError(f"{quote(model.name)} and {quote(other.name)} {error}") from None
    return other.with_moves(model.moves, initial=model.initial, channels=channels, name=model.name)


def _aligned_channels(model: HMM, other: HMM) -> list[Family]:
    """Channels go by their columns, which the two models may group differently."""
    order = matching_order(model.column_names, other.column_names, "channels", "")
    channels = []
    for channel, columns in groupby(order, lambda column: model.owners[column]):
        first = model.owners.index(channel)
        channels.append(channel.for_columns([column - first for column in columns]))
    if len(channels) > len(model.channels):
        raise ModelError("must list the columns of a multivariate channel side by side")
    theirs = iter(other.owners)
    for c, channel in enumerate(channels):
        for _ in channel.column_names:
            channels[c] = channel.aligned_with(next(theirs))
    return channels
