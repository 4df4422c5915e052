"""Reads scenario files: a model, or several, with what the file says of them (docs/models.md)."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from hmmcos import limits
from hmmcos.arrays import Floats
from hmmcos.errors import InputError, ModelError, choices_hint, option, quote
from hmmcos.files import chromhmm
from hmmcos.files.keyed import SYMBOL_KEYS, as_list, labels_of, with_lists
from hmmcos.files.matrices import Axis, Expected, Labels, Matrix, array_of, matrix_of, numbers_of, read_csv, vector_of
from hmmcos.files.yaml_tree import Node, Source, parse_yaml
from hmmcos.intervals import UNIT_KINDS, Estimate
from hmmcos.model import chains
from hmmcos.model.emissions import NUMERIC_FAMILIES
from hmmcos.model.emissions.categorical import Channel
from hmmcos.model.emissions.family import Family
from hmmcos.model.hmm import HMM, METHODS, PLAIN_CHANNEL, Columns, FitRecord, Misfit
from hmmcos.model.scenario import COSINE_CHOICES, REST, CosineRule, Erratum, Published, Scenario, Setting, Template
from hmmcos.model.validation import (
    IF_STOPPING,
    NOTEWORTHY_ROW_SUM,
    are_counted,
    checked_rows,
    default_labels,
    normalized,
    require_distinct,
)
from hmmcos.notation import parse_number

# A swept parameter is a key of `sweep` beside AXES, and a field of the rows of `run` beside these.
AXES = ("stay", "noise", "length", "decoder", "lag")
ROW_FIELDS = (
    *("scenario", "trials", "states", "symbols", "concentration", "transitions", "cosines", "mean_cosine"),
    *("predicted", "predictions", "predicted_rows", "predicted_columns", "measured", "measured_low", "measured_high"),
    *("error", "exact", "exact_method", "stopped"),
)
CHAIN_KEYS = ("states", "initial", "transition", "final")
MODEL_KEYS = (
    "name",
    "description",
    *CHAIN_KEYS,
    *SYMBOL_KEYS,
    "channels",
    "parameters",
    "normalize",
    "groups",
    "columns",
    "cosine",
    "published",
    "family",
    "fitted",
)
COLLECTION_KEYS = ("description", "cosine", "scenarios")
RECORD_KEYS = ("method", "sequences", "steps", "pseudocount", "log_likelihood", "digest")
HELD_OUT_KEYS = ("accuracy", "low", "high")
PUBLISHED_CELLS = {"mean": "Mean", "pa": "PA", "aa": "AA", "error": "Error"}


def load(path: str | PathLike[str], scenario: str | None = None) -> HMM:
    """The model in a scenario file or in ChromHMM's model file; `scenario` picks one of several by name."""
    return read_one(Source(Path(path)), scenario).model


def read_one(source: Source, name: str | None) -> Scenario:
    """The scenario of this name. A file that holds only one needs none."""
    scenarios = {found.model.name: found for found in read_scenarios(read_tree(source))}
    if name is None:
        if len(scenarios) > 1:
            way_out = f"pick one with {option('scenario')}: {choices_hint('', scenarios)}"
            raise InputError(f"holds {len(scenarios)} models; {way_out}", source.path)
        return next(iter(scenarios.values()))
    if name not in scenarios:
        raise InputError(f"has no scenario {quote(name)}; {choices_hint(name, scenarios)}", source.path)
    return scenarios[name]


def read_tree(source: Source) -> Node:
    """The root of a YAML or JSON file, or of the scenario that a ChromHMM model amounts to."""
    content = source.read()
    parse = chromhmm.parse_model if chromhmm.HEADER.match(content) else parse_yaml
    return parse(content, source)


def read_scenarios(root: Node) -> list[Scenario]:
    """Every model of a scenario file."""
    if not root.child("scenarios"):
        return [read_scenario(root, root.source.path.stem, CosineRule())]
    fields = root.fields("a scenario file", COLLECTION_KEYS)
    rule = CosineRule(**cosine_changes(fields.get("cosine")))
    nodes = fields["scenarios"].items("scenarios")
    scenarios = [(node, read_scenario(node, f"{root.source.path.stem}-{i + 1}", rule)) for i, node in enumerate(nodes)]
    require_distinct_names(scenarios)
    return [scenario for _, scenario in scenarios]


