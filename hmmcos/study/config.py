"""Reads config files. A scenario file is a config that leaves every setting at its default."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, TypeVar

import numpy as np

from hmmcos import limits
from hmmcos.accuracy.predictors import DEFAULT_PREDICTORS, PREDICTORS, OwnFunction, Predictor, own_predictor
from hmmcos.accuracy.runner import Stopping
from hmmcos.errors import InputError, ModelError, choices_hint, option, quote
from hmmcos.files.models import (
    MODEL_KEYS,
    ModelReader,
    cosine_changes,
    read_scenario,
    read_scenarios,
    read_tree,
    require_distinct_names,
)
from hmmcos.files.yaml_tree import Node, Source
from hmmcos.model.hmm import HMM, aligned_with
from hmmcos.model.lengths import chosen_length
from hmmcos.model.scenario import CosineRule, Scenario
from hmmcos.study.grid import (
    AXES,
    BELIEVED,
    PANELS,
    RANDOM_AXES,
    Belief,
    FigureOptions,
    RandomModels,
    Study,
    axis_named,
)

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
LEAST_INCHES, MOST_INCHES = 2, 30
Value = TypeVar("Value")


def read_study(
    source: Source,
    trials: int | None = None,
    length: int | None = None,
    seed: int | None = None,
    own: Mapping[str, OwnFunction] | None = None,
) -> Study:
    """The study of a config or scenario file, with every row checked.

    `trials`, `length` and `seed` override the file's; the user's `own` predictors join the file's.
    """
    root = read_tree(source)
    fields, listed = _fields_and_scenarios(root)
    settings = _settings(fields)
    grid = _grid(fields, listed, settings.get("decode_with"))
    figure = _figure_options(fields, [*grid, *RANDOM_AXES])
    if length is not None:
        grid["length"] = [length]
    if trials is not None:
        settings["stopping"] = replace(settings["stopping"], trials=trials)
    if seed is not None:
        limits.require_between("seed", seed, 0, limits.SEED)
        settings["seed"] = seed
    title = figure.title or source.path.stem
    study = Study(title, listed, grid, _predictors(fields.get("predictors"), own or {}), figure=figure, **settings)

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
        axis = str(error.field[0]) if error.field else ""
        sweep = fields.get("sweep")
        node = (sweep and sweep.child(axis)) or fields.get(axis) or fields["sweep"]
        node.fail(str(error))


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
    if "scenarios" not in fields:
        return []
    changes = cosine_changes(fields.get("cosine"))
    found: list[tuple[Node, Scenario]] = []
    for i, node in enumerate(fields["scenarios"].one_or_more("scenarios")):
        if isinstance(node.value, str):
            for scenario in read_scenarios(read_tree(node.linked_file("scenarios"))):
                found.append((node, replace(scenario, cosine=replace(scenario.cosine, **changes))))
            require_distinct_names(found)
        else:
            found.append((node, read_scenario(node, f"{node.source.path.stem}-{i + 1}", CosineRule(**changes))))
    require_distinct_names(found)
    return [scenario for _, scenario in found]


def _settings(fields: Mapping[str, Node]) -> dict[str, Any]:
    """The keywords of a Study that the config sets."""
    stopping = Stopping()
    if "trials" in fields:
        stopping = Stopping(fields["trials"].whole("trials", 1, limits.TRIALS))
    if "precision" in fields:
        with fields["precision"].blamed():
            stopping = replace(stopping, precision=fields["precision"].number("precision"))
    settings: dict[str, Any] = {"stopping": stopping}
    if "seed" in fields:
        settings["seed"] = fields["seed"].whole("seed", 0, limits.SEED)
    if "decimals" in fields:
        settings["decimals"] = fields["decimals"].whole("decimals", 0, 15)
    if "decode_with" in fields:
        settings["decode_with"] = _decode_with(fields["decode_with"])
    return settings


def _figure_options(fields: Mapping[str, Node], axes: Sequence[str]) -> FigureOptions:
    options: dict[str, Any] = {}
    if "title" in fields:
        options["title"] = fields["title"].text("title")
    if "figure" in fields:
        for key, node in fields["figure"].fields("figure", ("width", "height", "labels", "panels")).items():
            if key == "labels":
                options[key] = _labels(node, axes)
            elif key == "panels":
                options[key] = [item.choice("a panel", PANELS) for item in node.one_or_more("panels")]
            else:
                options[key] = node.number(f"{key}, in inches,")
                if not LEAST_INCHES <= options[key] <= MOST_INCHES:
                    node.fail(f"{key} is in inches, from {LEAST_INCHES} to {MOST_INCHES}")
    return FigureOptions(**options)


def _labels(node: Node, axes: Sequence[str]) -> dict[str, str]:
    labels = {}
    for name, label in node.entries("labels").items():
        if name not in axes:
            label.fail(f"the study has no setting {quote(name)} to label; {choices_hint(name, axes)}")
        labels[name] = label.text("a label")
    return labels


def _predictors(node: Node | None, own: Mapping[str, OwnFunction]) -> dict[str, Predictor]:
    if not isinstance(own, Mapping):
        raise InputError('predictors maps names to functions, as in {"mine": f}; the config chooses built-in ones')
    if node is None:
        names = list(DEFAULT_PREDICTORS)
    elif node.value == [] or node.is_word("none"):
        names = []
    else:
        names = [_predictor_name(item) for item in node.one_or_more("predictors")]
    return {name: PREDICTORS[name] for name in names} | {name: own_predictor(name, own[name]) for name in own}


def _predictor_name(node: Node) -> str:
    text = node.text("a predictor")
    if ":" in text or text.endswith(".py"):
        node.fail(f"a config never names code to run; give your function with {option('predictors', flag='predictor')}")
    return node.choice("a predictor", PREDICTORS)


def _grid(fields: Mapping[str, Node], listed: Sequence[Scenario], belief: Belief | None) -> dict[str, list[Any]]:
    """A swept value takes the place of the plain one."""
    length = DEFAULT_LENGTH
    if "random" not in fields and all(scenario.model.final is not None for scenario in listed):
        length = max((chosen_length(scenario.model, None) for scenario in listed), default=length)
    grid = {"length": [length]} | {key: [AXES[key].read(fields[key])] for key in PLAIN_AXES if key in fields}
    if "sweep" in fields:
        names = list(AXES) + [name for scenario in listed for name in scenario.parameters]
        names += _believed_axes(fields["sweep"], belief)
        # Keys match in any letter case, but one that is written exactly as a name is that name.
        by_folded = {name.casefold(): name for name in names}
        nodes = fields["sweep"].fields("sweep", by_folded).values()
        for written, node in zip(fields["sweep"].entries("sweep"), nodes, strict=True):
            name = written if written in names else by_folded[written.casefold()]
            grid[name] = _values(node, name, axis_named(name).read)
    return grid


def _believed_axes(sweep: Node, belief: Belief | None) -> list[str]:
    if belief and belief.parameters:
        return [BELIEVED + name for name in belief.parameters]
    for key, node in sweep.entries("sweep").items():
        if key.casefold().startswith(BELIEVED):
            lack = "it has none" if belief else "the config has no `decode_with`"
            hint = "give `decode_with` a whole model with `parameters`"
            node.fail(f"{quote(key)} sweeps a parameter of the model that decodes, but {lack}; {hint}")
    return []


def _values(node: Node, name: str, read: Callable[[Node], Value]) -> list[Value]:
    """One value, a list, or a range; each value once."""
    if isinstance(node.value, dict):
        items = _range(node, name, read)
    elif isinstance(node.value, list):
        items = node.numeric_items(name)
    else:
        items = [node]
    return list(dict.fromkeys(map(read, items)))


def _range(node: Node, name: str, read: Callable[[Node], object]) -> list[Node]:
    """`from` and `to`, both included, with a `step`, or with a `count` on a linear or log `scale`."""
    fields = node.fields(f"the range of {name}", ("from", "to", "step", "count", "scale"), required=("from", "to"))
    first, last = read(fields["from"]), read(fields["to"])
    if not isinstance(first, int | float) or not isinstance(last, int | float):
        node.fail(f"{name} takes a list, not a range")
    whole = isinstance(first, int)
    if "count" in fields and "step" not in fields:
        count = fields["count"].whole("count", 2, limits.RANGE_VALUES)
        if "scale" in fields and fields["scale"].choice("scale", ("linear", "log")) == "log":
            if min(first, last) <= 0:
                node.fail("a range on a log scale must stay above 0")
            values = np.geomspace(first, last, count)
        else:
            values = np.linspace(first, last, count)
    elif "count" not in fields and "scale" not in fields and ("step" in fields or whole):
        step = fields["step"].number("step") if "step" in fields else 1
        if not 0 < step < math.inf or not 0 <= (last - first) / step < limits.RANGE_VALUES:
            node.fail(f"`step` must lead from `from` up to `to` in at most {limits.RANGE_VALUES:,} values")
        values = first + step * np.arange(int((last - first) / step + 1e-9) + 1, dtype=np.float64)
    else:
        node.fail(f"the range of {name} needs either `step`, or `count` with an optional `scale`")
    texts = [str(round(value)) if whole else f"{value:.12g}" for value in values.tolist()]
    return [Node(text, node.source, node.line) for text in texts]


def _random(node: Node) -> RandomModels:
    fields = node.fields("random", ("count", *RANDOM_AXES), required=("count", "states"))
    lists = {key: _values(fields[key], key, axis.read) for key, axis in RANDOM_AXES.items() if key in fields}
    count = fields["count"].whole("count", 1, limits.STUDY_ROWS)
    models = count * math.prod(map(len, lists.values()))
    with node.blamed():
        limits.require_between("the number of models", models, 1, limits.STUDY_ROWS)
        limits.require_model_size(max(lists["states"]), max(lists.get("symbols", lists["states"])))
    return RandomModels(count, **lists)


def _require_size(study: Study, random: RandomModels | None) -> None:
    models = len(study.scenarios)
    entries = sum(scenario.model.entries for scenario in study.scenarios)
    if random:
        models += random.count * len(random.families())
        entries += random.count * sum(n * (n + m) for n, m, *_ in random.families())
    variants = math.prod(map(len, (study.axes_changing("model") | study.axes_changing("belief")).values()))
    rows = models * math.prod(map(len, study.grid.values()))
    limits.require_between("the number of rows in the grid", rows, 1, limits.STUDY_ROWS)
    limits.require_between("the number of matrix entries in the study", entries * variants, 1, limits.STUDY_ENTRIES)


def _decode_with(node: Node) -> Belief:
    """A whole model, by path or inline; or just an `initial` or `transition` to put in each scenario's place."""
    if isinstance(node.value, str) or node.child("emission") or node.child("channels"):
        written = read_tree(node.linked_file("decode_with")) if isinstance(node.value, str) else node
        found = read_scenarios(written)
        if len(found) > 1:
            node.fail("decode_with must name a file with one model")
        parameters = list(found[0].parameters)

        def believed(source: HMM, values: Mapping[str, float]) -> HMM:
            model = _believed_at(found[0], values)
            with node.blamed():
                return aligned_with(model, source)
    else:
        fields = node.fields("decode_with", ("initial", "transition", "emission", "channels"))
        parameters = []

        @cache  # the transitions may be a file, which a study of many models should read once
        def chain_for(states: tuple[str, ...]) -> dict[str, Any]:
            return ModelReader(fields, states).chain(len(states))

        def believed(source: HMM, values: Mapping[str, float]) -> HMM:
            with node.blamed():
                return source.replace(**chain_for(source.states))

    return Belief(believed, parameters)


def _believed_at(scenario: Scenario, values: Mapping[str, float]) -> HMM:
    """`values` are by the names of their axes. A ModelError's field is the axis at fault, if there is but one."""
    if not values:
        return scenario.model
    try:
        return scenario.with_parameters({name.removeprefix(BELIEVED): values[name] for name in values}).model
    except InputError as error:
        at_fault = list(values) if len(values) == 1 else []
        raise ModelError(f"decode_with: {error}", *at_fault) from None
