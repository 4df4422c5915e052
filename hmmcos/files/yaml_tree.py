"""YAML or JSON as a tree of text that knows its lines.

PyYAML's loaders would turn `no` into false and `010` into 8, let a duplicate key win, and expand aliases
without bound, so the tree is built from the parser's events.
"""

import codecs
import json
import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

import msgspec
import numpy as np
import yaml

from hmmcos import limits
from hmmcos.arrays import Floats
from hmmcos.errors import InputError, ModelError, choices_hint, log, not_text, quote
from hmmcos.notation import parse_number, parse_whole

# The text between the brackets of a list, and its numbers.
Row = tuple[memoryview, Floats]
ROW_TAG = "!hmmcos-row-"
NULL_TAG = "!hmmcos-null"
_LIST = msgspec.json.Decoder(list[float])
_TOUCHING = re.compile(rb",[0-9]")
_APART = re.compile(rb",\s")
_STRING_OR_NULL = re.compile(rb'("(?:[^"\\]++|\\.)*+")(?:(\s+):)?|null')


@dataclass(frozen=True)
class Source:
    """A file, and every file opened along with it, which outputs must not overwrite."""

    path: Path
    opened: set[Path] = field(default_factory=set)

    def read(self) -> bytes:
        self.opened.add(self.path)
        with self.path.open("rb") as file:
            too_large = os.fstat(file.fileno()).st_size > limits.FILE_BYTES
            # The size of a pipe is only what it holds just now, so it cannot say how much to read.
            content = b"" if too_large else file.read(limits.FILE_BYTES + 1)
        if too_large or len(content) > limits.FILE_BYTES:
            raise InputError(f"the file is over the limit of {limits.FILE_BYTES >> 20} MiB", self.path)
        return content


