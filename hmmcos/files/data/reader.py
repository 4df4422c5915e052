"""Opens a sequence file, gzipped or not, and hands out its records."""

import gzip
import io
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import numpy as np

from hmmcos.arrays import Ints
from hmmcos.errors import ImpossibleSequenceError, InputError, quote
from hmmcos.files.cells import NOT_UTF8, reading_text
from hmmcos.files.data.formats import read_records
from hmmcos.files.data.records import Coding, Columns, Record
from hmmcos.model.emissions.categorical import MISSING
from hmmcos.model.hmm import HMM
from hmmcos.model.sequences import Sequences, join

BLOCK_CHARACTERS = 2**20
BATCH_STEPS, BATCH_RECORDS = 2**18, 2**12
GZIP_MAGIC = b"\x1f"


@dataclass(frozen=True)
class Records:
    """Some records, with their readings end to end."""

    records: Sequence[Record]
    data: Sequences
    file: object

    @cached_property
    def states(self) -> Ints | None:
        """The true states end to end, or None if no step has one."""
        parts = [record.states for record in self.records if record.states is not None]
        return np.concatenate(parts) if any((part != MISSING).any() for part in parts) else None

    @contextmanager
    def located(self) -> Iterator[None]:
        """Tell where in the file an impossible sequence is."""
        try:
            yield
        except ImpossibleSequenceError as error:
            record = self.records[error.sequence]
            position = record.start + error.position
            problem = f"sequence {quote(record.name)} is impossible under the model at position {position}"
            raise InputError(f"{problem}: no path gives it a probability above 0", self.file, record.line) from None


class DataFile:
    """A sequence file, or standard input for `-`, in the terms of a model or of the labels that it holds."""

    def __init__(
        self,
        data: Path,
        input_format: str | None,
        symbol_columns: Sequence[str],
        state_column: str | None,
        sequence_column: str | None,
        *,
        hmm: HMM | None,
        with_states: bool = False,
    ) -> None:
        self.piped, self.format = str(data) == "-", input_format
        # A file that is redirected to standard input must not be overwritten either.
        self.path = Path("/dev/stdin") if self.piped else data
        self.name = "<stdin>" if self.piped else str(data)
        columns = Columns(symbol_columns, state_column, sequence_column)
        self.coding = Coding.for_model(self.name, columns, hmm, with_states)

    def batches(self) -> Iterator[Records]:
        """A few records at a time, so that memory follows the longest sequence and not the file."""
        records, steps = [], 0
        for record in self._records():
            records.append(record)
            steps += len(record.symbols)
            if steps >= BATCH_STEPS or len(records) == BATCH_RECORDS:
                yield self._batch(records)
                records, steps = [], 0
        if records:
            yield self._batch(records)

    def whole(self) -> Records:
        return self._batch(list(self._records()))

    def _batch(self, records: list[Record]) -> Records:
        return Records(records, join([record.symbols for record in records]), self.name)

    def _records(self) -> Iterator[Record]:
        with ExitStack() as opened, reading_text(self.name):
            raw: Any = sys.stdin.buffer if self.piped else opened.enter_context(self.path.open("rb"))
            raw = raw if hasattr(raw, "peek") else io.BufferedReader(raw)
            text = io.TextIOWrapper(gzip.open(raw) if raw.peek(1)[:1] == GZIP_MAGIC else raw, "utf-8")  # noqa: SIM115
            opened.callback(text.detach)
            try:
                records = read_records(self._blocks(text), self.coding, self.format, self.path.name)
                if (first := next(records, None)) is None:
                    raise InputError("holds no sequences", self.name)
                yield first
                del first
                yield from records
            except (gzip.BadGzipFile, zlib.error, EOFError) as error:
                raise InputError(f"the gzip data is damaged or cut short ({error})", self.name) from None
        for alphabet in self.coding.channels.values():
            if alphabet.taken_as_unknown:
                example = f", such as {quote(alphabet.first_unknown)}" if alphabet.first_unknown else ""
                self.coding.note(f"{alphabet.taken_as_unknown:,} unknown reading(s){example}")

    def _blocks(self, text: IO[str]) -> Iterator[str]:
        """The text in large pieces that end where lines end. Joined files have byte-order marks inside."""
        while block := text.read(BLOCK_CHARACTERS):
            if "\0" in block:
                raise InputError(NOT_UTF8, self.name)
            yield (block + text.readline()).replace("\ufeff", "")