def require_distinct_names(scenarios: list[tuple[Node, Scenario]]) -> None:
    seen: set[str] = set()
    for node, scenario in scenarios:
        if scenario.model.name in seen:
            node.fail(f"duplicate scenario name {quote(scenario.model.name)}; give each model its own `name`")
        seen.add(scenario.model.name)


def cosine_changes(node: Node | None) -> dict[str, str]:
    """The fields of a `CosineRule` that a `cosine` key sets."""
    fields = node.fields("cosine", COSINE_CHOICES) if node else {}
    return {key: value.choice(key, COSINE_CHOICES[key]) for key, value in fields.items()}


def read_scenario(node: Node, default_name: str, rule: CosineRule) -> Scenario:
    """One model. `rule` is that of its file, which its own `cosine` may change."""
    fields = node.fields("a model", MODEL_KEYS)
    rule = replace(rule, **cosine_changes(fields.get("cosine")))
    reader = ModelReader(fields)
    with Node(reader.fields, node.source, node.line).blamed():
        channels = reader.channels(node)
        model = HMM(
            **reader.chain(channels[0].states),
            channels=channels,
            states=reader.states,
            groups=_groups(fields.get("groups")),
            columns=_columns(fields["columns"]) if "columns" in fields else Columns(),
            name=fields["name"].text("name") if "name" in fields else default_name,
        )
    if "fitted" in fields:
        model = _with_record(model, fields["fitted"])
    _check_parameter_use(fields.get("parameters"), reader.templates)
    if reader.rescaled:
        first, problem = reader.rescaled[0]
        others = f" (and so were {len(reader.rescaled) - 1} more)" if len(reader.rescaled) > 1 else ""
        advice = f". {IF_STOPPING}" if reader.falls_short else ""
        first.note(f"{problem} and was rescaled{others}{advice}")
    return Scenario(
        model,
        as_written=reader.as_written if model.is_categorical else None,
        cosine=rule,
        published=_published(fields["published"], rule) if "published" in fields else None,
        starts_stationary="initial" in fields and fields["initial"].is_word("stationary"),
        assumed_uniform="transition" not in fields,
        family=_family(fields["family"]) if "family" in fields else {},
        parameters=reader.parameters,
        templates=tuple(reader.templates),
    )


