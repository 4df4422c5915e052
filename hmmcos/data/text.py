"""Plain text: one sequence per line."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from hmmcos.data.alphabet import Alphabet, BadStep, Cells, plain_spelling
from hmmcos.data.dataset import Batch, Place, position_in
from hmmcos.data.delimited import Dialect
from hmmcos.data.encoder import Encoder
from hmmcos.data.sequences import Sequences, offsets_of
from hmmcos.errors import InputError, option, quote

SEPARATORS = "\t;,"
LONGEST_WORD, FEW_WORDS, FEW_LETTERS = 20, 50, 6

_QUOTED_WORDS = re.compile(r'("[^"]+" *)++')
_ONE_NUMBER = re.compile(r"[+-]?(\d{1,7}|\d*\.\d+([eE][+-]?\d+)?)")


def read_text(blocks: Iterable[str], encoder: Encoder) -> Iterator[Batch]:
    coder, is_chosen = encoder.only_coder("text"), bool(encoder.options.input_format)
    encoder.expect_numbers(".")
    split = _split_numbers
    if isinstance(coder, Alphabet):
        all_lines: list[str] = []
        if coder.is_open:
            blocks = list(blocks)
            all_lines = "".join(blocks).split("\n")
            if not is_chosen and _is_a_column(all_lines):
                raise single_steps(encoder)
        split = _Splitter(coder, all_lines).split
    number = count = steps = 0
    for block in blocks:
        lines, sequences = [], []
        for line in block.split("\n")[:-1]:
            number += 1
            try:
                tokens = split(line)
            except BadStep as bad:
                raise encoder.error(bad.at(f"position {bad.step + 1}"), number) from None
            if tokens:
                lines.append(number)
                sequences.append(tokens)
                if encoder.hmm is None and count + len(lines) < 100 and isinstance(tokens, str) and len(tokens) > 1:
                    encoder.note("a line with no separators is read a character at a time", number)
        if not lines:
            continue
        offsets = offsets_of([*map(len, sequences)])
        steps += offsets[-1]
        if not is_chosen and 1 < count + len(lines) == steps:
            raise single_steps(encoder)
        cells = Cells.of(sequences[0] if len(lines) == 1 else [*chain.from_iterable(sequences)])
        try:
            observations = encoder.encode([cells], len(cells.which), as_typed=True)
        except BadStep as bad:
            at = lines[int(offsets.searchsorted(bad.step, "right")) - 1]
            raise encoder.error(bad.at(position_in(offsets, bad.step)), at) from None
        names = [str(count + s + 1) for s in range(len(lines))]
        count += len(lines)
        yield Batch(Place(encoder.file, names, lines, [0] * len(lines)), Sequences(observations, offsets))


def single_steps(encoder: Encoder) -> InputError:
    names = option("columns", next(iter(encoder.coders)) if len(encoder.coders) == 1 else None)
    fix = f"give it a header, name its columns with {names}, or give {option('input_format', 'text')} if they are not"
    return encoder.error(f"this file has no header, but its lines look like single steps; {fix}", 1)


def _is_a_column(lines: list[str]) -> bool:
    """Whether lines that would be read a character at a time seem to be numbers or words instead."""
    words = [word for line in lines if (word := line.strip()) and not word.startswith("# ")]
    if len(words) < 2:
        return False
    if all(_ONE_NUMBER.fullmatch(word) or word in ("?", "NA") for word in words[len(words) > 2 :]):
        return True
    if any(len(word) > LONGEST_WORD or re.search(r"[\s;,]", word) for word in words):
        return False
    if all(len(word) == 1 for word in words[1:]) or len(set(words)) < 0.8 * len(words):
        return True
    # A few words need not repeat. Unlike a short run of bases or tosses, they are in lower case and use many letters.
    are_words = all(word[1:].islower() for word in words if len(word) > 1)
    return are_words and len(words) <= FEW_WORDS and len(set("".join(words))) > FEW_LETTERS


def _split_numbers(line: str) -> Sequence[str]:
    """A comma is a decimal mark wherever something else separates the numbers."""
    line = line.strip().rstrip(SEPARATORS)
    if not line or line.startswith("#"):
        return ()
    sign = next((sign for sign in ("\t", ";", ", ", " ", ",") if sign in line), " ")
    return line.split(None if sign == " " else sign)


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
            return line
        line = line.strip(" ")
        if line.startswith("# ") and "#" not in self.alphabet:
            return ()
        for sign in self.separators:
            if sign in line and (cells := self._cells(line, sign)) is not None:
                return self._unless_characters(cells, tolerated=0)
        if line in self.alphabet:
            return [line]
        quoted = line.startswith('"') and '"' not in self.alphabet and _QUOTED_WORDS.fullmatch(line)
        words = Dialect(" ").cells(line) if quoted else line.split()
        if len(words) == 1 and self.single_characters and line != self.alphabet.unknown:
            if plain_spelling(line) in self.alphabet and "." not in self.alphabet:
                return words
            return words[0]
        return self._unless_characters(words, tolerated=len(words) // 2)

    def _unless_characters(self, tokens: list[str], tolerated: int) -> list[str]:
        """Unspaced text with a comma or a space in it must not pass for a few unknown symbols."""
        alphabet = self.alphabet
        if self.single_characters and alphabet.unknown is not None:
            long = [token for token in tokens if len(token.strip()) > 1 and token.strip() != alphabet.unknown]
            long = [token for token in long if any(character in alphabet for character in token)]
            if len(long) > tolerated:
                hint = "separate all the symbols or none, or add the separator to the model's symbols"
                raise BadStep(tokens.index(long[0]), f"{quote(long[0])} could be one symbol or several", hint)
        return tokens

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