class Node:
    """Text, a list of nodes, or a mapping to nodes. The accessors fail with the node's file and line."""

    __slots__ = ("has_decimal_commas", "line", "source", "value")

    def __init__(self, value: Any, source: Source, line: int) -> None:
        self.value, self.source, self.line = value, source, line
        self.has_decimal_commas = False

    def fail(self, problem: str) -> NoReturn:
        raise InputError(problem, self.source.path, self.line)

    def note(self, remark: str) -> None:
        log.warning("%s:%d: %s", self.source.path, self.line, remark)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Give errors from lower layers, which know no files, the line of this node or of a part of it."""
        try:
            yield
        except InputError as error:
            if error.file is not None:
                raise
            node = self
            for step in error.field if isinstance(error, ModelError) else ():
                node = node.child(step) or node
            node.fail(str(error))

    def child(self, step: str | int) -> "Node | None":
        if isinstance(self.value, list):
            return self.value[step] if isinstance(step, int) and step < len(self.value) else None
        children = self.value.items() if isinstance(self.value, dict) else ()
        return next((node for key, node in children if key.casefold() == str(step).casefold()), None)

    def _must_be(self, name: str, kind: str) -> NoReturn:
        if isinstance(self.value, str):
            found = quote(self.value) if self.value else "empty"
        else:
            found = "a list" if isinstance(self.value, list) else "a mapping"
        self.fail(f"{name} must be {kind}, but is {found}")

    def text(self, name: str) -> str:
        if not isinstance(self.value, str):
            self._must_be(name, "text (in quotes, if it is a sign such as ?)")
        return self.value

    def is_word(self, word: str) -> bool:
        return isinstance(self.value, str) and self.value.casefold() == word

    def choice(self, name: str, choices: Collection[str]) -> str:
        word = self.text(name).casefold()
        if word not in choices:
            self.fail(f"{name} cannot be {quote(word)}; {choices_hint(word, choices)}")
        return word

    def flag(self, name: str) -> bool:
        return self.choice(name, ("true", "false", "yes", "no")) in ("true", "yes")

    def number(self, name: str) -> float:
        value = parse_number(self.value) if isinstance(self.value, str) else None
        if value is None:
            self._must_be(name, "a number such as 0.5, 1e-3, 1/3 or 25%")
        return value

    def probability(self, name: str) -> float:
        value = self.number(name)
        if not 0 <= value <= 1:
            self._must_be(name, "from 0 to 1")
        return value

    def whole(self, name: str, low: int, high: int) -> int:
        value = parse_whole(self.value) if isinstance(self.value, str) else None
        if value is None:
            self._must_be(name, "a whole number")
        with self.blamed():
            limits.require_between(name, value, low, high)
        return value

    def items(self, name: str) -> list["Node"]:
        if not isinstance(self.value, list):
            self._must_be(name, "a list, such as [a, b]")
        if not self.value:
            self.fail(f"{name} is an empty list")
        return self.value

    def one_or_more(self, name: str) -> list["Node"]:
        return self.items(name) if isinstance(self.value, list) else [self]

    def numeric_items(self, name: str) -> list["Node"]:
        if self.has_decimal_commas:
            self.fail(f"{name} seems to have decimal commas; write 0.5 for 0,5, or put a space after every comma")
        return self.items(name)

    def entries(self, name: str) -> dict[str, "Node"]:
        if not isinstance(self.value, dict):
            self._must_be(name, "a mapping of `key: value`")
        return self.value

    def fields(self, name: str, known: Collection[str], required: Collection[str] = ()) -> dict[str, "Node"]:
        """The entries by lower-case key, all of them known."""
        fields: dict[str, Node] = {}
        for key, node in self.entries(name).items():
            if key.casefold() not in known:
                node.fail(f"unknown key {quote(key)} in {name}; {choices_hint(key, known)}")
            if fields.setdefault(key.casefold(), node) is not node:
                node.fail(f"duplicate key {quote(key)}; remove one")
        for key in required:
            if key not in fields:
                self.fail(f"{name} needs `{key}`")
        return fields

    def linked_file(self, name: str) -> Source:
        """The file that this node names, relative to its own."""
        text = self.text(name)
        path = self.source.path.parent / text
        if "\0" in text or len(text) > 4096 or not path.is_file():
            self.fail(f"{name}: there is no file {quote(text)}; a path starts from the folder of this file")
        return Source(path, self.source.opened)


class NumberList(Node):
    """A list of plain numbers that were parsed together. Its items become nodes only if `value` is asked for."""

    __slots__ = ("first_line", "numbers", "text_inside")

    def __init__(self, text_inside: memoryview, numbers: Floats, source: Source, line: int) -> None:
        self.text_inside, self.numbers, self.source = text_inside, numbers, source
        self.line = self.first_line = line
        self.has_decimal_commas = False

    def __getattr__(self, name: str) -> list[Node]:
        if name != "value":
            raise AttributeError(name)
        lines = enumerate(str(self.text_inside, "ascii").replace(",", " ").split("\n"), self.first_line)
        self.value = items = [Node(item, self.source, line) for line, text in lines for item in text.split()]
        return items


def parse_yaml(content: bytes, source: Source) -> Node:
    """The root of a YAML or JSON file."""
    if not yaml.__with_libyaml__:
        raise InputError(
            "this PyYAML was built without libyaml; run `pip install --force-reinstall --only-binary :all: pyyaml`"
        )
    as_yaml = _json_as_yaml if _is_json(content) else bytes
    rest, rows = without_rows(content)
    _require_within_limits(rest, rows, source)
    try:
        if rows:
            # What looked like a row may have been part of some text, and then the file is read as it stands.
            with suppress(_RowInTextError, yaml.YAMLError):
                return _TreeBuilder(source, rows).build(as_yaml(rest))
        return _TreeBuilder(source, {}).build(as_yaml(content))
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, source) from None
    except (yaml.YAMLError, UnicodeError):
        raise not_text(content, source.path) from None


def _syntax_error(error: yaml.MarkedYAMLError, source: Source) -> InputError:
    language = "JSON" if source.path.suffix.lower() == ".json" else "YAML"
    problem = f"invalid {language}: {error.problem}"
    if error.context_mark:
        problem += f" ({error.context} from line {error.context_mark.line + 1})"
        if "parsing a flow" in str(error.context):
            problem += "; put a label such as ? or > in quotes"
    return InputError(problem, source.path, error.problem_mark.line + 1 if error.problem_mark else None)


def parse_list(text: bytes) -> Floats | None:
    """Many numbers at once, if they are a list such as [0.5, 1e-3] in JSON's strict form."""
    try:
        numbers = _LIST.decode(text)
    except (msgspec.DecodeError, ValueError):
        return None
    return np.fromiter(numbers, float, len(numbers))


