"""A study from start to end: the forecasts, the trials, and the exact accuracy."""

import sys
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import module_from_spec
from os import PathLike
from pathlib import Path
from types import ModuleType
from typing import Any

from hmmcos import costs
from hmmcos.accuracy.exact import closed_form, merge_scores
from hmmcos.accuracy.predictors import MODELS_AT_ONCE, PREDICTORS, Forecast, OwnFunction, describe
from hmmcos.accuracy.runner import Ledger, Shard, run_trials
from hmmcos.accuracy.trials import Task
from hmmcos.errors import InputError, choices_hint, quote
from hmmcos.files.yaml_tree import Source
from hmmcos.intervals import Estimate, Tally
from hmmcos.parallel import Workers, threads
from hmmcos.study.config import read_study
from hmmcos.study.grid import Study
from hmmcos.study.results import Result, StudyRows
from hmmcos.study.store import Store

# Is given the name and the size of a stage, and yields a function to call with each amount done.
Progress = Callable[[str, float], AbstractContextManager[Callable[[float], None]]]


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
    """Samples and decodes each row of a config or scenario file, and returns the rows that `hmmcos run` gives as JSON.

    `predictors` adds functions of (hmm, length) to the config's, by name. `trials`, `length` and `seed` override the
    file. Finished trials are saved in the folder `store`, and are not run again. `jobs` is the number of threads.
    """
    study = read_study(Source(Path(config)), trials, length, seed, predictors)
    ledger = Ledger() if store is None else Store(Path(store), writing=True)
    with threads(jobs) as workers:
        return list(StudyRows(run_study(study, workers, ledger, lambda stage, size: nullcontext(lambda done: None))))


def run_study(study: Study, workers: Workers, ledger: Ledger, progress: Progress) -> list[Result]:
    """A result for each of the study's cases. Predictors come first, so that one that fails wastes no trials."""
    forecasts = _forecasts(study, progress)
    tallies = run_shard(study, Shard(), workers, ledger, progress)
    exact = _exact_accuracies(study, tallies, workers, progress)
    results = []
    for row, case in enumerate(study.cases):
        measured = case.task.estimate(tallies[row])
        stopped = "precision" if study.stopping.is_precise(measured) else "trials"
        results.append(Result(case, tallies[row], measured, exact[row], forecasts[row], stopped))
    return results


def run_shard(study: Study, shard: Shard, workers: Workers, ledger: Ledger, progress: Progress) -> list[Tally]:
    """Runs the shard's trials that the ledger lacks, and returns each case's tally so far."""
    tasks = [case.task for case in study.cases]
    with progress("Trials", study.stopping.trials * sum(task.trial_work for task in tasks)) as advance:
        return run_trials(tasks, study.stopping, workers, ledger, shard, advance)


def _forecasts(study: Study, progress: Progress) -> list[dict[str, Forecast]]:
    """Each case's forecasts, by predictor. A model's decoders are in adjacent rows, which share them."""
    decoders = len(study.decoders)
    cases = study.cases[::decoders]
    forecasts: list[dict[str, Forecast]] = [{} for _ in cases]
    by_length = defaultdict(list)
    for row, case in enumerate(cases):
        by_length[case.task.length].append(row)
    with progress("Predictors", len(cases)) as advance:
        for length, rows in by_length.items():
            for first in range(0, len(rows), MODELS_AT_ONCE):
                batch = rows[first : first + MODELS_AT_ONCE]
                scenarios = [cases[row].scenario for row in batch]
                for name, predict in study.predictors.items():
                    for row, forecast in zip(batch, predict(scenarios, length), strict=True):
                        forecasts[row][name] = forecast
                advance(len(batch))
    return [by_name for by_name in forecasts for _ in range(decoders)]


def _merge(job: tuple[int, Task, float]) -> Estimate | None:
    _, task, budget = job
    return merge_scores(task, budget)


def _exact_accuracies(
    study: Study, tallies: Sequence[Tally], workers: Workers, progress: Progress
) -> list[Estimate | None]:
    """Rows with no closed form share the study's budget, and each may also spend half of what its trials cost."""
    with progress("Exact column", len(study.cases)) as advance:
        exact = [closed_form(case.task) for case in study.cases]
        open_rows = [row for row, known in enumerate(exact) if known is None]
        jobs = []
        for row in open_rows:
            task = study.cases[row].task
            share = costs.STUDY_EXACT_BUDGET / len(open_rows)
            budget = min(costs.EXACT_BUDGET, share + tallies[row].trials * task.trial_work / 2)
            if budget > 2 * costs.EXACT_STEP * task.mean_length:
                jobs.append((row, task, budget))
        advance(len(exact) - len(jobs))
        for (row, _, _), estimate in workers.map(_merge, jobs):
            exact[row] = estimate
            advance(1)
    return exact


def load_functions(named: Sequence[tuple[Path, str]]) -> dict[str, OwnFunction]:
    """The user's predictors, each under its own name, or under FILE:FUNCTION where another has that name too."""
    named = list(dict.fromkeys(named))
    modules = {path: _module(path) for path in dict(named)}
    all_names = [*PREDICTORS, *(name for _, name in named)]
    functions = {}
    for path, name in named:
        defined = {key: value for key, value in vars(modules[path]).items() if callable(value)}
        if name not in defined:
            hint = choices_hint(name, defined) if defined else "it defines none"
            raise InputError(f"has no function {quote(name)}; {hint}", path)
        label = name if all_names.count(name) == 1 else f"{path}:{name}"
        functions[label] = defined[name]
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
