"""Plain text: a sequence a line."""

import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from hmmcos.files.cells import Dialect
from hmmcos.files.data.records import Coding, Record, lines_of
from hmmcos.model.alphabet import Alphabet

SEPARATORS = "\t;,"
_QUOTED_WORDS = re.compile(r'("[^"]+" *)++')


def read_text(blocks: Iterable[str], coding: Coding) -> Iterator[Record]:
    alphabet = coding.only_alphabet("text")
    lines: Iterable[str] = lines_of(blocks)
    if alphabet.is_open:
        lines = list(lines)
    splitter, count = _Splitter(alphabet, lines if alphabet.is_open else ()), 0
    for number, line in enumerate(lines, 1):
        if tokens := splitter.split(line):
            count += 1
            if alphabet.is_open and isinstance(tokens, str) and len(tokens) > 1:
                coding.note("a line with no separators is read a character at a time", number)
            try:
                symbols = np.fromiter(map(alphabet.__getitem__, tokens), np.int32, len(tokens))
            except KeyError as error:
                raise alphabet.refusal(error.args[0], [*tokens].index(error.args[0]) + 1, coding.file, number) from None
            yield Record(str(count), number, symbols[:, None])


class _Splitter:
    """Cuts a line at its separators. What can be a separator depends on the model's symbols, or on the file."""

    def __init__(self, alphabet: Alphabet, all_lines: Iterable[str]) -> None:
        self.alphabet = alphabet
        symbols = [label for label in alphabet.labels if label != alphabet.unknown]
        self.separators = [sign for sign in SEPARATORS if sign not in alphabet]
        self.single_characters = False
        if alphabet.is_open:
            # Punctuation that stands alone between spaces is a word.
            self.separators = [sign for sign in SEPARATORS if not any(f" {sign} " in line for line in all_lines)]
            separated = (tokens for tokens in map(self.split, all_lines) if len(tokens) > 1)
            symbols = list({token.strip() for tokens in separated for token in tokens})
        self.single_characters = all(len(symbol) <= 1 for symbol in symbols)

    def split(self, line: str) -> Sequence[str]:
        if self.single_characters and " " in self.alphabet:
            return line.removesuffix("\n")
        line = line.strip(" \n")
        if line.startswith("# ") and "#" not in self.alphabet:
            return ()
        for sign in self.separators:
            if sign in line and (cells := self._cells(line, sign)) is not None:
                return cells
        if line in self.alphabet:
            return [line]
        quoted = line.startswith('"') and '"' not in self.alphabet and _QUOTED_WORDS.fullmatch(line)
        words = Dialect(" ").cells(line) if quoted else line.split()
        return words[0] if len(words) == 1 and self.single_characters and line != self.alphabet.unknown else words

    def _cells(self, line: str, sign: str) -> list[str] | None:
        """None if the sign is only part of a symbol, in a line that spaces separate."""
        if line in self.alphabet:
            return None
        cells = Dialect(sign).cells(line) if '"' in line else line.split(sign)
        while cells and not cells[-1].strip():
            cells.pop()
        if len(cells) == 1 and cells[0] not in self.alphabet:
            return list(self.split(cells[0])) if sign not in cells[0] else None
        if " " in line and any(" " in cell.strip() and cell.strip() not in self.alphabet for cell in cells):
            return None
        return cells