def without_rows(content: bytes) -> tuple[bytes, dict[str, Row]]:
    """Takes out each list of plain numbers, which the parser would be 15 times as slow on, and leaves a tagged `[]`."""
    view = memoryview(content)
    rows: dict[str, Row] = {}
    pieces = []
    copied = searched = values = 0
    while values <= limits.FILE_VALUES and (closing := content.find(b"]", searched)) >= 0:
        opening = content.rfind(b"[", searched, closing)
        searched = closing + 1
        if opening < 0:
            continue
        text = content[opening:searched]
        numbers = _plain_row(text)
        if numbers is None:
            continue
        tag = f"{ROW_TAG}{len(rows)}"
        rows[tag] = view[opening + 1 : closing], numbers
        line_breaks = text.count(b"\n") if b"\n" in text else 0  # looking for one is far faster than counting
        pieces += [content[copied:opening], tag.encode(), b" [", b"\n" * line_breaks, b"]"]
        copied = searched
        values += len(numbers)
    return b"".join([*pieces, content[copied:]]), rows


def _require_within_limits(rest: bytes, rows: Mapping[str, Row], source: Source) -> None:
    """By counting separators, so that the parser need not get that far."""
    separators = max(map(rest.count, (b",", b"\t", b"\n")))
    if separators + sum(len(numbers) for _, numbers in rows.values()) > limits.FILE_VALUES:
        raise InputError(f"the file is over the limit of {limits.FILE_VALUES:,} values", source.path)
    if rest.count(b",") > limits.SYMBOLS and any(part.count(b",") > limits.SYMBOLS for part in rest.split(b"]")):
        raise InputError(f"a list is over the limit of {limits.SYMBOLS:,} symbols", source.path)


def _plain_row(text: bytes) -> Floats | None:
    if len(text) > 2 * limits.SYMBOLS and text.count(b",") >= limits.SYMBOLS:
        return None
    numbers = parse_list(text)
    if numbers is None or not len(numbers):
        return None
    # Decimal commas make whole numbers, unevenly spaced: [0,5, 0,5]. They are left for the parser to point out.
    return None if numbers.max() >= 1 and _TOUCHING.search(text) and _APART.search(text) else numbers


def _is_json(content: bytes) -> bool:
    try:
        msgspec.json.decode(content.removeprefix(codecs.BOM_UTF8), type=dict[str, msgspec.Raw])
    except (msgspec.DecodeError, ValueError, RecursionError):
        return False
    return True


def _json_as_yaml(content: bytes) -> bytes:
    """JSON is YAML but for null, surrogate pairs, some raw characters, and a line break before a colon."""

    def respelt(token: re.Match[bytes]) -> bytes:
        if token[1] is None:
            return NULL_TAG.encode() + b' ""'
        text: bytes = json.loads(token[1]).encode("unicode_escape").replace(b'"', b'\\"')
        return b'"' + text + b'"' + (b":" + token[2] if token[2] else b"")

    return _STRING_OR_NULL.sub(respelt, content)


class _RowInTextError(Exception):
    pass