class ModelReader:
    """Reads the parts of one model. A CSV matrix may bring the state labels that later parts are held to."""

    def __init__(self, fields: Mapping[str, Node], states: Labels = None) -> None:
        self.fields, self.states = with_lists(fields, states or labels_of(fields.get("states"), "states"))
        self.lists_states = self.states is not None
        self.holds_weights = "normalize" in fields and fields["normalize"].flag("normalize")
        self.parameters = _parameters(fields.get("parameters"))
        self.stand_ins = [*self.parameters, REST]
        self.templates: list[Template] = []
        self.as_written: list[Floats] = []
        self.rescaled: list[tuple[Node, str]] = []
        self.falls_short = False
        self.transition = self._transition_matrix()

    def channels(self, model: Node) -> list[Family]:
        """Those under `channels`, or else the one that `emission` makes."""
        if "channels" not in self.fields:
            if "emission" not in self.fields:
                model.fail("a model needs `emission` (or `channels`)")
            return [self._channel(model, self.fields, PLAIN_CHANNEL, 0)]
        for key in self.fields.keys() & SYMBOL_KEYS:
            self.fields[key].fail(f"a model with channels has `{key}` in each channel, not beside them")
        channels: list[Family] = []
        for node in self.fields["channels"].items("channels"):
            fields = node.entries("a channel")
            if len(fields.keys() & {"emission", *NUMERIC_FAMILIES}) != 1:
                node.fail(f"a channel needs just one of `emission`, `{'`, `'.join(NUMERIC_FAMILIES)}`")
            is_joint = any(listed.is_joint for key, listed in NUMERIC_FAMILIES.items() if key in fields)
            if is_joint != ("columns" in fields):
                node.fail("a channel lists its `columns` if it is multivariate, and otherwise its name is its column")
            read = self._channel if "emission" in fields else self._numeric_channel
            channels.append(read(node, fields, fields["name"].text("name"), len(channels)))
        return channels

    def chain(self, n: int) -> dict[str, Any]:
        """`initial`, `transition` and `final` for n states, as HMM takes them, so far as they are given."""
        parts: dict[str, Any] = {}
        if "transition" in self.fields:
            parts["transition"] = self._transition(self.fields["transition"], n)
        if "initial" in self.fields:
            parts["initial"] = self._initial(self.fields["initial"], n)
        if "final" in self.fields:
            parts["final"] = self._filled(self._vector(self.fields["final"], "final", n, [*self.parameters]), "final")
        return parts

    def _transition(self, node: Node, n: int) -> Floats | str:
        if self.transition is not None:
            return self.transition
        if node.is_word("uniform"):
            return "uniform"
        stay = node.fields("transition", ["stay"], required=["stay"])["stay"]
        [chance] = self._filled(numbers_of([stay], "stay", self.parameters), "stay")
        return chains.sticky(n, float(chance))

    def _initial(self, node: Node, n: int) -> Floats | str:
        if isinstance(node.value, str) and not _names_file(node):
            return node.choice("initial", ("uniform", "stationary"))
        return self._stochastic(self._vector(node, "initial", n, self.stand_ins), "initial")[1]

    def _vector(self, node: Node, name: str, n: int, stand_ins: Sequence[str]) -> Matrix:
        if _names_file(node):
            return self._from_csv(node, name, n, None)
        if not self.states and isinstance(node.value, dict):
            self.states = list(node.value) if len(node.value) == n else default_labels("S", n)
        return vector_of(as_list(node, name, self.states), name, stand_ins)

    def _state_count(self) -> int | None:
        """So far as the chain tells it."""
        if self.transition is not None:
            return len(self.transition)
        initial = self.fields.get("initial")
        return len(initial.value) if initial and isinstance(initial.value, list) else None

    def _transition_matrix(self) -> Floats | None:
        """It is read first, since it tells the number of states, and perhaps their labels."""
        node = self.fields.get("transition")
        if not node or node.is_word("uniform") or isinstance(node.value, dict):
            return None
        if isinstance(node.value, str) and not _names_file(node):
            node.fail(f"transition must be uniform, {{stay: 0.9}}, a matrix or a CSV file, not {quote(node.value)}")
        matrix = self._matrix(node, "transition", None, None)
        if "final" not in self.fields:
            return self._stochastic(matrix, "transition")[1]
        # What these rows must sum to depends on `final`, so the model checks them.
        written = self._filled(matrix, "transition", holds_weights=self.holds_weights)
        return normalized(written) if self.holds_weights else written

    def _channel(self, node: Node, fields: Mapping[str, Node], name: str, index: int) -> Channel:
        symbols = labels_of(fields.get("symbols"), "symbols")
        columns = Axis(symbols, len(symbols)) if symbols else Axis()
        matrix = self._matrix(fields["emission"], "emission", self._state_count(), columns)
        written, rows = self._stochastic(matrix, "emission", index)
        self.as_written.append(_as_written(fields["as_written"], rows) if "as_written" in fields else written)
        unknown = fields["unknown"].text("unknown") if "unknown" in fields else None
        with node.blamed():
            return Channel(name, rows, symbols or matrix.column_labels, unknown)

    def _numeric_channel(self, node: Node, fields: Mapping[str, Node], name: str, index: int) -> Family:
        for key in fields.keys() & SYMBOL_KEYS:
            fields[key].fail(f"a numeric channel has no `{key}`")
        [key] = fields.keys() & NUMERIC_FAMILIES
        family = NUMERIC_FAMILIES[key].load()
        read = array_of if family.is_joint else vector_of
        arguments: dict[str, Any] = {
            parameter: self._filled(read(entries, parameter, self.parameters), parameter, index)
            for parameter, entries in fields[key].entries(key).items()
        }
        if family.is_joint:
            arguments["columns"] = columns = labels_of(fields["columns"], "columns") or []
            with node.blamed():
                require_distinct(columns, "columns")
        with fields[key].blamed():
            return family(name, **arguments)

    def _matrix(self, node: Node, name: str, n: int | None, columns: Axis | None) -> Matrix:
        if not isinstance(node.value, str) or not node.value:
            return matrix_of(node.items(name), name, self.stand_ins)
        return self._from_csv(node, name, n, columns)

    def _from_csv(self, node: Node, name: str, n: int | None, columns: Axis | None) -> Matrix:
        were_counted = bool(self.states and not self.lists_states and are_counted(self.states))
        rows = Axis(self.states, len(self.states) if self.states else n, were_counted)
        matrix = read_csv(node.linked_file(name), name, Expected(rows, columns, self.stand_ins, self.holds_weights))
        self.states = matrix.row_labels or self.states
        return matrix

    def _filled(self, matrix: Matrix, part: str, channel: int | None = None, holds_weights: bool = False) -> Floats:
        template = Template(part, matrix.values, matrix.cells, channel, holds_weights)
        if matrix.cells.keys() - {REST}:
            self.templates.append(template)
        return template.filled(self.parameters)

    def _stochastic(self, matrix: Matrix, name: str, channel: int | None = None) -> tuple[Floats, Floats]:
        """The rows as written, and as distributions."""
        try:
            written = self._filled(matrix, name, channel, self.holds_weights)
            rows = checked_rows(normalized(written) if self.holds_weights else written, name, written.ndim)
        except ModelError as error:
            matrix.rows[int(error.field[-1])].fail(str(error))
        if self.holds_weights:
            return written, rows
        sums = written.sum(axis=-1).reshape(-1)
        self.falls_short |= name == "transition" and bool(sums.min() < 1 - NOTEWORTHY_ROW_SUM)
        for row in (np.abs(sums - 1) > NOTEWORTHY_ROW_SUM).nonzero()[0]:
            what = f"{name} row {row + 1}" if written.ndim == 2 else name
            self.rescaled.append((matrix.rows[row], f"{what} sums to {sums[row]:g}"))
        return written, rows


