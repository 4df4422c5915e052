"""What users are told of their input: errors, for which the command line exits with 2, and notes."""

import difflib
import logging
import re
import shlex
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

# What people pass in place of a text file, by its first bytes.
BINARY_FILES = {
    (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"): "a spreadsheet workbook or a zip archive; save the sheet as CSV",
    (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"): "a pickle, which is never loaded since it can run code",
    (b"\x93NUMPY",): "a NumPy array; save it as CSV, or pass the array from Python",
    (b"\x89HDF", b"MATLAB"): "an HDF5 or MATLAB file; save the table as CSV",
    (b"ARROW1", b"RDX"): "a Feather or R data file; save the table as CSV or Parquet",
    (b"BZh9", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"): "compressed, but not by gzip; unpack it first",
}

log = logging.getLogger("hmmcos")
_on_command_line = False


class InputError(ValueError):
    """Reads `file:line: what is wrong, and how to fix it`, as far as the place is known."""

    def __init__(self, problem: str, file: object = None, line: int | None = None) -> None:
        place = "" if file is None else f"{file}: " if line is None else f"{file}:{line}: "
        super().__init__(place + problem)
        self.file = file


class ModelError(InputError):
    """An invalid model. `field` leads to the culprit, as in ("emission", 2), so readers can name its line."""

    def __init__(self, problem: str, *field: str | int) -> None:
        super().__init__(problem)
        self.field = field


class ImpossibleSequenceError(InputError):
    """The model gives a sequence probability 0. `sequence` is its index; `position` counts from 1."""

    def __init__(self, sequence: int, position: int) -> None:
        super().__init__(f"sequence {sequence + 1} is impossible under the model at position {position}")
        self.sequence = sequence
        self.position = position

    def __reduce__(self) -> tuple[type, tuple[int, int]]:
        return type(self), (self.sequence, self.position)


def printable(text: str) -> str:
    """Control characters would move the cursor or break a row, so they are spelt out."""
    if text.isprintable():
        return text
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]", lambda found: repr(found[0])[1:-1], text)


def quote(text: str) -> str:
    """Users' text as it appears in a message: short, and free of control characters."""
    return repr(text if len(text) <= 40 else text[:37] + "...")


def choices_hint(word: str, known: Iterable[str]) -> str:
    """The likeliest intended word, or else the first few that would have been right."""
    by_case = {choice.casefold(): choice for choice in known}
    if close := difflib.get_close_matches(word[:100].casefold(), list(by_case)[:10_000], n=1):
        return f"did you mean {quote(by_case[close[0]])}?"
    return "expected one of " + ", ".join(list(by_case.values())[:14]) + (", ..." if len(by_case) > 14 else "")


def not_text(first_bytes: bytes, file: object) -> InputError:
    """The error for a file that cannot be decoded."""
    for signatures, kind in BINARY_FILES.items():
        if first_bytes.startswith(signatures):
            return InputError(f"this is {kind}", file)
    return InputError("this is not UTF-8 text; save it as UTF-8", file)


@contextmanager
def command_line() -> Iterator[None]:
    """Within this, messages are for somebody who typed a command."""
    global _on_command_line
    _on_command_line = True
    try:
        yield
    finally:
        _on_command_line = False


def option(keyword: str, value: object = None, flag: str | None = None) -> str:
    """An option as the caller would write it: `--state-column tag`, or `state_column='tag'`. True is a switch.

    `flag` is its name on the command line, where that is not the keyword's.
    """
    if not _on_command_line:
        return f"{keyword}=" if value is None else f"{keyword}={value!r}"
    flag = "--" + (flag or keyword).replace("_", "-")
    return flag if value is None or value is True else f"{flag} {shlex.quote(str(value))}"


def warn(remark: str) -> None:
    """Of data that was read, but perhaps not as it was meant: a note on the command line, and a warning in Python."""
    if _on_command_line:
        log.warning("%s", remark)
    else:
        warnings.warn(remark, stacklevel=2)
