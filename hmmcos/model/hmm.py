"""The model as a frozen value: an HMM that exists is valid."""

import hashlib
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hmmcos import limits
from hmmcos.arrays import Floats, Ints
from hmmcos.errors import ModelError, choices_hint, quote
from hmmcos.model import chains

ROW_SUM_TOLERANCE = 0.01
PLAIN_CHANNEL = "symbol"
MOST_JOINT_SYMBOLS = 2**16


@dataclass(frozen=True, init=False, eq=False)
class Channel:
    """One reading a step. `unknown` names the symbol that stands for every undeclared one."""

    name: str
    symbols: tuple[str, ...]
    emission: Floats
    unknown: str | None

    def __init__(
        self, name: str, emission: ArrayLike, symbols: Iterable[object] | None = None, unknown: str | None = None
    ) -> None:
        matrix = checked_rows(emission, "emission", dimensions=2)
        labels = _labels(symbols, "symbols", "E", matrix.shape[1], "columns")
        unknown = None if unknown is None else str(unknown)
        if unknown is not None and unknown not in labels:
            raise ModelError(f"unknown must name one of the symbols; add {quote(unknown)} to them", "unknown")
        vars(self).update(name=name, symbols=labels, emission=matrix, unknown=unknown)


@dataclass(frozen=True, init=False, eq=False)
class HMM:
    """A discrete hidden Markov model. Rows are from-states; a row within 0.01 of 1 is rescaled.

    Give either `emission` (with `symbols` and `unknown`) or `channels`. `initial` may also be "uniform"
    or "stationary", and `transition` may be "uniform".
    """

    name: str
    states: tuple[str, ...]
    initial: Floats
    transition: Floats
    channels: tuple[Channel, ...]
    groups: Mapping[str, tuple[str, ...]]

    def __init__(
        self,
        initial: ArrayLike = "uniform",
        transition: ArrayLike = "uniform",
        emission: ArrayLike | None = None,
        *,
        states: Iterable[object] | None = None,
        symbols: Iterable[object] | None = None,
        unknown: str | None = None,
        channels: Sequence[Channel] = (),
        groups: Mapping[str, Iterable[object]] | None = None,
        name: str = "model",
    ) -> None:
        if (emission is None) == (not channels) or (channels and (symbols, unknown) != (None, None)):
            raise ModelError("a model needs either emission (with its symbols) or channels, and not both")
        if emission is not None:
            channels = [Channel(PLAIN_CHANNEL, emission, symbols, unknown)]
        n = _state_count(channels)
        labels = _labels(states, "states", "S", n, "rows")
        moves = _transition(transition, n)
        vars(self).update(
            name=name,
            states=labels,
            initial=_initial(initial, moves),
            transition=moves,
            channels=tuple(channels),
            groups=_groups(groups or {}, labels),
        )

    def replace(self, **changes: Any) -> "HMM":
        """A copy with these arguments changed."""
        if readings := {key: changes.pop(key) for key in ("emission", "symbols", "unknown") if key in changes}:
            changes["channels"] = [Channel(**vars(self._only_channel()) | readings)]
        return HMM(**{field: getattr(self, field) for field in self.__dataclass_fields__} | changes)

    @property
    def symbols(self) -> tuple[str, ...]:
        return self._only_channel().symbols

    @property
    def emission(self) -> Floats:
        return self._only_channel().emission

    def _only_channel(self) -> Channel:
        if len(self.channels) > 1:
            raise ModelError("this model has several channels; look in its .channels")
        return self.channels[0]

    @property
    def entries(self) -> int:
        return self.transition.size + sum(channel.emission.size for channel in self.channels)

    @property
    def can_multiply_out(self) -> bool:
        """Whether a table over every combination of readings is small enough to build."""
        joint = math.prod(len(channel.symbols) for channel in self.channels)
        return len(self.channels) == 1 or joint <= min(MOST_JOINT_SYMBOLS, limits.MODEL_ENTRIES // len(self.states))

    def grouping(self) -> tuple[tuple[str, ...], Ints]:
        """Group names, and each state's index among them. A state in no group is a group of its own."""
        group_of = {state: group for group, members in self.groups.items() for state in members}
        index = {name: i for i, name in enumerate(self.groups)}
        of_state = [index.setdefault(group_of.get(state, state), len(index)) for state in self.states]
        return tuple(index), np.array(of_state, np.uint16)

    @cached_property
    def digest(self) -> bytes:
        """A hash of the probabilities alone: names and labels do not change what a model does."""
        content = hashlib.blake2b(digest_size=16)
        for array in (self.initial, self.transition, *(channel.emission for channel in self.channels)):
            content.update(str(array.shape).encode() + array.astype("<f8").tobytes())
        return content.digest()


def aligned_with(model: HMM, other: HMM) -> HMM:
    """`model` with its states, channels and symbols in the order of `other`'s, matched by label."""

    def order(ours: Sequence[str], theirs: Sequence[str], what: str, prefix: str) -> list[int]:
        if set(ours) == set(theirs):
            place = {label: i for i, label in enumerate(ours)}
            return [place[label] for label in theirs]
        if len(ours) != len(theirs) or default_labels(prefix, len(ours)) not in (ours, theirs):
            raise ModelError(f"{quote(model.name)} and {quote(other.name)} must have the same {what}")
        return list(range(len(ours)))

    states = order(model.states, other.states, "states", "S")
    matches = order([c.name for c in model.channels], [c.name for c in other.channels], "channels", "")
    channels = []
    for ours, theirs in zip((model.channels[c] for c in matches), other.channels, strict=True):
        symbols = order(ours.symbols, theirs.symbols, "symbols", "E")
        channels.append(Channel(theirs.name, ours.emission[np.ix_(states, symbols)], theirs.symbols))
    transition = model.transition[np.ix_(states, states)]
    return other.replace(initial=model.initial[states], transition=transition, channels=channels, name=model.name)


def multiply_out(matrices: Sequence[Floats], combine: np.ufunc = np.multiply) -> Floats:
    """One column for each combination of the matrices' columns; the last matrix varies fastest."""
    joint = matrices[0]
    for matrix in matrices[1:]:
        joint = combine(joint[:, :, None], matrix[:, None, :]).reshape(len(joint), -1)
    return joint


def checked_rows(values: ArrayLike, field: str, dimensions: int) -> Floats:
    """A read-only copy in which every row is a distribution."""
    shape = "a list of numbers" if dimensions == 1 else "a matrix: rows of numbers, all of one length"
    try:
        array = np.array(values, dtype=float, order="C") + 0.0  # -0.0 would change the digest
    except (TypeError, ValueError):
        raise ModelError(f"{field} must be {shape}", field) from None
    if array.ndim != dimensions or not array.size:
        raise ModelError(f"{field} must be {shape}", field)
    rows = array.reshape(-1, array.shape[-1])
    with np.errstate(all="ignore"):
        sums = rows.sum(axis=1)
    off = np.abs(sums - 1)
    if not (rows.min() >= 0 and off.max() <= ROW_SUM_TOLERANCE + 1e-12):
        raise _explain_bad_row(rows, sums, field, dimensions)
    # Rows that are off by rounding alone are left, so that a saved model reads back bit for bit.
    if off.max() > 1e-13:
        rows /= np.where(off > 1e-13, sums, 1)[:, None]
    array.flags.writeable = False
    return array


def _explain_bad_row(rows: Floats, sums: Floats, field: str, dimensions: int) -> ModelError:
    invalid = ~(np.isfinite(rows) & (rows >= 0))
    row = int((invalid.any(axis=1) if invalid.any() else np.abs(sums - 1) > ROW_SUM_TOLERANCE + 1e-12).argmax())
    name = field if dimensions == 1 else f"{field} row {row + 1}"
    if invalid.any():
        problem = f"holds {rows[invalid][0]:g}, but a probability is a number from 0 to 1"
    elif dimensions == 2 and np.allclose(rows.clip(max=2).sum(axis=0), 1, atol=ROW_SUM_TOLERANCE):
        problem = f"sums to {sums[row]:g}, but the columns sum to 1: transpose the matrix (a row is a state)"
    elif rows.shape[1] % 2 == 0 and not rows[row, ::2].any() and not (rows[row] % 1).any():
        problem = f"sums to {sums[row]:g}, not 1; if it has decimal commas, write 0.5 for 0,5"
    else:
        problem = f"sums to {sums[row]:g}, not 1; correct it, or set `normalize: true` if these are weights"
    return ModelError(f"{name} {problem}", field, row)


@lru_cache(maxsize=64)
def default_labels(prefix: str, count: int) -> tuple[str, ...]:
    return tuple(f"{prefix}{i + 1}" for i in range(count))


def _labels(given: Iterable[object] | None, field: str, prefix: str, count: int, axis: str) -> tuple[str, ...]:
    if given is None:
        return default_labels(prefix, count)
    labels = tuple(map(str, given))
    if len(labels) != count:
        raise ModelError(f"{field} lists {len(labels)} labels, but emission has {count} {axis}", field)
    _require_distinct(labels, field)
    return labels


def _require_distinct(labels: Sequence[str], field: str) -> None:
    if "" in labels:
        raise ModelError(f"{field} has an empty label", field, labels.index(""))
    if len(set(labels)) < len(labels):
        label = Counter(labels).most_common(1)[0][0]
        second = labels.index(label, labels.index(label) + 1)
        raise ModelError(f"duplicate label {quote(label)} in {field}; each must differ", field, second)


def _state_count(channels: Sequence[Channel]) -> int:
    n = len(channels[0].emission)
    limits.require_between("the number of channels", len(channels), 1, limits.CHANNELS)
    limits.require_model_size(n, sum(len(channel.symbols) for channel in channels))
    _require_distinct([channel.name.casefold() for channel in channels], "channels")
    for i, channel in enumerate(channels):
        if channel.name.casefold() in ("state", "sequence"):
            raise ModelError(f"{quote(channel.name)} names a column of data files; rename the channel", "channels", i)
        if len(channel.emission) != n:
            problem = f"has {len(channel.emission)} emission rows, but the first channel has {n}"
            raise ModelError(f"channel {quote(channel.name)} {problem}", "channels", i, "emission")
    return n


def _transition(given: ArrayLike, n: int) -> Floats:
    uniform = isinstance(given, str) and given == "uniform"
    matrix = checked_rows(np.full((n, n), 1 / n) if uniform else given, "transition", dimensions=2)
    if matrix.shape != (n, n):
        problem = f"is {matrix.shape[0]} x {matrix.shape[1]}, but emission has {n} rows"
        raise ModelError(f"transition {problem}, so it must be {n} x {n}", "transition")
    return matrix


def _initial(given: ArrayLike, transition: Floats) -> Floats:
    n = len(transition)
    if isinstance(given, str) and given == "uniform":
        given = np.full(n, 1 / n)
    elif isinstance(given, str) and given == "stationary":
        if (found := chains.stationary(transition)) is None:
            problem = "the chain falls into separate closed parts, so no stationary distribution is unique"
            raise ModelError(f"{problem}; give initial as a list", "initial")
        given = found
    vector = checked_rows(given, "initial", dimensions=1)
    if len(vector) != n:
        raise ModelError(f"initial has {len(vector)} entries, but emission has {n} rows", "initial")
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
