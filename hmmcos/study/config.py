"""Reads config files. A scenario file is a config that leaves every setting at its default."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, TypeVar

import numpy as np

from hmmcos import limits
from hmmcos.accuracy.predictors import DEFAULT_PREDICTORS, PREDICTORS, OwnFunction, Predictor, own_predictor
from hmmcos.accuracy.runner import Stopping
from hmmcos.errors import InputError, ModelError
from hmmcos.files.models import (
    MODEL_KEYS,
    ModelReader,
    cosine_changes,
    read_scenario,
    read_scenarios,
    require_distinct_names,
)
from hmmcos.files.yaml_tree import Node, Source, read_yaml
from hmmcos.model.hmm import HMM, aligned_with
from hmmcos.model.scenario import CosineRule, Scenario
from hmmcos.study.grid import AXES, TRANSITION_KINDS, Layout, RandomModels, Study, axis_named

PLAIN_AXES = tuple(name for name, axis in AXES.items() if axis.changes != "model")
SETTINGS = (
    "title",
    "trials",
    "seed",
    *PLAIN_AXES,
    "decode_with",
    "precision",
    "sweep",
    "predictors",
    "decimals",
    "figure",
)
CONFIG_KEYS = ("description", "scenarios", "random", "cosine", *SETTINGS)
DEFAULT_LENGTH = 15
FIGURE_INCHES = 2, 30
Value = TypeVar("Value")


def read_study(
    source: Source,
    trials: int | None = None,
    length: int | None = None,
    seed: int | None = None,
    own: Mapping[str, OwnFunction] | None = None,
) -> Study:
    """The arguments, where given, override the file, but the user's `own` predictors join its."""
    root = read_yaml(source)
    fields, listed = _fields_and_scenarios(root)
    grid = _grid(fields, listed) | ({} if length is None else {"length": [length]})
    settings: dict[str, Any] = _settings(fields) | ({} if seed is None else {"seed": seed})
    study = replace(Study(source.path.stem, listed, grid, _predictors(fields.get("predictors"), own or {})), **settings)
    if trials is not None:
        study = replace(study, stopping=replace(study.stopping, trials=trials))
    limits.require_between("seed", study.seed, 0, limits.SEED)
    random = _random(fields["random"]) if "random" in fields else None
    with (fields.get("sweep") or fields.get("random") or root).blamed():
        _require_size(study, random)
    if random:
        rule = CosineRule(**cosine_changes(fields.get("cosine")))
        study = replace(study, scenarios=[*listed, *random.scenarios(study.seed, rule)])
    _require_valid_cases(study, fields)
    return study


def _require_valid_cases(study: Study, fields: Mapping[str, Node]) -> None:
    """Expands the grid now, so that a value that cannot be used is refused with its line, before any trial."""
    try:
        study.cases  # noqa: B018
    except ModelError as error:
        swept = fields["sweep"].child(error.field[0]) if "sweep" in fields and error.field else None
        (swept or fields.get(str(*error.field)) or fields["sweep"]).fail(str(error))


def _fields_and_scenarios(root: Node) -> tuple[dict[str, Node], list[Scenario]]:
    if root.child("scenarios") or root.child("random"):
        if node := root.child("parameters"):
            node.fail("`parameters` belong in a scenario; a config sets their values under `sweep`")
        fields = root.fields("a config", CONFIG_KEYS)
        return fields, _listed_scenarios(fields)
    for key, node in root.fields("the file", MODEL_KEYS + CONFIG_KEYS).items():
        if key in SETTINGS:
            node.fail(f"`{key}` belongs in a config, which needs `scenarios` or `random` to say what to run")
    return {}, read_scenarios(root)


