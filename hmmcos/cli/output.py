"""What a command shows: its progress, and its report, whose destinations are checked before the work."""

import importlib.util
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, TextIO

from hmmcos.errors import InputError
from hmmcos.files.output import replacing, require_writable
from hmmcos.report.table import FORMATS, PLOT_FORMATS, Report

MISLEADING_SUFFIXES = ("gz", "zip", "xlsx", "jpg")
PATIENCE_SECONDS = 0.7


class Destinations:
    """`formats` are those the command offers, its default first. With `quiet`, files replace standard output."""

    def __init__(
        self,
        format_name: str | None,
        paths: Sequence[Path],
        inputs: Iterable[Path],
        formats: Sequence[str],
        quiet: bool = False,
    ) -> None:
        named = [path for path in paths if str(path) not in ("-", "/dev/stdout")]
        self.files = [(path, _format_of(path, formats, format_name)) for path in named]
        self.formats = {name for _, name in self.files}
        self.printed: str | None = None
        files_suffice = quiet and 0 < len(named) == len(paths) and format_name in (None, *self.formats)
        if not files_suffice:
            self.printed = format_name or formats[0]
            self.formats.add(self.printed)
        if self.formats & set(PLOT_FORMATS) and not importlib.util.find_spec("matplotlib"):
            raise InputError("plots need matplotlib: install hmmcos with its `plot` extra")
        require_writable([path for path, _ in self.files], inputs)

    def write(self, report: Report, printed: Report | None = None) -> None:
        """`printed`, if given, stands in for the report on standard output."""
        self.stream(lambda rows: report, (), printed)

    def stream(
        self, report_of: Callable[[Iterable[Any]], Report], rows: Iterable[Any], printed: Report | None = None
    ) -> None:
        """Write a report whose rows come once. For several outputs they wait on disk, not in memory."""
        rows = iter(rows)
        rows = chain(iter([*islice(rows, 1)]), rows)  # most bad input shows now, before anything is printed
        with ExitStack() as cleanup:
            again: Callable[[], Iterable[Any]] = partial(iter, rows)
            if len(self.files) + bool(self.printed) > 1:
                again = _spooled(rows, cleanup)
            with ExitStack() as drafts:
                for path, name in self.files:
                    _write_file(report_of(again()), drafts.enter_context(replacing(path)), name)
            if self.printed:
                with printing() as out:
                    FORMATS[self.printed].write(printed or report_of(again()), out)


def _format_of(path: Path, formats: Sequence[str], asked_for: str | None) -> str:
    """By the file's suffix, or where that names no format, the one asked for."""
    by_suffix = {"." + (FORMATS[name].suffix if name in FORMATS else name): name for name in formats}
    by_suffix[".txt"] = formats[0]
    suffix = path.suffix.lower()
    if suffix in by_suffix:
        return by_suffix[suffix]
    if suffix[1:] in (*FORMATS, *PLOT_FORMATS, *MISLEADING_SUFFIXES):
        raise InputError(f"this command cannot write that format; use one of {' '.join(by_suffix)}", path)
    if not asked_for:
        raise InputError(f"the suffix must be one of {' '.join(by_suffix)}, or give --format", path)
    return asked_for


def _write_file(report: Report, path: Path, format_name: str) -> None:
    if format_name in PLOT_FORMATS:
        from hmmcos.report.figures import save_figure

        save_figure(report, path, format_name)
        return
    with path.open("a", encoding="utf-8", errors="backslashreplace", newline="") as out:
        FORMATS[format_name].write(report, out)


def _spooled(rows: Iterable[Any], cleanup: ExitStack) -> Callable[[], Iterator[Any]]:
    """Stores the rows, and returns a function that gives them anew at each call."""
    import pickle
    import tempfile

    spool: IO[bytes] = cleanup.enter_context(tempfile.SpooledTemporaryFile(2**24))  # noqa: SIM115
    count = 0
    for row in rows:
        pickle.dump(row, spool, pickle.HIGHEST_PROTOCOL)
        count += 1

    def replay() -> Iterator[Any]:
        spool.seek(0)
        return (pickle.load(spool) for _ in range(count))

    return replay


@contextmanager
def printing() -> Iterator[TextIO]:
    """A reader such as `head` that has seen enough is no error, and does not change the exit code."""
    try:
        yield sys.stdout
        sys.stdout.flush()
    except OSError as error:
        if error.filename:  # an input, opened as the rows stream
            raise
        # What is still buffered would fail again when Python exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            raise


def say(line: str) -> None:
    with printing() as out:
        print(line, file=out)


@contextmanager
def progress_bar(label: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """Yields a function to call with each amount of work done. Without a total, the bar just pulses.

    It is shown only on a terminal, and only once the work proves slow.
    """
    if not sys.stderr.isatty():
        yield lambda amount: None
        return
    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    task = bar.add_task(label, total=total)
    delay = threading.Timer(PATIENCE_SECONDS, bar.start)
    delay.start()
    try:
        yield lambda amount: bar.advance(task, amount)
    finally:
        delay.cancel()
        delay.join()
        if bar.live.is_started:
            bar.stop()
