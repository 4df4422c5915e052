"""Rewrites the parts of a model file that are keyed by name as the lists that they stand for, keeping their lines."""

from collections.abc import Mapping

from hmmcos import limits
from hmmcos.files.matrices import Labels, is_list
from hmmcos.files.yaml_tree import Node
from hmmcos.model.emissions import NUMERIC_FAMILIES
from hmmcos.model.validation import default_labels, in_order, symbols_named

SYMBOL_KEYS = ("symbols", "emission", "unknown", "as_written")
Fields = Mapping[str, Node]


def with_lists(model: Fields, states: Labels) -> tuple[Fields, Labels]:
    """A model's fields with its transitions and channels as lists, and its states: those given, or else the keys."""
    channels = model["channels"].items("channels") if "channels" in model else []
    transition = model.get("transition")
    # In {stay: p} the value is a number, where a state named `stay` has a row.
    if transition and _is_mapping(transition) and all(map(_is_text, transition.value.values())):
        transition = None
    parts = [transition, model.get("emission"), *(part for channel in channels for part in _by_state(channel))]
    states = states or max((list(part.value) for part in parts if part and _is_mapping(part)), key=len, default=None)

    fields = dict(model) | _categorical(model, states)
    if transition and not _is_text(transition):
        labels = states or default_labels("S", len(transition.value))
        fields["transition"] = as_list(transition, "transition", labels, labels)
    if channels:
        fields["channels"] = _at(model["channels"], [_channel(channel, states) for channel in channels])
    return fields, states


def as_list(node: Node, name: str, *axes: Labels, absent: str | None = "0") -> Node:
    """With each mapping in the order of its axis's labels. `absent` is what one leaves out, if it may."""
    if not axes or not (_is_mapping(node) or (len(axes) > 1 and is_list(node))):
        return node
    labels, *inner = axes
    entries = node.value
    if _is_mapping(node):
        left_out = None if absent is None else _at(node, {} if inner else absent)
        with node.blamed():
            if inner:
                limits.require_model_size(len(labels or ()), len(inner[0] or ()) if name == "emission" else 1)
            entries = in_order(entries, labels or list(entries), name, left_out)
    if inner:
        entries = [as_list(entry, name, *inner, absent=absent) for entry in entries]
    return _at(node, entries)


def _at(place: Node, value: object) -> Node:
    """Nodes are never changed, since an alias may use them in another model."""
    node = Node(value, place.source, place.line)
    node.has_decimal_commas = place.has_decimal_commas
    return node


def _is_mapping(node: Node) -> bool:
    return not is_list(node) and isinstance(node.value, dict)


def _is_text(node: Node) -> bool:
    return not is_list(node) and isinstance(node.value, str)


def _by_state(channel: Node) -> list[Node | None]:
    """A channel's parts that have an entry for each state."""
    parts = [channel.child("emission")]
    for family in filter(None, map(channel.child, NUMERIC_FAMILIES)):
        if _is_mapping(family):
            parts += [part for key, part in family.value.items() if key.casefold() != "scale"]
    return parts


def labels_of(node: Node | None, name: str) -> Labels:
    return [item.text(f"a label in {name}") for item in node.items(name)] if node else None


def _categorical(fields: Fields, states: Labels) -> dict[str, Node]:
    """`emission` as lists, and `symbols` if only its keys name them."""
    emission = fields.get("emission")
    if not emission or _is_text(emission):
        return {}
    rows = emission.value.values() if _is_mapping(emission) else emission.value
    symbols: Labels = symbols_named([row.value if _is_mapping(row) else None for row in rows])
    changes = {}
    if symbols and "symbols" in fields:
        symbols = labels_of(fields["symbols"], "symbols")
    elif symbols:
        changes["symbols"] = _at(emission, [_at(emission, symbol) for symbol in symbols])
    every_state = as_list(emission, "emission", states, absent=None)
    return changes | {"emission": as_list(every_state, "emission", states, symbols)}


def _channel(channel: Node, states: Labels) -> Node:
    """With its keys checked and in lower case."""
    fields = channel.fields("a channel", ("name", "columns", *SYMBOL_KEYS, *NUMERIC_FAMILIES), required=["name"])
    columns = labels_of(fields.get("columns"), "columns")
    for key in fields.keys() & NUMERIC_FAMILIES:
        family = NUMERIC_FAMILIES[key].load()
        parameters = fields[key].fields(key, [*family.ranges()], required=family.required_keys())
        for name, node in parameters.items():
            axes = [states, columns, columns] if family.is_joint else [states]
            default = family.default_of(name)
            absent = None if default is None else str(default)
            parameters[name] = as_list(node, name, *([columns] if name == "scale" else axes), absent=absent)
        fields[key] = _at(fields[key], parameters)
    return _at(channel, fields | _categorical(fields, states))
