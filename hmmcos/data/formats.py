"""Opens a sequence file and picks its reader: by the user's word, its content and its name, in that order."""

import gzip
import io
import re
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import IO, Any

from hmmcos.data.batches import Batch
from hmmcos.data.coding import Coding
from hmmcos.data.column_names import WHERE_OR_WHEN, WHO
from hmmcos.data.delimited import NOT_UTF8, Header, dialect_of, reading_text
from hmmcos.data.fasta import read_fasta
from hmmcos.data.header import HeaderRule
from hmmcos.data.rows import HEAD_LINES, ParquetRows, TextRows
from hmmcos.data.steps import read_steps
from hmmcos.data.text import read_text
from hmmcos.data.treebank import read_conllu
from hmmcos.data.wide import read_wide

STANDARD_INPUT = "<stdin>"
BLOCK_CHARACTERS, LONGEST_LINE = 2**20, 20_000
GZIP_MAGIC, PARQUET_MAGIC = b"\x1f", b"PAR1\x15"
ENDINGS = {"_binary.txt": "chromhmm", ".csv": "csv", ".tsv": "csv", ".conllu": "conllu"}
ENDINGS |= dict.fromkeys((".fa", ".fasta", ".fna", ".faa"), "fasta")
CHROMHMM_BIN = 200

_FASTA = re.compile(r"\s*(;.*\n\s*)*+>")
_FASTQ = re.compile(r"\s*@.*\n[A-Za-z.\n-]+\n\+")
_CHROMHMM = re.compile(r"[^\t\n]+\tchr(\d\w*|[XYM])\n[A-Za-z].*\n[012](\t[012])*\n")
_CONLLU = re.compile(r"\s*(#.*\n\s*)*+1(-\d+)?(\t[^\t\n]+){4}\t(_|\S+=\S+)(\t[^\t\n]+){4}\s")


def read_file(path: Path, coding: Coding) -> Iterator[Batch]:
    with ExitStack() as opened, reading_text(coding.file):
        raw: Any = sys.stdin.buffer if coding.file == STANDARD_INPUT else opened.enter_context(path.open("rb"))
        raw = raw if hasattr(raw, "peek") else io.BufferedReader(raw)
        if raw.peek(len(PARQUET_MAGIC)).startswith(PARQUET_MAGIC):
            yield from _read_table(ParquetRows(raw, coding), coding)
            return
        text = io.TextIOWrapper(gzip.open(raw) if raw.peek(1).startswith(GZIP_MAGIC) else raw, "utf-8")  # noqa: SIM115
        opened.callback(text.detach)
        try:
            yield from _read_text(_blocks(text, coding), coding)
        except (gzip.BadGzipFile, zlib.error, EOFError) as error:
            raise coding.error(f"the gzip data is damaged or cut short ({error})") from None


def _blocks(text: IO[str], coding: Coding) -> Iterator[str]:
    """The text in large pieces of whole lines. Joined files have byte-order marks inside."""
    while block := text.read(BLOCK_CHARACTERS):
        block = (block + text.readline()).replace("\ufeff", "")
        if "\0" in block:
            raise coding.error(NOT_UTF8)
        yield block if block.endswith("\n") else block + "\n"


def _read_text(blocks: Iterator[str], coding: Coding) -> Iterator[Batch]:
    first, chosen = next(blocks, ""), coding.choices
    if not first:
        return iter(())
    blocks = chain([first], blocks)
    kind = chosen.input_format or _by_content(first, coding) or _by_name(coding.file)
    has_columns = bool(chosen.symbol_columns or chosen.state_column or chosen.sequence_column or chosen.wide)
    if (kind in ("fasta", "text") and has_columns) or (kind in ("conllu", "chromhmm") and chosen.wide):
        raise coding.error(f"is read as {kind}, which has no such columns to choose; see --input-format")
    if kind in READERS:
        return READERS[kind](blocks, coding)
    if not chosen.input_format and _CHROMHMM.match(first):
        raise coding.error("looks like a ChromHMM binary file; give --input-format chromhmm, or csv if it is not", 1)
    head = _head(first, coding)
    must_be_table = has_columns or bool(chosen.input_format or chosen.named)
    rule = HeaderRule(head, coding, is_table=must_be_table or kind == "csv")
    header = rule.by_names()
    if not (header or coding.channels or chosen.wide):
        header = rule.by_shape()
    if header:
        return _read_table(TextRows(blocks, header, head, coding), coding)
    is_doubtful = not _has_rows_of_symbols(head, coding) if kind == "csv" else _has_numbered_columns(rule)
    if first.strip() and (must_be_table or is_doubtful):
        wanted = chosen.wide or ", ".join(coding.sources.values()) or "symbol"
        fix = "name its column with --symbol-column or, for one sequence per row, give --wide or --input-format text"
        if chosen.named or chosen.wide:
            fix = "see to the spelling or, for one sequence per line with no header, give --input-format text"
        raise coding.error(f"no header names the observations ({wanted}); {fix}", 1)
    return read_text(blocks, coding)


