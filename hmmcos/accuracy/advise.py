"""Advice on single changes, or on the best few sensors: from a model's own samples, or from labelled data."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from statistics import NormalDist
from typing import Any, Literal, NamedTuple

from hmmcos import costs, limits
from hmmcos.accuracy.exact import exact_accuracy
from hmmcos.accuracy.losses import (
    FEWEST_TRIALS,
    OVERALL,
    Losses,
    MeasuredLosses,
    Objective,
    SimulatedLosses,
    objective_named,
)
from hmmcos.accuracy.outcomes import needs_matching
from hmmcos.accuracy.predict import TrackRecord, expected_accuracy, track_record, typical_length
from hmmcos.accuracy.runner import PRECISION, Progress, no_progress
from hmmcos.accuracy.trials import Task
from hmmcos.accuracy.variants import Variant
from hmmcos.data.reading import read_labelled
from hmmcos.data.roles import Names
from hmmcos.errors import InputError, option, quote
from hmmcos.inference.decoders import POSTERIOR
from hmmcos.intervals import Z95, Estimate, UnitKind
from hmmcos.model.hmm import HMM
from hmmcos.model.lengths import chosen_length

Basis = Literal["model", "data"]
DEFAULT_LENGTH = 1000


class Sensor(NamedTuple):
    """Columns of a model that are dropped, kept or observed twice together."""

    name: str
    columns: tuple[int, ...]


def sensors_of(hmm: HMM, named: Mapping[str, Any]) -> list[Sensor]:
    """Those that are `named`, and one for each other column, in the order of their first columns."""
    keyword = option("sensors", flag="sensor")
    if not isinstance(named, Mapping):
        raise InputError(f"{keyword} takes the columns of each sensor by its name, as in {{'gyro': 'g*'}}")
    sensors = [_sensor(hmm, str(name), selection) for name, selection in named.items()]
    sensor_of: dict[int, str] = {}
    for name, columns in sensors:
        for c in columns:
            if c in sensor_of:
                both = f"{quote(sensor_of[c])} and {quote(name)}"
                raise InputError(f"the column {quote(hmm.column_names[c])} is in two sensors, {both}; leave it in one")
            sensor_of[c] = name
    singles = [Sensor(name, (c,)) for c, name in enumerate(hmm.column_names) if c not in sensor_of]
    taken = {other.name.casefold() for other in (*singles, *_divided_channels(hmm, [*sensors, *singles]))}
    for name, _ in sensors:
        if name.casefold() in taken:
            raise InputError(f"the sensor {quote(name)} has the name of another sensor, column or channel; rename it")
        taken.add(name.casefold())
    return sorted([*sensors, *singles], key=lambda sensor: sensor.columns)


def _sensor(hmm: HMM, name: str, selection: Any) -> Sensor:
    if isinstance(selection, Iterable) and not isinstance(selection, str):
        selection = tuple(selection)
    try:
        columns = Names(hmm.column_names).selected(selection)
    except InputError as error:
        raise InputError(f"for the sensor {quote(name)}, {error}") from None
    if not (name.strip() and columns):
        raise InputError(f"the sensor {quote(name)} needs a name and at least one column")
    return Sensor(name, tuple(sorted(set(columns))))


def _divided_channels(hmm: HMM, sensors: Sequence[Sensor]) -> list[Sensor]:
    """The channels whose columns belong to several sensors."""
    sensor_of = {c: sensor.name for sensor in sensors for c in sensor.columns}
    channels = [
        Sensor(channel.name, tuple(range(span.start, span.stop)))
        for channel, span in zip(hmm.channels, hmm.column_slices, strict=True)
    ]
    return [channel for channel in channels if len({sensor_of[c] for c in channel.columns}) > 1]


def _observing(sensors: Iterable[Sensor]) -> Variant:
    return Variant(tuple(sorted(c for sensor in sensors for c in sensor.columns)))


@dataclass(frozen=True, repr=False)
class Change:
    """One change, and the `gain` in the objective that it brings, with a 95% interval from `low` to `high`.

    change, channel: "drop" or "repeat" the sensor of that name, or decode by "posterior".
    rank, last_rank: ties put its place anywhere between these. None if the data cannot show this change.
    basis, trials: where `gain` comes from, and the number of trials, or units of the data, behind it.
    model_gain: what the model expects, whatever the basis.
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


