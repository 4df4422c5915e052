"""Writes a model as a scenario file that reads back bit for bit."""

import re
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from hmmcos.errors import printable
from hmmcos.files.output import replacing
from hmmcos.model.hmm import HMM, PLAIN_CHANNEL

# JSON may hold these as they are, but a YAML reader refuses them or takes them for line breaks.
_UNREADABLE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


def save(hmm: HMM, path: str | PathLike[str], description: str = "") -> None:
    """Write a scenario file: JSON if `path` ends in .json, and YAML otherwise."""
    channels = [{"name": channel.name, **channel.file_form()} for channel in hmm.channels]
    content: dict[str, Any] = {
        "name": printable(hmm.name),
        "description": printable(description),
        "states": hmm.states,
        "groups": hmm.groups,
    }
    content = {key: value for key, value in content.items() if value}
    content |= {"initial": hmm.initial, "transition": hmm.transition}
    if hmm.is_categorical and [channel.name for channel in hmm.channels] == [PLAIN_CHANNEL]:
        content |= {key: value for key, value in channels[0].items() if key != "name"}
    else:
        content["channels"] = channels
    lines = [_json(content)] if Path(path).suffix.lower() == ".json" else _yaml_lines(content)
    with replacing(Path(path)) as draft, draft.open("a", encoding="utf-8", newline="\n") as out:
        out.writelines(line + "\n" for line in lines)


def _json(value: Any) -> str:
    """JSON is YAML too, and msgspec writes numbers far faster than PyYAML does."""
    text = msgspec.json.format(msgspec.json.encode(value, enc_hook=np.ndarray.tolist), indent=0).decode()
    return _UNREADABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def _yaml_lines(content: dict[str, Any]) -> Iterator[str]:
    for key, value in content.items():
        if key == "channels":
            yield "channels:"
            for channel in value:
                yield from (("    " if i else "  - ") + line for i, line in enumerate(_yaml_lines(channel)))
        elif key in ("transition", "emission"):
            yield f"{key}:"
            yield from (f"  - {_json(row)}" for row in value)
        else:
            yield f"{key}: {_json(value)}"
