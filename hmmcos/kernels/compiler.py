"""How kernels are compiled and cached."""

import hashlib
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core.caching import IndexDataCacheFile

from hmmcos.errors import InputError

if numba.config.DISABLE_JIT:
    raise InputError("hmmcos cannot run without compiling its loops; unset NUMBA_DISABLE_JIT")

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they need no reference counts (_nrt), which slow both compiling and loops.
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
_SOURCES = hashlib.blake2b(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))
_EDITION = _SOURCES.hexdigest(), numba.__version__, sys.version


class _CacheFiles(IndexDataCacheFile):
    """Names each build by a hash of all that went into it.

    Numba numbers builds in an index, so two first runs at once can each file a different build as number 1.
    It also misses edits to a callee in another file, and fails the call if the disk is full.
    """

    def _file_for(self, key: object) -> str:
        digest = hashlib.blake2b(repr((key, _EDITION)).encode(), digest_size=12).hexdigest()
        return f"{Path(self._index_name).stem}.{digest}.nbc"

    def load(self, key: object) -> Any:
        with suppress(OSError, EOFError, pickle.UnpicklingError):  # a build that was cut short is compiled again
            return self._load_data(self._file_for(key))

    def save(self, key: object, build: Any) -> None:
        with suppress(OSError):
            self._save_data(self._file_for(key), build)


def kernel(function: Function) -> Function:
    """Compile on first use, release the GIL, and keep the machine code on disk."""
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # No folder is writable: compile in every process.
        compiled.enable_caching()
        name = f"{function.__module__}.{function.__name__}"
        compiled._cache._cache_file = _CacheFiles(compiled._cache.cache_path, name, None)
        # Numba would first import all that it needs to compile, which takes longer than many a command.
        compiled._cache.load_overload = compiled._cache._load_overload
    return compiled


def inlined(function: Function) -> Function:
    """A part of kernels, which Python cannot call."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)