def possible_changes(hmm: HMM, sensors: Sequence[Sensor]) -> dict[Variant, tuple[str, str | None]]:
    """The name of each change, and of its sensor.

    Only whole channels are observed twice: a model does not say how a second draw of some of a channel's columns
    would be correlated with the rest.
    """
    present = Variant.unchanged(hmm).columns
    changes: dict[Variant, tuple[str, str | None]] = {Variant(present, POSTERIOR): ("posterior", None)}
    divided = _divided_channels(hmm, sensors)
    in_divided = {c for channel in divided for c in channel.columns}

    def twice(sensor: Sensor) -> Variant:
        return Variant((*present, *(len(present) + c for c in sensor.columns)))

    for sensor in sensors:
        if in_divided.isdisjoint(sensor.columns):
            changes[twice(sensor)] = "repeat", sensor.name
        if len(sensors) > 1:
            changes[_observing(other for other in sensors if other != sensor)] = "drop", sensor.name
    for channel in divided:
        changes[twice(channel)] = "repeat", channel.name
    return changes


def rank_changes(
    sensors: Sequence[Sensor], simulated: SimulatedLosses, measured: MeasuredLosses | None
) -> list[Change]:
    """The best first, and last those that the data cannot show."""
    names, unchanged = possible_changes(simulated.hmm, sensors), Variant.unchanged(simulated.hmm)
    share = costs.SIDE_FIGURE_SHARE if measured else 1
    simulated.measure([unchanged, *names], share * costs.ADVICE_BUDGET, paired=True)
    by_model = {variant: simulated.gain(variant, unchanged) for variant in names}
    gains = by_model
    if measured:
        # Data holds no second observation of a channel.
        measurable = [variant for variant, (change, _) in names.items() if change != "repeat"]
        measured.measure(measurable)
        gains = {variant: measured.gain(variant, unchanged) for variant in measurable}
    ranked = sorted(gains, key=lambda variant: -gains[variant].value)
    ranks = dict(zip(ranked, (measured or simulated).ranks(ranked), strict=True))

    changes = []
    for variant in sorted(names, key=lambda v: (v not in gains, -gains.get(v, by_model[v]).value)):
        gain, below, above, units = gains.get(variant, by_model[variant])
        low, high = max(-1, gain - below), min(1, gain + above)
        rank, last_rank = ranks.get(variant, (None, None))
        basis: Basis = "data" if measured and variant in gains else "model"
        changes.append(Change(*names[variant], gain, low, high, rank, last_rank, units, basis, by_model[variant].value))
    return changes


MOST_SWAPS = 10
USUAL_SWAPS = 3
MOST_SETS = 20
# A greedy search may try this many, whatever they cost.
SETS_IN_ANY_CASE = 2000
# Trying every set is worth it only if each gets this many simulated steps.
STEPS_TO_SCREEN = 30_000

LossesOf = Callable[[Sequence[Variant]], Iterable[float]]


