"""What a study sweeps, and the rows that it expands to."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Literal

import numpy as np

from hmmcos import limits
from hmmcos.accuracy.predictors import Predictor
from hmmcos.accuracy.runner import Stopping
from hmmcos.accuracy.trials import Task
from hmmcos.arrays import Floats
from hmmcos.errors import InputError, ModelError, quote
from hmmcos.files.yaml_tree import Node
from hmmcos.inference.decoders import DECODERS, Decoder, decoder_named
from hmmcos.model import chains
from hmmcos.model.hmm import HMM
from hmmcos.model.scenario import CosineRule, Scenario, Setting


@dataclass(frozen=True)
class Axis:
    """A setting in which the rows of a study can differ.

    `label` goes under a plot. `phrase` puts one value into words, and `unset` a row that has none. An axis that
    changes the model does so by `vary`; one that changes the decoder is passed to `decoder_named` under its own name.
    """

    label: str
    phrase: str
    read: Callable[[Node], Any]
    changes: Literal["model", "belief", "length", "decoder"] = "model"
    vary: Callable[[Scenario, Any], Scenario] | None = None
    unset: str | None = None


def _lag(node: Node) -> int | None:
    if node.is_word("none") or node.is_word("null"):
        return None
    return node.whole("lag", 0, limits.LAG)


def _concentration(node: Node) -> float:
    value = node.number("concentration")
    if not 1e-6 <= value <= 1e9:
        node.fail("concentration must be from 1e-6 to 1e9")
    return value


# The keys of `sweep`, in the order in which they are applied. Those that leave the model alone are plain keys too.
AXES = {
    "stay": Axis("Chance of staying", "stay {}", lambda node: node.probability("stay"), vary=Scenario.with_stay),
    "noise": Axis("Emission noise", "noise {}", lambda node: node.probability("noise"), vary=Scenario.with_noise),
    "length": Axis("Length (steps)", "length {}", lambda node: node.whole("length", 1, limits.LENGTH), "length"),
    "decoder": Axis("Decoder", "{} decoder", lambda node: node.choice("decoder", DECODERS), "decoder"),
    "lag": Axis("Lag (steps)", "lag {}", _lag, "decoder", unset="no limit on the lag"),
}
# The keys of `random`, which say how models are drawn.
RANDOM_AXES = {
    "states": Axis("States", "{} states", lambda node: node.whole("states", 1, limits.STATES)),
    "symbols": Axis("Symbols", "{} symbols", lambda node: node.whole("symbols", 1, limits.SYMBOLS)),
    "concentration": Axis("Dirichlet concentration", "concentration {}", _concentration),
    "transitions": Axis("Transitions", "{} transitions", lambda node: node.choice("transitions", RANDOM_TRANSITIONS)),
}


# What comes before a parameter of `decode_with`, as a key of `sweep`.
BELIEVED = "decode_with."


def axis_named(name: str) -> Axis:
    """Any name that is in neither table is a parameter, of a scenario or of the model that decodes."""
    literal = name.replace("{", "{{").replace("}", "}}")
    if name.startswith(BELIEVED):
        label, phrase = name.replace(BELIEVED, "Assumed ", 1), literal.replace(BELIEVED, "assumed ", 1)
        return Axis(label, phrase + " {}", lambda node: node.number(name), "belief")
    return AXES.get(name) or RANDOM_AXES.get(name) or Axis(name, literal + " {}", lambda node: node.number(name))


def setting_phrase(key: str, value: str) -> str:
    """Such as "stay 1/3", "posterior decoder" or "8 states". The value is blank for a row that has none."""
    axis = axis_named(key)
    if value:
        return axis.phrase.format(value)
    if key in RANDOM_AXES:
        return "listed models"
    return axis.unset or f"without {key}"


def _sparse(rng: "np.random.Generator", n: int) -> Floats:
    """Each state leads to the next on a random tour of all, which connects them, and to one more drawn at random."""
    tour, share = rng.permutation(n), rng.random(n)
    transition = np.zeros((n, n))
    transition[tour, np.roll(tour, -1)] = 1 - share
    transition[tour, rng.integers(n, size=n)] += share
    return transition


def _stay_or_move(stay: Floats) -> Floats:
    """State i stays with chance `stay[i]`, or moves to the next. After the last comes the first."""
    return np.diag(stay) + np.roll(np.diag(1 - stay), 1, axis=1)


def _left_to_right(rng: "np.random.Generator", n: int) -> tuple[Floats, Floats]:
    """The stays are long, or nearly every step would be in the last state."""
    stay = np.append(rng.uniform(0.8, 1, n - 1), 1)
    return np.eye(1, n)[0], _stay_or_move(stay)


# Each kind draws the start and the transitions of one model with `n` states.
RANDOM_TRANSITIONS: dict[str, Callable[["np.random.Generator", int], tuple[Any, Any]]] = {
    "uniform": lambda rng, n: ("uniform", "uniform"),
    "dirichlet": lambda rng, n: ("uniform", rng.dirichlet(np.ones(n), n)),
    "sticky": lambda rng, n: ("uniform", chains.sticky(n, rng.uniform(0.5, 1) if n > 1 else 1)),
    "ring": lambda rng, n: ("uniform", _stay_or_move(rng.random(n))),
    "left-to-right": _left_to_right,
    "sparse": lambda rng, n: ("uniform", _sparse(rng, n)),
}


@dataclass(frozen=True)
class RandomModels:
    """`count` models for each combination of the lists. Without `symbols` the matrices are square."""

    count: int
    states: Sequence[int]
    symbols: Sequence[int] = ()
    concentration: Sequence[float] = (1.0,)
    transitions: Sequence[str] = ("uniform",)

    def families(self) -> list[tuple[int, int, float, str]]:
        """Each combination of states, symbols, concentration and kind of transitions."""
        shapes = [(n, m) for n in self.states for m in self.symbols or [n]]
        grid = itertools.product(shapes, self.concentration, self.transitions)
        return [(n, m, concentration, kind) for (n, m), concentration, kind in grid]

    def scenarios(self, seed: int, cosine: CosineRule) -> Iterator[Scenario]:
        """Each family has its own streams, so more models or more families leave the others as they were."""
        for n, m, concentration, kind in self.families():
            entropy = [seed, n, m, int(np.float64(concentration).view(np.uint64))]
            emission_rng, transition_rng = np.random.default_rng(entropy).spawn(2)
            emissions = emission_rng.dirichlet(np.full(m, concentration), (self.count, n))
            family: Setting = {"states": n, "symbols": m, "concentration": concentration, "transitions": kind}
            name = f"{n}x{m}"
            if len(self.concentration) > 1:
                name += f"-c{concentration:g}"
            if len(self.transitions) > 1:
                name += f"-{kind}"
            for i in range(self.count):
                initial, transition = RANDOM_TRANSITIONS[kind](transition_rng, n)
                model = HMM(initial, transition, emissions[i], name=f"{name}#{i + 1}")
                yield Scenario(model, cosine=cosine, family=family)


Grid = Mapping[str, Sequence[Any]]


@dataclass(frozen=True, slots=True)
class Case:
    """One row of a study: a scenario at one setting. An axis that does not apply to it is left out."""

    scenario: Scenario
    setting: Setting
    task: Task


PANELS = ("accuracy", "errors", "agreement")


@dataclass(frozen=True)
class FigureOptions:
    """What a config says of its figure. Sizes are in inches, and `labels` are by setting."""

    title: str | None = None
    width: float | None = None
    height: float | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    panels: Sequence[str] = PANELS


@dataclass(frozen=True)
class Belief:
    """`decode_with`: `model` gives what decodes a source, at these values of some of its `parameters`."""

    model: Callable[[HMM, Mapping[str, float]], HMM]
    parameters: Sequence[str] = ()


@dataclass(frozen=True)
class Study:
    """`grid` has the values of each axis that is set: the length always, and any others."""

    title: str
    scenarios: Sequence[Scenario]
    grid: Grid
    predictors: Mapping[str, Predictor]
    stopping: Stopping = field(default_factory=Stopping)
    seed: int = 0
    decode_with: Belief | None = None
    decimals: int = 3
    figure: FigureOptions = field(default_factory=FigureOptions)

    def axes_changing(self, what: str) -> dict[str, Sequence[Any]]:
        """Parameters first, then in the order of AXES, which is the order in which they are applied."""
        names = [name for name in self.grid if name not in AXES] + [name for name in AXES if name in self.grid]
        return {name: self.grid[name] for name in names if axis_named(name).changes == what}

    @cached_property
    def decoders(self) -> dict[Decoder, Setting]:
        """Each decoder at every value of the parameters that it takes, so Viterbi has one row among many lags."""
        parameters = self.axes_changing("decoder")
        # Unless it is named, the decoder is the first that takes the parameters, so even `lag: none` picks one.
        names = parameters.pop("decoder", None) or [max(DECODERS, key=lambda name: len(_taken_by(name, parameters)))]
        found: dict[Decoder, Setting] = {}
        for name in names:
            # A lone decoder is given all of them, to refuse those that it does not take.
            for values in _combinations(parameters if len(names) == 1 else _taken_by(name, parameters)):
                try:
                    decoder = decoder_named(name, **values)
                except InputError as error:
                    raise ModelError(str(error), next(iter(values))) from None
                found[decoder] = {"decoder": name} | {key: value for key, value in values.items() if value is not None}
        return found

    @cached_property
    def cases(self) -> list[Case]:
        """The rows, by scenario, model, belief, length and decoder. A ModelError's field is the axis at fault."""
        cases = []
        axes = self.axes_changing("model")
        for base in self.scenarios:
            # A scenario that lacks a swept parameter is run once, as it is.
            own_axes = {name: values for name, values in axes.items() if name in AXES or name in base.parameters}
            for values in _combinations(own_axes):
                scenario = _varied(base, values)
                for (belief, believed), length in itertools.product(self._beliefs(scenario.model), self.grid["length"]):
                    setting = {**base.family, **values, **belief, "length": length}
                    for decoder, decoding in self.decoders.items():
                        task = Task(scenario.model, believed, length, decoder, self.seed)
                        cases.append(Case(scenario, {**setting, **decoding}, task))
        return cases

    def _beliefs(self, source: HMM) -> list[tuple[Setting, HMM]]:
        """Each model that decodes the source's trials, after its setting."""
        if not self.decode_with:
            return [({}, source)]
        settings = _combinations(self.axes_changing("belief"))
        return [(values, self.decode_with.model(source, values)) for values in settings]

    @cached_property
    def varying_keys(self) -> list[str]:
        """The settings that differ between rows. Square matrices vary in states alone."""
        settings = [case.setting for case in self.cases]
        keys = [key for key in setting_keys(self.cases) if len({setting.get(key) for setting in settings}) > 1]
        square = all(setting.get("states") == setting.get("symbols") for setting in settings)
        return [key for key in keys if not (key == "symbols" and square)]

    @property
    def swept_keys(self) -> list[str]:
        """What tells one scenario's rows apart. How a random model was drawn is in its name."""
        return [key for key in self.varying_keys if key in self.grid]


def _combinations(axes: Grid) -> list[dict[str, Any]]:
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def _taken_by(decoder: str, parameters: Grid) -> Grid:
    return {each.name: parameters[each.name] for each in fields(DECODERS[decoder]) if each.name in parameters}


def _varied(base: Scenario, values: Mapping[str, Any]) -> Scenario:
    """The scenario with its parameters set, and then changed by each of AXES."""
    scenario = base
    parameters = {name: value for name, value in values.items() if name not in AXES}
    if parameters:
        try:
            scenario = base.with_parameters(parameters)
        except InputError as error:
            at_fault = list(parameters) if len(parameters) == 1 else []
            raise ModelError(str(error), *at_fault) from None
    for name, value in values.items():
        if name in AXES and (vary := AXES[name].vary):
            try:
                scenario = vary(scenario, value)
            except InputError as error:
                raise ModelError(f"{quote(base.model.name)} cannot take {name} {value}: {error}", name) from None
    return scenario


def setting_keys(cases: Sequence[Case]) -> list[str]:
    """Every key of any row, in the order of the row that has most."""
    shapes = dict.fromkeys(tuple(case.setting) for case in cases)
    return list(dict.fromkeys(key for shape in sorted(shapes, key=len, reverse=True) for key in shape))
