"""What a study sweeps, and the rows that it expands to."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from hmmcos import limits
from hmmcos.accuracy.predictors import Predictor
from hmmcos.accuracy.runner import Stopping
from hmmcos.accuracy.trials import Task
from hmmcos.errors import InputError, ModelError, quote
from hmmcos.inference.decoders import DECODERS, Decoder, decoder_named
from hmmcos.model.hmm import HMM
from hmmcos.model.scenario import CosineRule, Scenario, Setting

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


TRANSITION_KINDS = ("uniform", "dirichlet")


@dataclass(frozen=True)
class RandomModels:
    """`count` models for each combination of the lists. Without `symbols` the matrices are square."""

    count: int
    states: Sequence[int]
    symbols: Sequence[int] = ()
    concentration: Sequence[float] = (1.0,)
    transitions: Sequence[str] = ("uniform",)

    def families(self) -> list[tuple[int, int, float, str]]:
        shapes = [(n, m) for n in self.states for m in self.symbols or [n]]
        grid = itertools.product(shapes, self.concentration, self.transitions)
        return [(n, m, concentration, kind) for (n, m), concentration, kind in grid]

    def scenarios(self, seed: int, cosine: CosineRule) -> Iterator[Scenario]:
        for n, m, concentration, kind in self.families():
            # Each family has its own streams, so more models or more families leave the others as they were.
            entropy = [seed, n, m, int(np.float64(concentration).view(np.uint64))]
            emissions, moves = np.random.default_rng(entropy).spawn(2)
            family: Setting = {"states": n, "symbols": m, "concentration": concentration, "transitions": kind}
            name = f"{n}x{m}" + (f"-c{concentration:g}" if len(self.concentration) > 1 else "")
            name += f"-{kind}" if len(self.transitions) > 1 else ""
            # One call draws the same rows as one for each model would.
            matrices = emissions.dirichlet(np.full(m, concentration), (self.count, n))
            chains = moves.dirichlet(np.ones(n), (self.count, n)) if kind == "dirichlet" else None
            for i, emission in enumerate(matrices):
                model = HMM("uniform", "uniform" if chains is None else chains[i], emission, name=f"{name}#{i + 1}")
                yield Scenario(model, cosine=cosine, assumed_uniform=kind == "uniform", family=family)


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


def setting_keys(cases: Sequence[Case]) -> list[str]:
    """Every key of any row, in the order of the row that has most."""
    shapes = dict.fromkeys(tuple(case.setting) for case in cases)
    return list(dict.fromkeys(key for shape in sorted(shapes, key=len, reverse=True) for key in shape))