@dataclass(frozen=True)
class Search:
    """For `keep` of the `sensors`, where the budget allows `affordable` sets to be tried."""

    sensors: Sequence[Sensor]
    keep: int
    affordable: float

    @property
    def possible_sets(self) -> int:
        return math.comb(len(self.sensors), self.keep)

    @property
    def sets_to_try(self) -> int:
        """For a greedy search, a guess."""
        greedy = self._one_by_one + USUAL_SWAPS * self._swaps
        if self.possible_sets <= max(self.affordable, min(greedy, self._allowed), 1):
            return self.possible_sets
        return min(greedy, self._allowed)

    @property
    def _allowed(self) -> int:
        return int(max(self.affordable, SETS_IN_ANY_CASE))

    @property
    def _one_by_one(self) -> int:
        """The most sets that are tried on the way to one of the right size."""
        return min(self.keep, len(self.sensors) - self.keep) * len(self.sensors)

    @property
    def _swaps(self) -> int:
        return self.keep * (len(self.sensors) - self.keep)

    @property
    def stride(self) -> int:
        """The sensors that a greedy search adds or drops at once: one, unless that would take too long."""
        return max(1, math.ceil(self._one_by_one / self._allowed))

    @property
    def rounds_of_swaps(self) -> int:
        """The most that there is room for."""
        return min(MOST_SWAPS, max(0, self._allowed - self._one_by_one) // max(1, self._swaps))

    @property
    def is_exhaustive(self) -> bool:
        return self.sets_to_try == self.possible_sets

    def run(self, losses_of: LossesOf) -> list[Variant]:
        """The sets of the right size that were tried, best first."""
        tried: dict[tuple[int, ...], float] = {}

        def variant(chosen: Iterable[int]) -> Variant:
            return _observing(self.sensors[s] for s in chosen)

        def best_of(sets: Iterable[Iterable[int]]) -> list[set[int]]:
            """The first few, as many as the stride."""
            rivals = [tuple(sorted(chosen)) for chosen in sets]
            new = [chosen for chosen in rivals if chosen not in tried]
            if new:
                tried.update(zip(new, losses_of([variant(chosen) for chosen in new]), strict=True))
            return [set(chosen) for chosen in sorted(rivals, key=tried.__getitem__)[: self.stride]]

        if self.is_exhaustive:
            best_of(combinations(range(len(self.sensors)), self.keep))
        else:
            self._greedily(best_of)
        return [variant(chosen) for chosen in sorted(tried, key=tried.__getitem__) if len(chosen) == self.keep]

    def _greedily(self, best_of: Callable[[Iterable[set[int]]], list[set[int]]]) -> None:
        """Adds the best sensor to none, or drops the worst from all, whichever is the shorter way; then swaps."""
        every = set(range(len(self.sensors)))
        chosen = set() if 2 * self.keep <= len(every) else every
        # The last sensor is always taken singly, so that many sets of the right size are tried.
        while len(chosen) < self.keep:
            best = best_of(chosen | {added} for added in sorted(every - chosen))
            chosen = set.union(*best[: max(1, self.keep - len(chosen) - 1)])
        while len(chosen) > self.keep:
            best = best_of(chosen - {dropped} for dropped in sorted(chosen))
            chosen = set.intersection(*best[: max(1, len(chosen) - self.keep - 1)])
        for _ in range(self.rounds_of_swaps):
            swaps = [chosen - {dropped} | {added} for dropped in sorted(chosen) for added in sorted(every - chosen)]
            swapped = best_of([chosen, *swaps])[0]
            if swapped == chosen:
                return
            chosen = swapped


@dataclass(frozen=True, repr=False)
class ChannelSet(Estimate):
    """The accuracy with only the sensors that `channels` names. Ties put its place anywhere from `rank` to `last_rank`.

    `raw_accuracy` makes no allowance for having been chosen, and `model_accuracy` is what the model expects.
    """

    channels: list[str]
    rank: int
    last_rank: int
    raw_accuracy: float
    model_accuracy: float

    def __repr__(self) -> str:
        return f"<ChannelSet {self.channels}: accuracy {self.accuracy:.2%}, {self.low:.2%} to {self.high:.2%}>"

    @property
    def tied(self) -> bool:
        return self.rank != self.last_rank


def choose_by_model(sensors: Sequence[Sensor], losses: SimulatedLosses, keep: int) -> tuple[list[ChannelSet], Search]:
    """The search has trials of its own, and the best sets that it finds are then compared on fresh ones."""
    hmm = losses.hmm
    trial_work = losses.work_among_many(_observing(sensors[:keep]))
    fewest = max(FEWEST_TRIALS, int(STEPS_TO_SCREEN // losses.task.mean_length))
    search = Search(sensors, keep, costs.CHOOSING_BUDGET / (costs.model_setup(hmm) + fewest * trial_work))
    trials = max(fewest, int(costs.CHOOSING_BUDGET / search.sets_to_try / trial_work))

    def screened(variants: Sequence[Variant]) -> Iterable[float]:
        if search.possible_sets <= MOST_SETS and search.is_exhaustive:
            return [0] * len(variants)  # all of them are compared in any case
        return losses.roughly(variants, trials)

    best = search.run(screened)[:MOST_SETS]
    losses.measure([*best, Variant.unchanged(hmm)], costs.CHOOSING_BUDGET, skip=trials)
    best.sort(key=lambda variant: losses[variant].mean())
    return _ranked(sensors, best, losses, losses), search


def choose_by_data(
    sensors: Sequence[Sensor], simulated: SimulatedLosses, losses: MeasuredLosses, keep: int
) -> tuple[list[ChannelSet], Search]:
    hmm = simulated.hmm
    search = Search(sensors, keep, costs.ADVICE_BUDGET / losses.work(_observing(sensors[:keep])))

    def measured(variants: Sequence[Variant]) -> list[float]:
        losses.measure(variants)
        return [float(losses[variant].mean()) for variant in variants]

    tried = search.run(measured)
    simulated.measure([*tried[:MOST_SETS], Variant.unchanged(hmm)], costs.SIDE_FIGURE_SHARE * costs.CHOOSING_BUDGET)
    return _ranked(sensors, tried, losses, simulated), search


def _ranked(
    sensors: Sequence[Sensor], tried: Sequence[Variant], losses: Losses, simulated: SimulatedLosses
) -> list[ChannelSet]:
    """The first of the sets that were `tried`, which are in order.

    The best of many is partly the luckiest. So every figure is lowered by the luck that is to be expected among the
    sets that cannot be told from the first, which is none if it leads clearly.
    """
    best = tried[:MOST_SETS]
    # Hsu's comparisons with the best: the truly best set is among those tied for first, 19 times in 20.
    rivals = max(1, len(best) - 1)
    caution = max(1, NormalDist().inv_cdf(1 - 0.05 / rivals) / Z95)
    usual_luck, most_luck = losses.luck([v for v in tried if not losses.is_ahead(best[0], v, caution)])
    sets = []
    for variant, ranks in zip(best, losses.ranks(best, caution), strict=True):
        raw = losses.estimate(variant)
        error_rate = min(1, raw.error_rate + usual_luck)
        fewest, most = raw.fewest_errors, min(1, max(raw.most_errors, raw.error_rate + most_luck))
        names = [sensor.name for sensor in sensors if sensor.columns[0] in variant.columns]
        by_model = simulated.estimate(variant).accuracy
        sets.append(ChannelSet(error_rate, fewest, most, raw.method, names, *ranks, raw.accuracy, by_model))
    return sets


@dataclass(frozen=True, repr=False)
class Advice:
    """Either `changes`, or `sets` and the `search` that found them; the best is first.

    sensors: the columns of each sensor, by name.
    baseline: the objective as the model stands. It is measured on the data, or without any is `model_baseline`.
    model_baseline: what the model expects at `length`.
    track_record: a fitted model's held-out accuracy beside its own figure, where there is no data to go by.
    matching: each state's true label, if they were matched.
    sequences, steps, subjects: how many were read; None without data, or if the data names no subjects.
    units: what counts as independent in the data: "subjects", "sequences", or blocks of "steps".
    """

    objective: Objective
    length: int
    sensors: dict[str, list[str]]
    baseline: Estimate
    model_baseline: Estimate
    changes: list[Change]
    sets: list[ChannelSet]
    search: Search | None
    seed: int
    track_record: TrackRecord | None
    matching: dict[str, str | None] | None = None
    folds: int | None = None
    sequences: int | None = None
    steps: int | None = None
    subjects: int | None = None
    units: UnitKind | None = None
    training_data: bool | None = None

    def __repr__(self) -> str:
        found = f"{len(self.sets)} .sets" if self.sets else f"{len(self.changes)} .changes"
        baseline = f"{self.objective.wording} {self.baseline.accuracy:.2%} ({self.baseline.method})"
        return f"<Advice: {baseline}; the first of {found} is {(self.sets or self.changes)[0]!r}>"

    @property
    def on_data(self) -> bool:
        return self.baseline.method == "measured"


def advise(
    hmm: HMM,
    length: int | None = None,
    objective: str = "overall",
    *,
    sequences: Any = None,
    states: Any = None,
    folds: int | None = None,
    keep: int | None = None,
    sensors: Mapping[str, Any] | None = None,
    assume_model: bool = False,
    precision: float = PRECISION,
    seed: int = 0,
    jobs: int | None = None,
    progress: Progress = no_progress,
    **reading: Any,
) -> Advice:
    """Rank single changes, or the sets of `keep` sensors, by "overall", "balanced" or "groups" accuracy.

    Each column is a sensor of its own, but for those that `sensors` joins under a name: `{"gyro": "g*"}`, or a list.

    With `sequences` they are measured on that data, and `folds` refits the model in each fold. The data, its true
    `states` and the keywords that say how to read it are as in `evaluate`.

    The model's own figures are simulated to `precision` at `length`: by default the data's mean, or else 1,000.
    Without data, a model that its held-out accuracy shows to be far off is refused, unless `assume_model`.
    `progress` is called with each amount of simulated work that is done.
    """
    goal = objective_named(objective, hmm)
    all_sensors = sensors_of(hmm, {} if sensors is None else sensors)
    if keep is not None:
        limits.require_between("the number of sensors to keep", keep, 1, limits.CHANNELS)
        if keep > len(all_sensors):
            raise InputError(f"{option('keep', keep)} asks for more sensors than the model's {len(all_sensors)}")
    dataset = measured = record = None
    if sequences is None:
        _refuse_without_data(states=states, folds=folds, **reading)
        record = track_record(hmm, jobs, costs.SIDE_FIGURE_SHARE)
        if record and record.far_off and not assume_model:
            raise _far_off(hmm, record)
    else:
        dataset = read_labelled(hmm, sequences, states, any_states=needs_matching(hmm), with_groups=True, **reading)
        measured = MeasuredLosses(hmm, dataset, goal, folds, jobs)
    if length is None:
        length = chosen_length(hmm, None, DEFAULT_LENGTH)
        if dataset:
            length = typical_length(hmm, dataset.data.steps, len(dataset.data))
    task = Task(hmm, hmm, length, seed=seed)
    simulated = SimulatedLosses(hmm, length, goal, precision, seed, jobs, progress)

    changes: list[Change] = []
    sets: list[ChannelSet] = []
    search = None
    if keep is None:
        changes = rank_changes(all_sensors, simulated, measured)
    elif measured:
        sets, search = choose_by_data(all_sensors, simulated, measured, keep)
    else:
        sets, search = choose_by_model(all_sensors, simulated, keep)

    unchanged = Variant.unchanged(hmm)
    expected = simulated.estimate(unchanged)
    if goal == OVERALL and not measured:
        expected = expected_accuracy(task, jobs)  # the very figure that `predict` gives
    elif goal == OVERALL:
        expected = exact_accuracy(task, costs.SIDE_FIGURE_SHARE * costs.EXACT_BUDGET) or expected
    columns = {sensor.name: [hmm.column_names[c] for c in sensor.columns] for sensor in all_sensors}
    advice = Advice(goal, length, columns, expected, expected, changes, sets, search, seed, record)
    if not (dataset and measured):
        return advice
    return replace(
        advice,
        baseline=measured.estimate(unchanged),
        matching=measured.labelling.matching,
        folds=len(measured.folds) if measured.folds else None,
        units=measured.units.kind,
        sequences=len(dataset.data),
        steps=dataset.data.steps,
        subjects=dataset.subject_count,
        training_data=dataset.data.is_training_data_of(hmm),
    )


def _refuse_without_data(**keywords: Any) -> None:
    for keyword, value in keywords.items():
        is_given = bool(value) if isinstance(value, bool | tuple) else value is not None
        if is_given:
            raise InputError(
                f"{option(keyword)} applies only to data; give that with {option('sequences', flag='data')}"
            )


def _far_off(hmm: HMM, record: TrackRecord) -> InputError:
    return InputError(
        f"{quote(hmm.name)} is {record.held_out.accuracy:.2%} accurate on held-out data, with over twice the errors "
        "that it expects of itself, so its own advice would mislead; give labelled data with "
        f"{option('sequences', flag='data')} (and {option('folds', 5)} if the model was fitted to it), "
        f"or {option('assume_model', True)} to go on regardless"
    )
