"""What a config file describes, and the rows it expands to."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, NamedTuple

from hmmcos.accuracy.monte_carlo.runner import Stopping
from hmmcos.accuracy.monte_carlo.task import Task
from hmmcos.accuracy.predictors.forecast import Predictor
from hmmcos.errors import InputError, ModelError, quote
from hmmcos.experiment.axes import AXES, axis_named
from hmmcos.inference.decoders import DECODERS, Decoder, decoder_named
from hmmcos.model.hmm import HMM
from hmmcos.model.scenario import Scenario, Setting

Grid = Mapping[str, Sequence[Any]]


@dataclass(frozen=True, slots=True)
class Case:
    """One row of a study: a scenario at one setting. An axis that does not apply to it is left out."""

    scenario: Scenario
    setting: Setting
    task: Task


class Layout(NamedTuple):
    """What a config says of its figure. Sizes are in inches."""

    title: str | None = None
    width: float | None = None
    height: float | None = None


@dataclass(frozen=True)
class Study:
    """`grid` has the values of each axis that is set: the length always, and any others."""

    title: str
    scenarios: Sequence[Scenario]
    grid: Grid
    predictors: Mapping[str, Predictor]
    stopping: Stopping = field(default_factory=Stopping)
    seed: int = 0
    decode_with: Callable[[HMM], HMM] | None = None
    decimals: int = 3
    figure: Layout = field(default_factory=Layout)

    def axes_changing(self, what: str) -> dict[str, Sequence[Any]]:
        """Parameters first, then in the order of AXES, which is the order in which they are applied."""
        names = [*(name for name in self.grid if name not in AXES), *(name for name in AXES if name in self.grid)]
        return {name: self.grid[name] for name in names if axis_named(name).changes == what}

    @cached_property
    def decoders(self) -> dict[Decoder, Setting]:
        """Each decoder at every value of the parameters that it takes, so Viterbi has one row among many lags."""
        parameters = self.axes_changing("decoder")
        names, found = parameters.pop("decoder", [None]), {}
        for values in _combinations(parameters):
            for name in names:
                taken = values if len(names) == 1 else _taken_by(name, values)
                try:  # `lag: none` still asks for the decoder that has a lag
                    decoder = decoder_named(name or _first_taking(values), **taken)
                except InputError as error:
                    raise ModelError(str(error), next(iter(taken))) from None
                found[decoder] = {"decoder": decoder.name} | {key: v for key, v in taken.items() if v is not None}
        order = [*names, *DECODERS]
        return dict(sorted(found.items(), key=lambda item: order.index(item[0].name)))

    @cached_property
    def cases(self) -> list[Case]:
        """A ModelError's field is the axis whose value is at fault."""
        cases, axes = [], self.axes_changing("model")
        trials = [
            (n, decoder, {"length": n, **own}) for n in self.grid["length"] for decoder, own in self.decoders.items()
        ]
        for base in self.scenarios:
            for scenario, values in _variants(base, axes) if axes else [(base, {})]:
                believed = self.decode_with(scenario.model) if self.decode_with else scenario.model
                for length, decoder, setting in trials:
                    task = Task(scenario.model, believed, length, decoder, self.seed)
                    cases.append(Case(scenario, {**base.family, **values, **setting}, task))
        return cases


def _combinations(axes: Grid) -> Iterator[dict[str, Any]]:
    return (dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values()))


def _taken_by(decoder: str, parameters: Mapping[str, Any]) -> dict[str, Any]:
    return {each.name: parameters[each.name] for each in fields(DECODERS[decoder]) if each.name in parameters}


def _first_taking(parameters: Mapping[str, Any]) -> str:
    return max(DECODERS, key=lambda name: len(_taken_by(name, parameters)))


def _variants(base: Scenario, axes: Grid) -> Iterator[tuple[Scenario, Setting]]:
    """A scenario that lacks a swept parameter is run once, as it is."""
    for values in _combinations({name: axes[name] for name in axes if name in AXES or name in base.parameters}):
        parameters = {name: value for name, value in values.items() if name not in AXES}
        try:
            scenario = base.with_parameters(parameters) if parameters else base
        except InputError as error:
            raise ModelError(str(error), *(parameters if len(parameters) == 1 else ())) from None
        for name, value in values.items():
            if name in AXES and (vary := AXES[name].vary):
                try:
                    scenario = vary(scenario, value)
                except InputError as error:
                    raise ModelError(f"{quote(base.model.name)} cannot take {name} {value}: {error}", name) from None
        yield scenario, values
