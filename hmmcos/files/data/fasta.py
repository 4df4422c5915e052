"""FASTA, read a block at a time: line by line, reading would take longer than decoding."""

import re
import string
from collections.abc import Iterable, Iterator

import numpy as np

from hmmcos.arrays import Ints
from hmmcos.errors import InputError, quote
from hmmcos.files.data.records import Coding, Record
from hmmcos.model.alphabet import Alphabet
from hmmcos.model.emissions.categorical import MISSING

# Assemblies mark a gap of unknown size with 100 N.
GAP = 100
NUCLEOTIDES, NUCLEOTIDE_AMBIGUITY = "ACGTU", "NRYSWKMBDHVX"
PROTEIN_AMBIGUITY = "XBZJ"
LETTERS = string.ascii_uppercase + "-*"
WHITE_SPACE = b" \t\n\r"
UNDECLARED = -2

_MISSING_RUN = re.compile(rb"\xff*")
_NOT_SEQUENCE = re.compile(r"[>;][^\n]*")


def read_fasta(blocks: Iterable[str], coding: Coding) -> Iterator[Record]:
    alphabet = coding.only_alphabet("FASTA")
    if alphabet.is_open:
        blocks = list(blocks)
        _learn_letters(alphabet, blocks)
    codes = _codes(alphabet)
    name, header_line, line, coded = None, 0, 1, bytearray()
    for header, text in _stretches(blocks):
        if header is not None:
            yield from _pieces(name, header_line, coded, coding)
            name, header_line, coded = (header.split() or [f"line{line}"])[0], line, bytearray()
        if name is None and text.strip():
            blank_lines = text.count("\n", 0, len(text) - len(text.lstrip()))
            raise InputError("a FASTA record must begin with a line `>name`", coding.file, line + blank_lines)
        raw = text.encode("ascii", "replace")
        raw = raw if text.isascii() else raw.replace(b"?", b"\xff")  # one byte each, and none of them a letter
        letters = raw.translate(codes, WHITE_SPACE)
        if (bad := letters.find(UNDECLARED % 256)) >= 0:
            at = raw.translate(codes).index(UNDECLARED % 256)
            raise alphabet.refusal(text[at], len(coded) + bad + 1, coding.file, line + text.count("\n", 0, at))
        if alphabet.unknown is not None:
            alphabet.taken_as_unknown += letters.count(alphabet[alphabet.unknown])
        coded += letters
        line += int(np.count_nonzero(np.frombuffer(raw, np.uint8) == ord("\n")))
    yield from _pieces(name, header_line, coded, coding)


def _stretches(blocks: Iterable[str]) -> Iterator[tuple[str | None, str]]:
    """Stretches of sequence, each with the header that precedes it, if any. `;` starts a comment."""
    for block in blocks:
        header, at = None, 0
        # Searching for one character is far quicker than the pattern, and most blocks have neither.
        for found in _NOT_SEQUENCE.finditer(block) if ">" in block or ";" in block else ():
            yield header, block[at : found.start()]
            header, at = found[0][1:] if found[0][0] == ">" else None, found.end()
        yield header, block[at:]


def _is_nucleic(letters: Iterable[str]) -> bool:
    return all(letter.upper() in NUCLEOTIDES + NUCLEOTIDE_AMBIGUITY + "-*" for letter in letters)


def _learn_letters(alphabet: Alphabet, blocks: list[str]) -> None:
    found = {letter for _, text in _stretches(blocks) for letter in set(text.upper()) if letter in LETTERS}
    nucleic = _is_nucleic(found)
    for letter in sorted(found - set(NUCLEOTIDE_AMBIGUITY if nucleic else PROTEIN_AMBIGUITY)):
        alphabet.learn(letter)
    alphabet.is_open = False


def _codes(alphabet: Alphabet) -> bytes:
    """A table for `bytes.translate`, from a letter in either case to its index as a signed byte."""
    letters = {label: i for i, label in enumerate(alphabet.labels) if len(label) == 1 and label.isascii()}
    unknown = UNDECLARED if alphabet.unknown is None else alphabet[alphabet.unknown]
    if max([unknown, *letters.values()]) > 127:
        raise InputError("a model for FASTA has letters for symbols, so at most 128 of them")
    nucleic = _is_nucleic(letters)
    ambiguous = dict.fromkeys((NUCLEOTIDE_AMBIGUITY if nucleic else PROTEIN_AMBIGUITY) + "?", MISSING)
    known = ambiguous | {letter.upper(): i for letter, i in letters.items()}
    table = [letters.get(chr(byte), known.get(chr(byte).upper(), unknown)) for byte in range(128)] + [unknown] * 128
    for byte in WHITE_SPACE:
        table[byte] = MISSING
    return np.array(table, np.int8).tobytes()


def _pieces(name: str | None, line: int, coded: bytearray, coding: Coding) -> Iterator[Record]:
    """The record, split at its gaps. Decoding across one would invent states for it."""
    if name is None:
        return
    symbols: Ints = np.frombuffer(coded, np.int8)[:, None]
    spans, start = [], 0
    while (gap := coded.find(b"\xff" * GAP, start)) >= 0:
        spans.append((start, gap))
        start = _MISSING_RUN.match(coded, gap).end()  # type: ignore[union-attr]
    spans = [(first, stop) for first, stop in [*spans, (start, len(coded))] if stop > first]
    if not spans:
        coding.note(f"{quote(name)} has no readings; skipped", line)
    yield from (Record(name, line, symbols[first:stop], start=first) for first, stop in spans)
