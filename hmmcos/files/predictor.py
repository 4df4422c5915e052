"""Loads the functions that `--predictor FILE.py:FUNCTION` names. Nothing else in hmmcos runs a user's code."""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType

from hmmcos.accuracy.predictors.catalogue import PREDICTORS
from hmmcos.accuracy.predictors.own import OwnFunction, describe
from hmmcos.errors import InputError, choices_hint, quote


def load_functions(named: Sequence[tuple[Path, str]]) -> dict[str, OwnFunction]:
    """Each under its own name, or under FILE:FUNCTION where that name is not enough."""
    named = list(dict.fromkeys(named))
    modules = {path: _module(path) for path in dict(named)}
    taken, functions = [*PREDICTORS, *(name for _, name in named)], {}
    for path, name in named:
        found = {key: value for key, value in vars(modules[path]).items() if callable(value)}
        if name not in found:
            hint = choices_hint(name, found) if found else "it defines none"
            raise InputError(f"has no function {quote(name)}; {hint}", path)
        functions[name if taken.count(name) == 1 else f"{path}:{name}"] = found[name]
    return functions


def _module(path: Path) -> ModuleType:
    code = path.read_bytes()
    name = f"hmmcos_predictor_{len(sys.modules)}"
    module = module_from_spec(ModuleSpec(name, SourceFileLoader(name, str(path))))
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # dataclasses and pickle look for it there
    # The file may import its neighbours. They come last, so that none can stand in for a module that we need.
    sys.path.append(str(path.resolve().parent))
    try:
        exec(compile(code, path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raise InputError(f"cannot be loaded: {describe(error)}", path) from error
    return module
