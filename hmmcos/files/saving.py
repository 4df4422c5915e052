"""Writes models as scenario files that read back bit for bit."""

import re
from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from hmmcos.arrays import Floats
from hmmcos.errors import printable
from hmmcos.files.models import HELD_OUT_KEYS, RECORD_KEYS
from hmmcos.files.output import replacing
from hmmcos.model.hmm import HMM, PLAIN_CHANNEL, FitRecord
from hmmcos.model.scenario import CosineRule, Scenario
from hmmcos.model.validation import require_distinct

# JSON may hold these as they are, but a YAML reader refuses them or takes them for line breaks.
_UNREADABLE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


def save(hmm: HMM, path: str | PathLike[str], description: str = "") -> None:
    """Write a scenario file: JSON if `path` ends in .json, and YAML otherwise."""
    _write(_model_form(Scenario(hmm), description), Path(path))


def save_scenarios(scenarios: Iterable[Scenario], path: str | PathLike[str]) -> None:
    """Write one file that `run` reruns to the same rows. Parameters are written as the numbers they stand for."""
    forms = [_model_form(scenario) for scenario in scenarios]
    require_distinct([form["name"] for form in forms if "name" in form], "the names of the scenarios")
    _write({"scenarios": forms}, Path(path))


def _model_form(scenario: Scenario, description: str = "") -> dict[str, Any]:
    hmm = scenario.model
    heading = {
        "name": printable(hmm.name),
        "description": printable(description),
        "fitted": hmm.fitted and _record_form(hmm.fitted),
        "states": hmm.states,
        "groups": hmm.groups,
        "columns": {role: name for role, name in hmm.columns._asdict().items() if name},
        "cosine": scenario.cosine != CosineRule() and vars(scenario.cosine),
        "family": dict(scenario.family),
    }
    form: dict[str, Any] = {key: value for key, value in heading.items() if value}
    form["initial"] = "stationary" if scenario.starts_stationary else hmm.initial
    if not scenario.assumed_uniform:
        form["transition"] = hmm.transition
    if hmm.final is not None:
        form["final"] = hmm.final
    channels = [channel.file_form() for channel in hmm.channels]
    for channel, written in zip(channels, scenario.as_written or (), strict=False):
        if not np.array_equal(written, channel["emission"]):
            channel["as_written"] = written
    names = [channel.name for channel in hmm.channels]
    if hmm.is_categorical and names == [PLAIN_CHANNEL]:
        return form | channels[0]
    return form | {"channels": [{"name": name, **channel} for name, channel in zip(names, channels, strict=True)]}


def _record_form(record: FitRecord) -> dict[str, Any]:
    form = {key: getattr(record, key) for key in (*RECORD_KEYS, "data_digest", "seed", "folds", "held_out_for")}
    if record.misfit:
        form["misfit"] = record.misfit._asdict()
    if record.held_out:
        form["held_out"] = {key: getattr(record.held_out, key) for key in HELD_OUT_KEYS}
    return {key: value for key, value in form.items() if value is not None}


def _write(content: dict[str, Any], path: Path) -> None:
    lines = [_json(content)] if path.suffix.lower() == ".json" else _yaml_lines(content)
    with replacing(path) as draft, draft.open("a", encoding="utf-8", newline="\n") as out:
        out.writelines(line + "\n" for line in lines)


def _json(value: Any) -> str:
    """JSON is YAML too, and msgspec writes numbers far faster than PyYAML does."""
    text = msgspec.json.format(msgspec.json.encode(value, enc_hook=_as_list), indent=0).decode()
    if text.isascii() and "\x7f" not in text:
        return text
    return _UNREADABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def _as_list(array: Floats) -> list[Any]:
    """A matrix gives its rows as arrays, so that only one at a time becomes Python floats."""
    return list(array) if array.ndim > 1 else list(array.tolist())


def _yaml_lines(content: dict[str, Any]) -> Iterator[str]:
    for key, value in content.items():
        if key in ("scenarios", "channels"):
            yield f"{key}:"
            for item in value:
                lines = _yaml_lines(item)
                yield "  - " + next(lines)
                yield from ("    " + line for line in lines)
        elif isinstance(value, dict) and key != "groups":  # whose keys are users' text, and need quotes
            yield f"{key}:"
            yield from ("  " + line for line in _yaml_lines(value))
        elif isinstance(value, np.ndarray) and value.ndim == 2:
            yield f"{key}:"
            yield from (f"  - {_json(row)}" for row in value)
        elif isinstance(value, np.ndarray) and value.ndim == 3:
            yield f"{key}:"
            yield from (f"  {' ' if i else '-'} - {_json(row)}" for matrix in value for i, row in enumerate(matrix))
        else:
            yield f"{key}: {_json(value)}"
