"""Writing files whole or not at all."""

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from hmmcos.errors import InputError


def require_writable(outputs: Sequence[Path], inputs: Iterable[Path]) -> None:
    """Refuse, before any work is done, outputs that could not be written or would destroy something."""
    # A file that is redirected to standard input must not be overwritten either.
    inputs = [Path("/dev/stdin") if str(path) == "-" else path for path in inputs]
    existing = [path for path in inputs if path.is_file()]
    for i, path in enumerate(outputs):
        if path.is_dir():
            raise InputError("is a folder; name a file to write", path)
        if path.exists() and any(path.samefile(source) for source in existing):
            raise InputError("is an input of this command; write to another file", path)
        if os.path.realpath(path) in map(os.path.realpath, outputs[:i]):
            raise InputError("is named twice as an output", path)
        if not path.parent.is_dir():
            raise InputError(f"cannot be written: there is no folder {path.parent}", path)
        if path.exists() and not os.access(path, os.W_OK):
            raise InputError("cannot be written: it is read-only", path)
        if not _is_device(path):
            with _naming(path):
                probe = _draft_of(path)
                probe.touch()
                probe.unlink()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to append to, which takes the place of `path` only if the block ends well."""
    with _naming(path):
        if _is_device(path):
            yield path
            return
        draft = _draft_of(path)
        try:
            yield draft
            if path.exists():
                shutil.copymode(path, draft)
            draft.replace(os.path.realpath(path))
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        if error.filename and ".hmmcos-" not in str(error.filename):
            raise
        raise InputError(f"cannot be written: {error.strerror or error}", path) from None


def _is_device(path: Path) -> bool:
    """Standard output may be redirected to a file, which is still not ours to replace."""
    return str(path).startswith(("/dev/std", "/dev/fd/")) or (path.exists() and not path.is_file())


def _draft_of(path: Path) -> Path:
    return Path(os.path.realpath(path)).with_name(f".hmmcos-{os.urandom(6).hex()}.tmp")
