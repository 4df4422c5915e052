"""Finished chunks on disk (format: docs/batch.md).

Each process appends to a log of its own, so shards need no locks, on a network file system either.
"""

import os
import secrets
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import astuple
from pathlib import Path
from typing import Annotated

import msgspec

from hmmcos.accuracy.runner import Chunk, Ledger
from hmmcos.accuracy.trials import Task
from hmmcos.errors import InputError
from hmmcos.intervals import Tally

FORMAT = 1
Count = Annotated[int, msgspec.Meta(ge=0)]
LongCount = Annotated[str, msgspec.Meta(pattern="^[0-9]{1,40}$")]


class _Header(msgspec.Struct):
    hmmcos_store: int


class _Record(msgspec.Struct, omit_defaults=True):
    """Squares are text because they outgrow the 64 bits that JSON readers keep. `lengths` has a Tally's last sums."""

    task: str
    first: Count
    trials: Count
    hits: Count
    squared_hits: LongCount
    flawed: Count
    lengths: Annotated[tuple[LongCount, ...], msgspec.Meta(max_length=3)] = ()
    crc: int = 0

    def checksum(self) -> int:
        *fields, lengths, _ = msgspec.structs.astuple(self)
        return zlib.crc32(" ".join(map(str, [*fields, *lengths])).encode())


class Store(Ledger):
    """Reads every log in the folder at once. If `writing`, the folder is made, and must be writable."""

    def __init__(self, folder: Path, writing: bool) -> None:
        if folder.exists() and not folder.is_dir():
            raise InputError("is a file, but a store is a folder", folder)
        if writing:
            folder.mkdir(parents=True, exist_ok=True)
            if not os.access(folder, os.W_OK):
                raise InputError("the store cannot be written to", folder)
        self.folder = folder
        self._log = folder / f"{secrets.token_hex(8)}.jsonl"
        self._chunks: dict[str, list[tuple[int, Tally]]] = {}
        for path in sorted(folder.glob("[!.]*.jsonl")):
            self._read(path)
        for chunks in self._chunks.values():
            chunks.sort(key=lambda chunk: (chunk[0], -chunk[1].trials))

    def _read(self, path: Path) -> None:
        with path.open("rb") as log:
            for number, line in enumerate(log, 1):
                if not line.endswith(b"\n"):
                    return  # cut short by a crash, or still being written: that chunk runs again
                try:
                    self._read_line(line, number, path)
                except (msgspec.DecodeError, UnicodeError):
                    fix = "move this file out of the store" if number == 1 else "delete this line to rerun its chunk"
                    raise InputError(f"the store is damaged here; {fix}. The rest is kept", path, number) from None

    def _read_line(self, line: bytes, number: int, path: Path) -> None:
        if number == 1:
            version = msgspec.json.decode(line, type=_Header).hmmcos_store
            if version > FORMAT:
                problem = f"is in store format {version}, newer than this hmmcos reads ({FORMAT}); upgrade hmmcos"
                raise InputError(problem, path)
        elif line.strip():
            record = msgspec.json.decode(line, type=_Record)
            if record.crc != record.checksum():
                raise msgspec.DecodeError
            tally = Tally(
                record.trials, record.hits, int(record.squared_hits), record.flawed, *map(int, record.lengths)
            )
            self._chunks.setdefault(record.task, []).append((record.first, tally))

    def saved(self, task: Task) -> Sequence[tuple[int, Tally]]:
        return self._chunks.get(task.key, ())

    def save(self, finished: Iterable[tuple[Chunk, Tally]]) -> None:
        records: list[_Header | _Record] = [] if self._log.exists() else [_Header(FORMAT)]
        for chunk, tally in finished:
            trials, hits, squared_hits, flawed, *lengths = astuple(tally)
            record = _Record(chunk.task.key, chunk.first, trials, hits, str(squared_hits), flawed)
            if tally.steps:
                record.lengths = tuple(map(str, lengths))
            record.crc = record.checksum()
            records.append(record)
        try:
            with self._log.open("ab") as log:
                log.write(msgspec.json.Encoder().encode_lines(records))
        except OSError as error:
            problem = f"cannot save to the store: {error.strerror}. What it holds is kept; make room and run again"
            raise InputError(problem, self.folder) from None
