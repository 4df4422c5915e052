"""Opens a sequence file and picks its reader: by the user's word, its content and its name, in that order."""

import codecs
import gzip
import io
import os
import re
import select
import stat
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import IO, Any

from hmmcos.data.conllu import read_conllu
from hmmcos.data.dataset import Batch
from hmmcos.data.delimited import Head, Header, dialect_of, reading_text
from hmmcos.data.encoder import Encoder
from hmmcos.data.fasta import read_fasta
from hmmcos.data.rows import ParquetRows, TextRows
from hmmcos.data.tables import Extras, read_table
from hmmcos.data.text import read_text, single_steps
from hmmcos.errors import InputError, not_text, option

STANDARD_INPUT = "<stdin>"
BLOCK_CHARACTERS = 2**20
# A writer that sends this many bytes at once is likely to have more, which is worth a short wait.
FULL_BUFFER, REFILL_SECONDS = 4096, 0.005
GZIP_MAGIC, PARQUET_MAGIC = b"\x1f", b"PAR1\x15"
ENDINGS = {"_binary.txt": "chromhmm", "_signal.txt": "chromhmm", ".csv": "csv", ".tsv": "csv", ".conllu": "conllu"}
ENDINGS |= dict.fromkeys((".fa", ".fasta", ".fna", ".faa"), "fasta")
CHROMHMM_BIN = 200

_FASTA = re.compile(r"\s*(;.*\n\s*)*+>")
_FASTQ = re.compile(r"\s*@.*\n[A-Za-z.\n-]+\n\+")
_CHROMHMM = re.compile(r"[^\t\n]+\tchr(\d\w*|[XYM])\n[A-Za-z].*\n\d+(\t\d+)*\n")
_CONLLU = re.compile(r"\s*(#.*\n\s*)*+1(-\d+)?(\t[^\t\n]+){4}\t(_|\S+=\S+)(\t[^\t\n]+){4}\s")


def read_file(path: Path, encoder: Encoder, extras: Extras) -> Iterator[Batch]:
    with ExitStack() as opened, reading_text(encoder.file):
        raw: Any = sys.stdin.buffer if encoder.file == STANDARD_INPUT else opened.enter_context(path.open("rb"))
        raw = raw if hasattr(raw, "peek") else io.BufferedReader(raw)
        first_bytes = raw.peek(len(PARQUET_MAGIC))
        if first_bytes.startswith(PARQUET_MAGIC):
            yield from read_table(ParquetRows(raw, encoder), encoder, extras)
            return
        is_zipped = first_bytes.startswith(GZIP_MAGIC)
        may_be_live = extras.delay is not None and encoder.options.input_format in (None, "csv", "text")
        try:
            if may_be_live and not is_zipped and is_pipe(raw):
                batches = _read_text(_whole_lines(_arrivals(raw)), encoder, extras)
                yield from (replace(batch, is_live=True) for batch in batches)
                return
            text = io.TextIOWrapper(gzip.open(raw) if is_zipped else raw, "utf-8")  # noqa: SIM115
            opened.callback(text.detach)
            yield from _read_text(_whole_lines(_blocks(text)), encoder, extras._replace(delay=None))
        except UnicodeError:
            raise not_text(first_bytes, encoder.file) from None
        except (gzip.BadGzipFile, zlib.error, EOFError) as error:
            raise encoder.error(f"the gzip data is damaged or cut short ({error})") from None


def is_pipe(stream: IO[Any]) -> bool:
    """Or a terminal, or anything else with a program or a person at its other end."""
    try:
        return not stat.S_ISREG(os.fstat(stream.fileno()).st_mode)
    except OSError:
        return False


def _blocks(text: IO[str]) -> Iterator[str]:
    while block := text.read(BLOCK_CHARACTERS):
        yield block + text.readline()


def _arrivals(raw: io.BufferedReader) -> Iterator[str]:
    """All the lines that have come, as soon as there is one."""
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder("utf-8")(), translate=True)
    unfinished: list[str] = []
    while part := raw.read1(BLOCK_CHARACTERS):
        arrived = bytearray(part)
        with suppress(OSError):  # Windows cannot select on a pipe
            while len(part) >= FULL_BUFFER and len(arrived) < BLOCK_CHARACTERS:
                part = raw.read1(BLOCK_CHARACTERS) if select.select([raw], [], [], REFILL_SECONDS)[0] else b""
                arrived += part
        lines, newline, rest = decoder.decode(arrived).rpartition("\n")
        if newline:
            yield "".join([*unfinished, lines, newline])
            unfinished.clear()
        unfinished.append(rest)
    if rest := "".join(unfinished) + decoder.decode(b"", final=True):
        yield rest


