"""The `fitted` block of a scenario file."""

import logging
from typing import Any

from hmmcos import limits
from hmmcos.files.yaml_tree import Node
from hmmcos.intervals import Estimate
from hmmcos.model.fit_record import METHODS, FitRecord
from hmmcos.model.hmm import HMM

REQUIRED = ("method", "sequences", "steps", "pseudocount", "log_likelihood", "digest")
BOUNDS = ("accuracy", "low", "high")


def record_form(record: FitRecord) -> dict[str, Any]:
    form = {key: getattr(record, key) for key in (*REQUIRED, "seed", "folds")}
    form["held_out"] = record.held_out and {key: getattr(record.held_out, key) for key in BOUNDS}
    return {key: value for key, value in form.items() if value is not None}


def with_record(hmm: HMM, node: Node) -> HMM:
    fields = node.fields("fitted", (*REQUIRED, "seed", "folds", "held_out"), required=REQUIRED)
    held_out = None
    if "held_out" in fields:
        bounds = fields["held_out"].fields("held_out", BOUNDS, required=BOUNDS)
        accuracy, low, high = (bounds[key].probability(key) for key in BOUNDS)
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
    )
    hmm = hmm.replace(fitted=record)
    if hmm.fitted is None:
        remark = "the probabilities were edited after the fit, so `fitted` no longer holds and is ignored"
        logging.getLogger("hmmcos").warning("%s:%d: %s", node.source.path, node.line, remark)
    return hmm