def _names_file(node: Node) -> bool:
    return isinstance(node.value, str) and parse_number(node.value) is None and bool(set(node.value) & set("./"))


def _parameters(node: Node | None) -> dict[str, float]:
    if node is None:
        return {}
    entries = node.entries("parameters")
    node.fields("parameters", {name.casefold() for name in entries})  # for its refusal of duplicates
    parameters = {}
    for name, value in entries.items():
        if not name or parse_number(name) is not None or name.casefold() == REST:
            value.fail(f"{quote(name)} already has a meaning in a matrix; give the parameter another name")
        parameters[name] = value.number(f"parameter {quote(name)}")
        if not math.isfinite(parameters[name]):
            value.fail(f"parameter {quote(name)} is too large")
    return parameters


def _check_parameter_use(node: Node | None, templates: Sequence[Template]) -> None:
    """A parameter may be called `stay` where it is just that, since sweeping either then does the same."""
    for name, value in (node.entries("parameters") if node else {}).items():
        parts = [template.part for template in templates if name in template.cells]
        if name.casefold() in (*AXES, *ROW_FIELDS) and (name, parts) != ("stay", ["stay"]):
            use = "an axis of a sweep" if name.casefold() in AXES else "a field of a study's rows"
            value.fail(f"{quote(name)} is {use}; give the parameter another name, such as {quote('p_' + name)}")
        if not parts:
            value.note(f"parameter {quote(name)} is not used in the model")