def _listed_scenarios(fields: Mapping[str, Node]) -> list[Scenario]:
    changes = cosine_changes(fields.get("cosine"))
    found: list[tuple[Node, Scenario]] = []
    for i, node in enumerate(fields["scenarios"].one_or_more("scenarios") if "scenarios" in fields else []):
        if isinstance(node.value, str):
            for scenario in read_scenarios(read_yaml(node.linked_file("scenarios"))):
                found.append((node, replace(scenario, cosine=replace(scenario.cosine, **changes))))
            require_distinct_names(found)
        else:
            found.append((node, read_scenario(node, f"{node.source.path.stem}-{i + 1}", CosineRule(**changes))))
    require_distinct_names(found)
    return [scenario for _, scenario in found]


def _settings(fields: Mapping[str, Node]) -> dict[str, Any]:
    readers: dict[str, Callable[[Node], Any]] = {
        "title": lambda node: node.text("title"),
        "seed": lambda node: node.whole("seed", 0, limits.SEED),
        "decimals": lambda node: node.whole("decimals", 0, 15),
        "decode_with": _decode_with,
    }
    stopping = Stopping(fields["trials"].whole("trials", 1, limits.TRIALS)) if "trials" in fields else Stopping()
    if "precision" in fields:
        with fields["precision"].blamed():
            stopping = replace(stopping, precision=fields["precision"].number("precision"))
    return {key: read(fields[key]) for key, read in readers.items() if key in fields} | {
        "stopping": stopping,
        "figure": _layout(fields),
    }


def _layout(fields: Mapping[str, Node]) -> Layout:
    sizes = {}
    for key, node in (fields["figure"].fields("figure", ("width", "height")) if "figure" in fields else {}).items():
        sizes[key] = node.number(f"{key}, in inches,")
        if not FIGURE_INCHES[0] <= sizes[key] <= FIGURE_INCHES[1]:
            node.fail(f"{key} is in inches, from {FIGURE_INCHES[0]} to {FIGURE_INCHES[1]}")
    return Layout(fields["title"].text("title") if "title" in fields else None, **sizes)


def _predictors(node: Node | None, own: Mapping[str, OwnFunction]) -> dict[str, Predictor]:
    def name_of(item: Node) -> str:
        if ":" in item.text("a predictor") or item.value.endswith(".py"):
            item.fail("a config never names code to run; give your function with --predictor FILE.py:FUNCTION")
        return item.choice("a predictor", PREDICTORS)

    names: Iterable[str] = DEFAULT_PREDICTORS
    if node:
        names = [] if node.value == [] or node.is_word("none") else map(name_of, node.one_or_more("predictors"))
    if not isinstance(own, Mapping):
        raise InputError('predictors maps names to functions, as in {"mine": f}; the config chooses built-in ones')
    return {name: PREDICTORS[name] for name in names} | {name: own_predictor(name, own[name]) for name in own}


def _grid(fields: Mapping[str, Node], listed: Sequence[Scenario]) -> dict[str, list[Any]]:
    """A swept value takes the place of the plain one."""
    grid = {"length": [DEFAULT_LENGTH]} | {key: [AXES[key].read(fields[key])] for key in PLAIN_AXES if key in fields}
    if "sweep" in fields:
        names = [*AXES, *(name for scenario in listed for name in scenario.parameters)]
        by_key = {name.casefold(): name for name in names}
        written = fields["sweep"].entries("sweep")
        for key, node in zip(written, fields["sweep"].fields("sweep", by_key).values(), strict=True):
            name = key if key in names else by_key[key.casefold()]
            grid[name] = _values(node, name, axis_named(name).read)
    return grid


def _values(node: Node, name: str, read: Callable[[Node], Value]) -> list[Value]:
    """One value, a list, or a range; each value once."""
    if isinstance(node.value, dict):
        items = _range(node, name, read)
    else:
        items = node.numeric_items(name) if isinstance(node.value, list) else [node]
    return list(dict.fromkeys(map(read, items)))


