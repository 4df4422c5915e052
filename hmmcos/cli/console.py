"""What commands show while they run: standard output, and a progress bar on standard error."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TextIO

PATIENCE_SECONDS = 0.7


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
