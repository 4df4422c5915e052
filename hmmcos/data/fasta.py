"""FASTA, read a block at a time: line by line, reading would take longer than decoding."""

import re
import string
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from hmmcos.data.alphabet import UNDECLARED, Alphabet
from hmmcos.data.dataset import Batch, Opening, Place, Stretch, position_in, steps_since_opening, whole_sequences
from hmmcos.data.encoder import Encoder
from hmmcos.data.sequences import join
from hmmcos.errors import quote
from hmmcos.model.emissions.categorical import MISSING

# Assemblies mark a gap of unknown size with 100 N.
GAP = 100
NUCLEOTIDES, NUCLEOTIDE_AMBIGUITY = "ACGTU", "NRYSWKMBDHVX-"
PROTEIN_AMBIGUITY = "XBZJ"
LETTERS = string.ascii_uppercase + "-*"
WHITE_SPACE = b" \t\n\r"

_GAP = re.compile(b"\xff" * GAP + b"\xff*")
_HEADER = re.compile(r">[^\S\n]*(\S*).*")
_COMMENT = re.compile(r"(>.*)|;.*")


def read_fasta(blocks: Iterable[str], encoder: Encoder) -> Iterator[Batch]:
    alphabet = encoder.only_alphabet("FASTA")
    parts: Iterable[tuple[list[str], str]] = map(_names_and_letters, blocks)
    if alphabet.is_open:
        parts = list(parts)
        _learn_letters(alphabet, [text for _, text in parts], encoder)
    for stretch in whole_sequences(_stretches(parts, alphabet, encoder)):
        if alphabet.is_open:  # a new model's symbols are renumbered in place
            stretch.columns["observations"] = stretch.columns["observations"].copy()
        yield from _split_at_gaps(stretch.batch(encoder.file), encoder)


def _names_and_letters(block: str) -> tuple[list[str], str]:
    """In the text, each header has shrunk to its `>`. A `;` starts a comment."""
    # Searching for one character is far quicker than a pattern, and most blocks of a genome have neither.
    block = _COMMENT.sub(r"\1", block) if ";" in block else block
    parts = _HEADER.split(block) if ">" in block else [block]
    return parts[1::2], ">".join(parts[::2])


def _stretches(parts: Iterable[tuple[list[str], str]], alphabet: Alphabet, encoder: Encoder) -> Iterator[Stretch]:
    codes, line, before, has_begun = _codes(alphabet, encoder), 1, 0, False
    for names, text in parts:
        if not has_begun and (stray := re.match(r"\s*+[^>]", text)):
            raise encoder.error("a FASTA record must begin with a line `>name`", line + stray[0].count("\n"))
        has_begun = has_begun or bool(names)
        # One byte for each character, and none that is foreign becomes a letter.
        raw = (text if text.isascii() else re.sub(r"[^\0-\x7f]", "\x7f", text)).encode("ascii")
        firsts, lines, is_break = np.zeros(0, np.int64), [], np.frombuffer(raw, np.uint8) == ord("\n")
        if names:
            headers = np.flatnonzero(np.frombuffer(raw, np.uint8) == ord(">"))
            lines = (line + is_break.nonzero()[0].searchsorted(headers)).tolist()
            names = names if all(names) else [name or f"line{at}" for name, at in zip(names, lines, strict=True)]
            firsts = np.flatnonzero(np.frombuffer(raw.translate(None, WHITE_SPACE), np.uint8) == ord(">"))
            firsts -= np.arange(len(names))
        letters = raw.translate(codes, WHITE_SPACE + b">")
        if (step := letters.find(UNDECLARED % 256)) >= 0:
            at = raw.translate(codes).index(UNDECLARED % 256)
            bad = alphabet.refusal(text[at], step)
            raise encoder.error(bad.at(position_in(firsts, step, before)), line + text.count("\n", 0, at))
        if alphabet.unknown is not None:
            alphabet.unknown_steps += letters.count(alphabet.index[alphabet.unknown])
        line, before = line + int(np.count_nonzero(is_break)), steps_since_opening(firsts, len(letters), before)
        yield Stretch(
            Opening(firsts, names, lines, chromosomes=names), {"observations": np.frombuffer(letters, np.int8)[:, None]}
        )


def _is_nucleic(letters: Iterable[str]) -> bool:
    return all(letter.upper() in NUCLEOTIDES + NUCLEOTIDE_AMBIGUITY + "*" for letter in letters)


def _learn_letters(alphabet: Alphabet, texts: list[str], encoder: Encoder) -> None:
    found = {letter for text in texts for letter in LETTERS if letter in text or letter.lower() in text}
    if not found - {"-", "*"}:
        if any(re.search(r"\d[ \t.,]\d\d|\d\d[ \t.,]\d", text) for text in texts):
            raise encoder.error("FASTA has one character per step; write longer numbers as text, one sequence per line")
        found |= {digit for text in texts for digit in string.digits if digit in text}
    found |= set(alphabet.labels)
    if _is_nucleic(found):
        found -= set(NUCLEOTIDE_AMBIGUITY + ("U" if "T" in found else ""))
    for letter in sorted(found - set(PROTEIN_AMBIGUITY)):
        alphabet.learn(letter)


def _codes(alphabet: Alphabet, encoder: Encoder) -> bytes:
    """A table for `bytes.translate`, from a letter in either case to its index as a signed byte."""
    letters = {label: i for label, i in alphabet.index.items() if len(label) == 1 and label.isascii()}
    unknown = UNDECLARED if alphabet.unknown is None else alphabet.index[alphabet.unknown]
    if max([unknown, *letters.values()]) > 127:
        raise encoder.error("a model for FASTA has letters for symbols, so at most 128 of them")
    known = {letter.upper(): i for letter, i in letters.items()}
    if nucleic := _is_nucleic(letters):
        known = {other: known[base] for base, other in ("TU", "UT") if base in known} | known
    known = dict.fromkeys((NUCLEOTIDE_AMBIGUITY if nucleic else PROTEIN_AMBIGUITY) + "?-", MISSING) | known
    table = [letters.get(chr(byte), known.get(chr(byte).upper(), unknown)) for byte in range(128)] + [unknown] * 128
    for byte in WHITE_SPACE + b">":
        table[byte] = MISSING
    return np.array(table, np.int8).tobytes()


def _split_at_gaps(batch: Batch, encoder: Encoder) -> Iterator[Batch]:
    """Decoding across a gap would invent states for it."""
    symbols, place = batch.data.observations, batch.place
    letters = symbols.reshape(-1).view(np.uint8).data
    if batch.data.lengths.all() and (symbols.min() > MISSING or not _GAP.search(letters)):
        yield batch
        return
    pieces = []
    for name, line, (first, stop) in zip(place.names, place.lines, pairwise(batch.data.offsets.tolist()), strict=True):
        edges = [first, *(edge for gap in _GAP.finditer(letters, first, stop) for edge in gap.span()), stop]
        spans = [(a, b) for a, b in zip(edges[::2], edges[1::2], strict=True) if a < b]
        if not spans:
            encoder.note(f"{quote(name)} has no observations; skipped", line)
        pieces += [(name, line, a - first, symbols[a:b], b == stop) for a, b in spans]
    # The pieces of a whole chromosome go one by one, so that they are not copied.
    for group in [[piece] for piece in pieces] if len(pieces) * 2**16 < len(symbols) else filter(None, [pieces]):
        names, lines, starts, parts, ends = zip(*group, strict=True)
        data = replace(join(parts), ends=np.array(ends))
        yield Batch(Place(encoder.file, names, lines, starts), data, chromosomes=names)
