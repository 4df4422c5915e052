"""A study from start to end."""

import sys
from collections.abc import Mapping, Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import module_from_spec
from os import PathLike
from pathlib import Path
from types import ModuleType
from typing import Any

from hmmcos.accuracy.predictors import PREDICTORS, OwnFunction, describe
from hmmcos.accuracy.runner import Ledger, run_trials
from hmmcos.errors import InputError, choices_hint, quote
from hmmcos.files.yaml_tree import Source
from hmmcos.parallel import threads
from hmmcos.study.config import read_study
from hmmcos.study.results import StudyRows, forecasts_of, results_of
from hmmcos.study.store import Store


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


def run(
    config: str | PathLike[str],
    predictors: Mapping[str, OwnFunction] | None = None,
    *,
    trials: int | None = None,
    length: int | None = None,
    seed: int | None = None,
    store: str | PathLike[str] | None = None,
    jobs: int | None = None,
) -> list[dict[str, Any]]:
    """The rows that `hmmcos run` gives as JSON. `predictors` adds functions of (hmm, length) to the config's."""
    study = read_study(Source(Path(config)), trials, length, seed, predictors)
    forecasts = forecasts_of(study)
    ledger = Ledger() if store is None else Store(Path(store), writing=True)
    with threads(jobs) as workers:
        tallies = run_trials([case.task for case in study.cases], study.stopping, workers, ledger)
        return list(StudyRows(results_of(study, forecasts, tallies, workers)))
