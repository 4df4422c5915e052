"""ChromHMM's model_N.txt, as the scenario that it amounts to: a channel of 0 and 1 for each mark."""

import re
from typing import Any

from hmmcos import limits
from hmmcos.errors import InputError, not_text
from hmmcos.files.yaml_tree import Node, Source

# The numbers of states and of marks, and the letter that tells how the states were ordered.
HEADER = re.compile(rb"(\d{1,9})\t(\d{1,9})\t([A-Z])\t.*\nprobinit\t")
CELLS = {"probinit": 3, "transitionprobs": 4, "emissionprobs": 6}


def parse_model(content: bytes, source: Source) -> Node:
    """The tree of a scenario keyed by name, in which each number knows its line in ChromHMM's file."""
    try:
        header, *lines = content.decode().rstrip().splitlines()
    except UnicodeDecodeError:
        raise not_text(content, source.path) from None
    states, marks, letter = header.split("\t")[:3]
    n, m = int(states), int(marks)
    root = Node({}, source, 1)
    with root.blamed():
        limits.require_model_size(n, 2 * m)
    expected = n + n * n + 2 * n * m
    if len(lines) != expected:
        root.fail(f"a ChromHMM model of {n} states and {m} marks has {expected + 1} lines, not {len(lines) + 1}")

    def put(value: Any, line: int, *keys: str) -> None:
        node = root
        for key in keys:
            node = node.value.setdefault(key, Node({}, source, line))
        node.value = value

    for line, text in enumerate(lines, 2):
        kind, *cells = text.strip().split("\t")
        if CELLS.get(kind) != len(cells) + 1:
            raise InputError(f"expected a whole line of ChromHMM's {', '.join(CELLS)}", source.path, line)
        state, chance = letter + cells[0], cells[-1]
        if kind == "probinit":
            put(chance, line, "initial", state)
        elif kind == "transitionprobs":
            put(chance, line, "transition", state, letter + cells[1])
        else:
            put(cells[2], line, "channels", cells[1], "name")
            put(chance, line, "channels", cells[1], "emission", state, cells[3])
    if "channels" in root.value:
        put(list(root.value["channels"].value.values()), 1, "channels")
    return root