def _whole_lines(blocks: Iterable[str]) -> Iterator[str]:
    """Joined files have byte-order marks inside."""
    for block in blocks:
        block = block.replace("\ufeff", "")
        if "\0" in block:
            raise UnicodeError
        yield block if block.endswith("\n") else block + "\n"


def _read_text(blocks: Iterator[str], encoder: Encoder, extras: Extras) -> Iterator[Batch]:
    first, options = next(blocks, ""), encoder.options
    has_columns = bool(options.symbol_column or options.roles or options.wide or options.columns)
    must_be_table = has_columns or bool(options.input_format or options.kinds)
    if extras.delay is not None:
        while not Head(first, encoder, must_be_table).is_telling() and (more := next(blocks, "")):
            first += more
    if not first.strip():
        first += "".join(blocks)
    if not first.strip():
        return iter(())
    blocks = chain([first], blocks)
    kind = options.input_format or _by_content(first, encoder) or _by_name(encoder.file, first)
    if (kind in ("fasta", "text") and has_columns) or (
        kind in ("conllu", "chromhmm") and (options.wide or options.columns)
    ):
        raise encoder.error(f"is read as {kind}, which has no such columns to choose; see {option('input_format')}")
    if kind in READERS:
        return READERS[kind](blocks, encoder)
    if not options.input_format and _CHROMHMM.match(first):
        fix = f"give {option('input_format', 'chromhmm')}, or csv if it is not"
        raise encoder.error(f"looks like a ChromHMM file; {fix}", 1)
    head = Head(first, encoder, is_table=must_be_table or kind == "csv")
    if header := head.header():
        return read_table(TextRows(blocks, header, head.lines, encoder), encoder, extras)
    if must_be_table or (kind == "csv" and not head.are_rows_of_symbols()):
        raise _no_header(encoder)
    if head.has_columns_of_two_kinds():
        raise single_steps(encoder)
    return read_text(blocks, encoder)


def _no_header(encoder: Encoder) -> InputError:
    options = encoder.options
    wanted = options.wide or ", ".join(dict.fromkeys(options.names_typed or encoder.coders)) or "symbol"
    fix = f"add one, name the columns with {option('columns')}, or for one sequence per line give"
    return encoder.error(f"no header names the observations ({wanted}); {fix} {option('input_format', 'text')}", 1)


def _by_content(first: str, encoder: Encoder) -> str | None:
    if first.startswith(('{"hmmcos":', "| sequence |")):
        raise encoder.error("is a report; to read samples back, write them as CSV or TSV")
    if _FASTQ.match(first):
        raise encoder.error("is FASTQ, whose qualities are no symbols; convert it to FASTA, as `seqtk seq -a` does", 1)
    if _FASTA.match(first):
        declared = (label for alphabet in encoder.alphabets.values() for label in alphabet.labels)
        return None if any(label.startswith(">") for label in declared) else "fasta"
    return "conllu" if _CONLLU.match(first) else None


def _by_name(file: str, first: str) -> str | None:
    name = file.lower().removesuffix(".gz")
    if name.endswith("_signal.txt") and not _CHROMHMM.match(first):
        return None  # anybody may call a file so
    return next((kind for ending, kind in ENDINGS.items() if name.endswith(ending)), None)


def _read_chromhmm(blocks: Iterator[str], encoder: Encoder) -> Iterator[Batch]:
    """The cell type and the chromosome; the marks; and then a row for each bin, of calls or else of counts."""
    first = next(blocks)
    head = first.split("\n", 3)[:-1]
    dialect = dialect_of(head[0])
    if len(head) < 2 or len(title := dialect.cells(head[0])) != 2 or dialect.cells(head[1])[:1] in ([], ["0"], ["1"]):
        problem = "a ChromHMM file begins with its cell type and chromosome, and then a line of marks"
        raise encoder.error(f"{problem}; for another format, give {option('input_format')}", 1)
    header = Header(2, dialect, dialect.cells(head[1]))
    if not encoder.coders and not encoder.options.kinds:
        for mark in encoder.options.symbol_column or header.names:
            encoder.add_channel([mark])
    for alphabet in encoder.alphabets.values() if "_signal.txt" not in encoder.file.lower() else ():
        alphabet.missing_marks.add("2")
        for call in "01" if alphabet.is_open else "":
            alphabet.learn(call)
    rows = TextRows(chain([first], blocks), header, head, encoder, has_empty_steps=False)
    for batch in read_table(rows, encoder):
        place = batch.place._replace(names=title[1:])
        yield replace(batch, place=place, chromosomes=title[1:], bin_size=CHROMHMM_BIN)


READERS = {"fasta": read_fasta, "conllu": read_conllu, "text": read_text, "chromhmm": _read_chromhmm}