def _with_record(hmm: HMM, node: Node) -> HMM:
    fields = node.fields(
        "fitted",
        (*RECORD_KEYS, "seed", "folds", "held_out", "held_out_for", "data_digest", "misfit"),
        required=RECORD_KEYS,
    )
    held_out = None
    if "held_out" in fields:
        bounds = fields["held_out"].fields("held_out", HELD_OUT_KEYS, required=HELD_OUT_KEYS)
        accuracy, low, high = (bounds[key].probability(key) for key in HELD_OUT_KEYS)
        held_out = Estimate(1 - accuracy, 1 - high, 1 - low, "measured")
    record = FitRecord(
        fields["digest"].text("digest"),
        fields["method"].choice("method", METHODS),
        fields["sequences"].whole("sequences", 1, limits.TRIALS),
        fields["steps"].whole("steps", 1, limits.TRIALS),
        fields["pseudocount"].number("pseudocount"),
        fields["log_likelihood"].number("log_likelihood"),
        fields["seed"].whole("seed", 0, limits.SEED) if "seed" in fields else None,
        fields["folds"].whole("folds", 2, limits.FOLDS) if "folds" in fields else None,
        held_out,
        data_digest=fields["data_digest"].text("data_digest") if "data_digest" in fields else None,
        misfit=_misfit(fields["misfit"]) if "misfit" in fields else None,
        held_out_for=fields["held_out_for"].choice("held_out_for", UNIT_KINDS) if "held_out_for" in fields else None,
    )
    hmm = hmm.replace(fitted=record)
    if hmm.fitted is None:
        node.note("the probabilities were edited after the fit, so `fitted` no longer holds and is ignored")
    return hmm


def _misfit(node: Node) -> Misfit:
    fields = node.fields("misfit", Misfit._fields, required=Misfit._fields)
    columns = tuple(column.text("a column") for column in fields["columns"].items("columns"))
    return Misfit(fields["family"].choice("family", tuple(NUMERIC_FAMILIES)), columns)


def _as_written(node: Node, emission: Floats) -> Floats:
    written = matrix_of(node.items("as_written"), "as_written").values
    if written.shape != emission.shape or not np.allclose(normalized(written), emission, rtol=1e-9, atol=0):
        node.fail("as_written no longer rescales to emission; delete it")
    return written


def _family(node: Node) -> Setting:
    keys = ("states", "symbols", "concentration", "transitions")
    fields = node.fields("family", keys, required=keys)
    return {
        "states": fields["states"].whole("states", 1, limits.STATES),
        "symbols": fields["symbols"].whole("symbols", 1, limits.SYMBOLS),
        "concentration": fields["concentration"].number("concentration"),
        "transitions": fields["transitions"].text("transitions"),
    }


def _groups(node: Node | None) -> dict[str, list[str]]:
    groups = node.entries("groups") if node else {}
    return {name: [state.text("a state") for state in group.one_or_more(name)] for name, group in groups.items()}


def _columns(node: Node) -> Columns:
    fields = node.fields("columns", Columns._fields)
    missing = fields.pop("missing").one_or_more("missing") if "missing" in fields else []
    names = {role: name.text(role) for role, name in fields.items()}
    return Columns(**names, missing=tuple(spelling.text("missing") for spelling in missing))


def _published(node: Node, rule: CosineRule) -> Published:
    fields = node.fields("published", ("cosines", *PUBLISHED_CELLS, "errata"))
    listed = fields["cosines"].numeric_items("cosines") if "cosines" in fields else []
    cells = {f"cos{i + 1}": cell for i, cell in enumerate(listed)}
    cells |= {name: fields[key] for key, name in PUBLISHED_CELLS.items() if key in fields}
    by_case = {name.casefold(): name for name in cells}
    entries = fields["errata"].fields("errata", by_case) if "errata" in fields else {}
    errata = {}
    for key, entry in entries.items():
        erratum = entry.fields("an erratum", ("actual", "reason"), required=("actual", "reason"))
        errata[by_case[key]] = Erratum(erratum["actual"].probability("actual"), erratum["reason"].text("reason"))
    return Published({name: cell.probability(name) for name, cell in cells.items()}, errata, rule.order)
