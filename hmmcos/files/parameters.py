"""Reads the `parameters` of a scenario file."""

import logging
import math
from collections.abc import Sequence

from hmmcos.errors import quote
from hmmcos.experiment.axes import AXES
from hmmcos.files.numbers import parse_number
from hmmcos.files.yaml_tree import Node
from hmmcos.model.parameters import REST, Template

# A swept parameter is a key of `sweep` beside AXES, and a field of the rows of `run` beside these.
ROW_FIELDS = (
    *("scenario", "trials", "states", "symbols", "concentration", "transitions", "cosines", "mean_cosine"),
    *("predicted", "predictions", "predicted_rows", "predicted_columns", "measured", "measured_low", "measured_high"),
    *("error", "exact", "exact_method", "stopped"),
)

log = logging.getLogger("hmmcos")


def read_parameters(node: Node | None) -> dict[str, float]:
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


def check_parameter_use(node: Node | None, templates: Sequence[Template]) -> None:
    """A parameter may be called `stay` where it is just that, since sweeping either then does the same."""
    for name, value in (node.entries("parameters") if node else {}).items():
        parts = [template.part for template in templates if name in template.cells]
        if name.casefold() in (*AXES, *ROW_FIELDS) and (name, parts) != ("stay", ["stay"]):
            use = "an axis of a sweep" if name.casefold() in AXES else "a field of a study's rows"
            value.fail(f"{quote(name)} is {use}; give the parameter another name, such as {quote('p_' + name)}")
        if not parts:
            log.warning("%s:%d: parameter %s is not used in the model", value.source.path, value.line, quote(name))