def _head(block: str, coding: Coding) -> list[str]:
    lines = block.split("\n", HEAD_LINES)[:-1]
    return lines if coding.choices.wide else [line[:LONGEST_LINE] for line in lines]


def _by_content(first: str, coding: Coding) -> str | None:
    if first.startswith(('{"hmmcos":', "| sequence |")):
        raise coding.error("is a report; to read samples back, write them as CSV or TSV")
    if _FASTQ.match(first):
        raise coding.error("is FASTQ, whose qualities are no symbols; convert it to FASTA, as `seqtk seq -a` does", 1)
    if _FASTA.match(first):
        declared = (label for alphabet in coding.alphabets.values() for label in alphabet.labels)
        return None if any(label.startswith(">") for label in declared) else "fasta"
    return "conllu" if _CONLLU.match(first) else None


def _by_name(file: str) -> str | None:
    return next((kind for ending, kind in ENDINGS.items() if file.lower().removesuffix(".gz").endswith(ending)), None)


def _has_rows_of_symbols(head: Sequence[str], coding: Coding) -> bool:
    """Whether a CSV file with no header is plainly one sequence per line. One column could be one step per line."""
    rows = [row for line in head if (row := dialect_of(line).cells(line))]
    if not rows or coding.is_learning:
        return bool(rows) and len(set(rows[0]) - {""}) < len([*filter(None, rows[0])])  # no header repeats a name
    declared = {"", "?", *(label for alphabet in coding.alphabets.values() for label in alphabet.labels)}
    first = rows[0][0] if len(rows[0]) == 1 and rows[0][0] not in declared else rows[0]
    return (len(first) > 1 or any(len(row) > 1 for row in rows)) and declared.issuperset(first[:100])


def _has_numbered_columns(rule: HeaderRule) -> bool:
    """A top line such as `id,2001,2002` holds no names, but a new model must not take it for a sequence."""
    top = next(filter(rule.spans, rule.lines), None) if rule.coding.is_learning else None
    if top is None or not top.names[-1][0].isdigit():
        return False
    is_once = sum(row.count(top.folded[0]) for row in rule.rows(top.dialect).values()) <= 1
    return is_once and bool(WHO.fullmatch(top.names[0]) or WHERE_OR_WHEN.fullmatch(top.names[0]))


def _read_table(rows: TextRows | ParquetRows, coding: Coding) -> Iterator[Batch]:
    coding.expect_numbers(rows.header.dialect.separator)
    return read_wide(rows, coding) if coding.choices.wide else read_steps(rows, coding)


def _read_chromhmm(blocks: Iterator[str], coding: Coding) -> Iterator[Batch]:
    """The cell type and the chromosome; the marks; and then one row per bin, in which 2 is a missing call."""
    first = next(blocks)
    head = _head(first, coding)
    dialect = dialect_of(head[0])
    if len(head) < 2 or len(title := dialect.cells(head[0])) != 2 or dialect.cells(head[1])[:1] in ([], ["0"], ["1"]):
        problem = "a ChromHMM file begins with its cell type and chromosome, and then a line of marks"
        raise coding.error(f"{problem}; for another format, give --input-format", 1)
    header = Header(2, dialect, dialect.cells(head[1]))
    if not coding.channels:
        for mark in header.names:
            coding.add_channel(mark, mark)
    for alphabet in coding.alphabets.values():
        alphabet.missing_marks.add("2")
        for call in "01" if alphabet.is_open else "":
            alphabet.learn(call)
    for batch in read_steps(TextRows(chain([first], blocks), header, head, coding), coding, has_empty_steps=False):
        place = batch.place._replace(names=title[1:])
        yield replace(batch, place=place, chromosomes=title[1:], bin_size=CHROMHMM_BIN)


READERS = {"fasta": read_fasta, "conllu": read_conllu, "text": read_text, "chromhmm": _read_chromhmm}
