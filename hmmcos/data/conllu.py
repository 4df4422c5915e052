"""CoNLL-U: words are the symbols and their universal tags the states, unless other columns are chosen."""

import re
from collections.abc import Iterable, Iterator

import numpy as np

from hmmcos.arrays import Ints
from hmmcos.data.alphabet import NOT_AVAILABLE, BadStep, Cells
from hmmcos.data.dataset import Batch, Place, position_in
from hmmcos.data.encoder import Encoder
from hmmcos.data.sequences import Sequences
from hmmcos.errors import choices_hint, quote

FIELDS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")

_SENTENCE_ID = re.compile(rb"\n#[ \t]*sent_id[ \t]*=(.*)")
# A multiword token (3-4) or an empty node (8.1) is no word of the sentence.
_ID = re.compile(r"([1-9][0-9]{0,8})|[0-9]+[-.][0-9]+")


def read_conllu(blocks: Iterable[str], encoder: Encoder) -> Iterator[Batch]:
    encoder.only_alphabet("CoNLL-U").missing_marks -= {"?", *NOT_AVAILABLE}
    named = [str(selection) for selection, _ in encoder.options.channels]
    word = _field(named[0] if named else None, encoder.columns.symbol, "form", encoder)
    tag = _field(encoder.options.state_column, encoder.columns.state, "upos", encoder)
    line, count = 1, 0
    for text in _whole_sentences(blocks):
        words = _Words(text, line, encoder)
        line += words.line_count
        if not len(firsts := words.sentence_starts()):
            continue
        states = None
        try:
            symbols = encoder.encode([words.field(word)], len(words.lines), as_typed=True)
            if encoder.states:
                tags, which = words.field(tag)
                states = encoder.states.read(Cells(["" if label == "_" else label for label in tags], which))
        except BadStep as bad:
            raise encoder.error(bad.at(position_in(firsts, bad.step)), words.lines[bad.step]) from None
        names = [str(count + s + 1) for s in range(len(firsts))]
        ids = list(_SENTENCE_ID.finditer(words.raw))
        for found, s in zip(ids, words.edges[firsts, 0].searchsorted([i.end() for i in ids]).tolist(), strict=True):
            if s < len(names):
                names[s] = found[1].decode().strip() or names[s]
        count += len(names)
        place = Place(encoder.file, names, words.lines[firsts].tolist(), [0] * len(names))
        yield Batch(place, Sequences(symbols, np.append(firsts, len(symbols))), states)


def _whole_sentences(blocks: Iterable[str]) -> Iterator[str]:
    held: list[str] = []
    for block in blocks:
        whole, gap, rest = block.rpartition("\n\n")
        if gap:
            yield "".join([*held, whole, gap])
            held.clear()
        held.append(rest)
    yield "".join(held)


def _field(chosen: str | None, remembered: str | None, usual: str, encoder: Encoder) -> int:
    name = chosen or (remembered if remembered and remembered.casefold() in FIELDS else usual)
    if name.casefold() not in FIELDS:
        raise encoder.error(f"CoNLL-U has no column {quote(name)}; {choices_hint(name, FIELDS)}")
    return FIELDS.index(name.casefold())


class _Words:
    """The word lines of some sentences. Field f of word w lies between the bytes `edges[w, f]` and `edges[w, f + 1]`.

    Only the fields that are asked for become strings, which is most of the work of reading.
    """

    def __init__(self, text: str, line: int, encoder: Encoder) -> None:
        self.encoder = encoder
        rows, tabs = self._find_lines(text)
        if (tabs != len(FIELDS) - 1).any():
            rows, tabs = self._find_lines("\n".join(map(str.strip, text.split("\n"))))
        self.lines = line + rows
        if (wrong := tabs != len(FIELDS) - 1).any():
            problem = f"a CoNLL-U line has 10 fields between tabs, not {tabs[wrong][0] + 1}"
            raise encoder.error(problem, self.lines[wrong][0])
        self.edges = self.separators[self.breaks[rows, None] + np.arange(len(FIELDS) + 1)]

    def _find_lines(self, text: str) -> tuple[Ints, Ints]:
        """The lines that are neither blank nor comments, and the number of tabs in each."""
        self.raw = b"\n" + text.encode()
        self.bytes = np.frombuffer(self.raw, np.uint8)
        self.separators = np.flatnonzero(self.bytes - np.uint8(ord("\t")) < 2)  # a tab or a line feed
        self.breaks = np.flatnonzero(self.bytes[self.separators] == ord("\n"))
        self.line_count = len(self.breaks) - 1
        first = self.bytes[self.separators[self.breaks[:-1]] + 1]
        rows = np.flatnonzero((first != ord("#")) & (first != ord("\n")))
        return rows, np.diff(self.breaks)[rows] - 1

    def field(self, f: int) -> Cells:
        starts, sizes = self.edges[:, f] + 1, self.edges[:, f + 1] - self.edges[:, f]
        gathered = self.bytes[np.repeat(starts - (sizes.cumsum() - sizes), sizes) + np.arange(sizes.sum())]
        return Cells.of(gathered.tobytes().decode().split("\n" if f == len(FIELDS) - 1 else "\t")[:-1])

    def sentence_starts(self) -> Ints:
        """A sentence begins where word 1 does. Also drops the lines that are no words."""
        ids = self.field(0)
        found = [_ID.fullmatch(text.strip()) for text in ids.texts]
        if None in found:
            problem = f"{quote(ids.texts[found.index(None)])} is not a CoNLL-U word number"
            raise self.encoder.error(problem, self.lines[ids.first_step(found.index(None))])
        numbers = np.array([int(match[1] or 0) for match in found if match], np.int64)[ids.which]
        self.edges, self.lines, numbers = self.edges[numbers > 0], self.lines[numbers > 0], numbers[numbers > 0]
        expected = np.append(0, numbers)[:-1] + 1
        if (wrong := (numbers != 1) & (numbers != expected)).any():
            problem = f"word {numbers[wrong][0]} stands where word {expected[wrong][0]} should"
            raise self.encoder.error(problem, self.lines[wrong][0])
        return np.flatnonzero(numbers == 1)