def _range(node: Node, name: str, read: Callable[[Node], object]) -> list[Node]:
    """`from` and `to`, both included, with a `step`, or with a `count` on a linear or log `scale`."""
    fields = node.fields(f"the range of {name}", ("from", "to", "step", "count", "scale"), required=("from", "to"))
    first, last = read(fields["from"]), read(fields["to"])
    if not isinstance(first, int | float) or not isinstance(last, int | float):
        node.fail(f"{name} takes a list, not a range")
    if "count" in fields and "step" not in fields:
        logarithmic = "scale" in fields and fields["scale"].choice("scale", ("linear", "log")) == "log"
        if logarithmic and min(first, last) <= 0:
            node.fail("a range on a log scale must stay above 0")
        count = fields["count"].whole("count", 2, limits.RANGE_VALUES)
        values = (np.geomspace if logarithmic else np.linspace)(first, last, count)
    elif fields.keys() & {"count", "scale"} or not ("step" in fields or isinstance(first, int)):
        node.fail(f"the range of {name} needs either `step`, or `count` with an optional `scale`")
    else:
        step = fields["step"].number("step") if "step" in fields else 1
        if not 0 < step < math.inf or not 0 <= (last - first) / step < limits.RANGE_VALUES:
            node.fail(f"`step` must lead from `from` up to `to` in at most {limits.RANGE_VALUES:,} values")
        values = first + step * np.arange(int((last - first) / step + 1e-9) + 1, dtype=np.float64)
    texts = (str(round(value)) if isinstance(first, int) else f"{value:.12g}" for value in values.tolist())
    return [Node(text, node.source, node.line) for text in texts]


def _random(node: Node) -> RandomModels:
    def concentration(item: Node) -> float:
        value = item.number("concentration")
        return value if 1e-6 <= value <= 1e9 else item.fail("concentration must be from 1e-6 to 1e9")

    readers: dict[str, Callable[[Node], Any]] = {
        "states": lambda item: item.whole("states", 1, limits.STATES),
        "symbols": lambda item: item.whole("symbols", 1, limits.SYMBOLS),
        "concentration": concentration,
        "transitions": lambda item: item.choice("transitions", TRANSITION_KINDS),
    }
    fields = node.fields("random", ("count", *readers), required=("count", "states"))
    lists = {key: _values(fields[key], key, read) for key, read in readers.items() if key in fields}
    count = fields["count"].whole("count", 1, limits.STUDY_ROWS)
    with node.blamed():
        limits.require_between(
            "the number of models", count * math.prod(map(len, lists.values())), 1, limits.STUDY_ROWS
        )
        limits.require_model_size(max(lists["states"]), max(lists.get("symbols", lists["states"])))
    return RandomModels(count, **lists)


def _require_size(study: Study, random: RandomModels | None) -> None:
    models, entries = len(study.scenarios), sum(scenario.model.entries for scenario in study.scenarios)
    if random:
        models += random.count * len(random.families())
        entries += random.count * sum(n * (n + m) for n, m, *_ in random.families())
    variants = math.prod(map(len, study.axes_changing("model").values()))
    rows = models * math.prod(map(len, study.grid.values()))
    limits.require_between("the number of rows in the grid", rows, 1, limits.STUDY_ROWS)
    limits.require_between("the number of matrix entries in the study", entries * variants, 1, limits.STUDY_ENTRIES)


def _decode_with(node: Node) -> Callable[[HMM], HMM]:
    """A whole model, by path or inline; or just an `initial` or `transition` to put in each scenario's place."""
    if isinstance(node.value, str) or node.child("emission") or node.child("channels"):
        found = read_scenarios(read_yaml(node.linked_file("decode_with")) if isinstance(node.value, str) else node)
        if len(found) > 1:
            node.fail("decode_with must name a file with one model")

        def believed(source: HMM) -> HMM:
            return aligned_with(found[0].model, source)
    else:
        fields = node.fields("decode_with", ("initial", "transition", "emission", "channels"))

        @cache  # the transitions may be a file, which a study of many models should read once
        def chain_for(states: tuple[str, ...]) -> dict[str, Any]:
            return ModelReader(fields, states).chain(len(states))

        def believed(source: HMM) -> HMM:
            return source.replace(**chain_for(source.states))

    def blaming(source: HMM) -> HMM:
        with node.blamed():
            return believed(source)

    return blaming