class _TreeBuilder:
    def __init__(self, source: Source, rows: Mapping[str, Row]) -> None:
        self.source, self.rows = source, rows
        self.anchors: dict[str, tuple[Node, int]] = {}
        self.values = 0

    def build(self, content: bytes) -> Node:
        events: Iterator[Any] = yaml.parse(content, yaml.CBaseLoader)
        self.events = events
        documents = [self._node(next(events), 0) for event in events if type(event) is yaml.DocumentStartEvent]
        documents = [document for document in documents if document.value != ""]
        if len(documents) > 1:
            documents[1].fail("a second YAML document starts here; list several models under `scenarios:`")
        if not documents:
            raise InputError("the file is empty", self.source.path, 1)
        return documents[0]

    def _node(self, event: Any, depth: int, most_items: int = limits.SYMBOLS) -> Node:
        node, before = Node(None, self.source, event.start_mark.line + 1), self.values
        self.values += 1
        if type(event) is yaml.ScalarEvent:
            node.value = event.value
            if self.rows and ROW_TAG in event.value:
                raise _RowInTextError
        elif type(event) is yaml.AliasEvent:
            if event.anchor not in self.anchors:
                node.fail(f"*{event.anchor} names no finished anchor; if it is a label, put it in quotes")
            known, size = self.anchors[event.anchor]
            self.values += size
            node.value, node.has_decimal_commas = known.value, known.has_decimal_commas
        elif depth == limits.NESTING:
            node.fail(f"lists and mappings are nested deeper than the limit of {limits.NESTING}")
        elif type(event) is yaml.SequenceStartEvent and (row := self.rows.get(event.tag or "")):
            node = NumberList(*row, self.source, node.line)
            self.values += len(node.numbers)
            _require_at_most(node, len(node.numbers), most_items)
            next(self.events)
        elif type(event) is yaml.SequenceStartEvent:
            self._fill_list(node, depth + 1, most_items)
        else:
            self._fill_mapping(node, depth + 1)
        if self.values > limits.FILE_VALUES:
            node.fail(f"with aliases expanded, the file is over the limit of {limits.FILE_VALUES:,} values")
        if event.anchor and type(event) is not yaml.AliasEvent:
            self.anchors[event.anchor] = node, self.values - before
        return node

    def _fill_list(self, node: Node, depth: int, most_items: int) -> None:
        """`[0,5, 0,5]` is told from `[0, 5, 0, 5]` by commas that touch digits while other commas do not."""
        node.value = []
        touching = apart = False
        end = -2  # of the item before
        while type(event := next(self.events)) is not yaml.SequenceEndEvent:
            node.value.append(item := self._node(event, depth, most_items))
            _require_at_most(node, len(node.value), most_items)
            if event.start_mark.index == end + 1:
                sides = node.value[-2].value, item.value
                touching = touching or all(isinstance(side, str) and side.isdigit() for side in sides)
            else:
                apart = end >= 0
            end = event.end_mark.index
        node.has_decimal_commas = touching and apart

    def _fill_mapping(self, node: Node, depth: int) -> None:
        entries: dict[str, Node] = {}
        merged = []
        while type(event := next(self.events)) is not yaml.MappingEndEvent:
            key = self._node(event, depth)
            if key.text("a key") in entries:
                key.fail(f"duplicate key {quote(key.value)}, first on line {entries[key.value].line}; remove one")
            most_items = limits.STATES if key.value in ("states", "initial", "transition") else limits.SYMBOLS
            first = next(self.events)
            if getattr(first, "tag", None) == NULL_TAG:
                continue
            entries[key.value] = self._node(first, depth, most_items)
            entries[key.value].line = key.line
            if key.value == "<<" and not getattr(event, "style", None):
                merged = entries.pop("<<").one_or_more("<<")
        node.value = {}
        for base in reversed(merged):
            node.value |= base.entries("<<")
        node.value |= entries


def _require_at_most(node: Node, items: int, most: int) -> None:
    if items > most:
        node.fail(f"this list is over the limit of {most:,} entries")
