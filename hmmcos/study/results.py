"""A study's tallies joined with its forecasts and the exact accuracy, and each predictor's errors."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hmmcos import costs
from hmmcos.accuracy.exact import closed_form, merge_scores
from hmmcos.accuracy.predictors import CosineForecast, Forecast, cosine
from hmmcos.accuracy.runner import Stopping
from hmmcos.accuracy.trials import Task
from hmmcos.arrays import Floats
from hmmcos.intervals import Estimate, Tally
from hmmcos.model.scenario import Setting
from hmmcos.parallel import Workers
from hmmcos.study.grid import Case, Study, setting_keys

Forecasts = Mapping[str, Forecast]


@dataclass(frozen=True, slots=True)
class Result:
    """`forecasts` has one for each of the study's predictors."""

    case: Case
    tally: Tally
    measured: Estimate
    exact: Estimate | None
    forecasts: Forecasts
    stopped: str

    def error_of(self, forecast: Forecast) -> float | None:
        return None if forecast.accuracy is None else abs(forecast.accuracy - self.measured.accuracy)


def paper_formula(result: Result) -> CosineForecast:
    """Published figures are the cosine's, and every row has its fields, whichever predictors were chosen."""
    found = result.forecasts.get("cosine")
    return found if isinstance(found, CosineForecast) else cosine(result.case.scenario, result.case.task.length)


def forecasts_of(study: Study, progress: Callable[[float], None] = lambda rows: None) -> list[Forecasts]:
    """For each case. They are made before any trial, so that a predictor that fails wastes none."""
    found: list[Forecasts] = []
    last = None
    for case in study.cases:
        scenario, length = case.scenario, case.task.length
        if last and last.scenario is scenario and last.task.length == length:  # only the decoder differs
            found.append(found[-1])
        else:
            found.append({name: predict(scenario, length) for name, predict in study.predictors.items()})
        last = case
        progress(1)
    return found


class _MergeJob(NamedTuple):
    row: int
    task: Task
    budget: float


def _merge(job: _MergeJob) -> Estimate | None:
    return merge_scores(job.task, job.budget)


def results_of(
    study: Study,
    forecasts: Sequence[Forecasts],
    tallies: Sequence[Tally],
    workers: Workers,
    progress: Callable[[float], None] = lambda rows: None,
) -> list[Result]:
    cases = study.cases
    exact = [closed_form(case.task) for case in cases]
    open_rows = [row for row, known in enumerate(exact) if known is None]
    jobs = []
    for row in open_rows:
        task = cases[row].task
        budget = min(
            costs.EXACT_BUDGET, costs.STUDY_EXACT_BUDGET / len(open_rows) + tallies[row].trials * task.trial_work / 2
        )
        if budget > 2 * costs.EXACT_STEP * task.length:
            jobs.append(_MergeJob(row, task, budget))
    progress(len(cases) - len(jobs))
    for job, estimate in workers.map(_merge, jobs):
        exact[job.row] = estimate
        progress(1)
    return [_result(*row, study.stopping) for row in zip(cases, tallies, exact, forecasts, strict=True)]


def _result(case: Case, tally: Tally, exact: Estimate | None, forecasts: Forecasts, stopping: Stopping) -> Result:
    measured = case.task.estimate(tally)
    return Result(case, tally, measured, exact, forecasts, "precision" if stopping.is_precise(measured) else "trials")


@dataclass(frozen=True)
class Summary:
    """One predictor, in the form `over` if it has several, on the models for which it is defined.

    Bias is predicted minus measured.
    """

    setting: Setting
    predictor: str | None
    over: str | None
    models: int
    measured: float | None = None
    bias: float | None = None
    mean_error: float | None = None
    worst_error: float | None = None
    rank_correlation: float | None = None


def summarise(results: Sequence[Result]) -> list[Summary]:
    groups: dict[tuple[object, ...], list[Result]] = {}
    for result in results:
        groups.setdefault(tuple(result.case.setting.items()), []).append(result)
    return [summary for group in groups.values() for summary in _summaries(group)]


def _summaries(group: list[Result]) -> Iterator[Summary]:
    setting, measured = group[0].case.setting, np.array([result.measured.accuracy for result in group])
    if not group[0].forecasts:
        yield Summary(setting, None, None, len(group), float(measured.mean()))
    for name in group[0].forecasts:
        forecasts = [result.forecasts[name] for result in group]
        for over in forecasts[0].forms or [None]:
            predicted = np.array([f.forms[over] if f.forms and over else f.accuracy for f in forecasts], float)
            defined = ~np.isnan(predicted)
            figures = _figures(predicted[defined], measured[defined]) if defined.any() else {}
            yield Summary(setting, name, over, int(defined.sum()), **figures)


def _figures(predicted: Floats, measured: Floats) -> dict[str, float | None]:
    errors = predicted - measured
    return {
        "measured": float(measured.mean()),
        "bias": float(errors.mean()),
        "mean_error": float(np.abs(errors).mean()),
        "worst_error": float(np.abs(errors).max()),
        "rank_correlation": spearman(predicted, measured),
    }


def spearman(first: Floats, second: Floats) -> float | None:
    """None if either side is constant."""
    x, y = _centred_ranks(first), _centred_ranks(second)
    spread = np.sqrt((x * x).sum() * (y * y).sum())
    return float((x * y).sum() / spread) if spread else None


def _centred_ranks(values: Floats) -> Floats:
    """Equal values share their mean rank."""
    _, place, counts = np.unique(values.round(12), return_inverse=True, return_counts=True)
    return (counts.cumsum() - (counts + len(values)) / 2)[place]


class StudyRows:
    """Plain values, made afresh for each output, so that a large study never holds them all."""

    def __init__(self, results: Sequence[Result]) -> None:
        self.results, self.keys = results, setting_keys([result.case for result in results])

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return map(self._row, self.results)

    def _row(self, result: Result) -> dict[str, Any]:
        formula = paper_formula(result)
        return {
            "scenario": result.case.task.source.name,
            "trials": result.tally.trials,
            **{key: result.case.setting.get(key) for key in self.keys},
            "cosines": None if formula.pairwise is None else formula.pairwise.tolist(),
            "mean_cosine": formula.mean,
            "predicted": formula.accuracy,
            "measured": result.measured.accuracy,
            "measured_low": result.measured.low,
            "measured_high": result.measured.high,
            "error": result.error_of(formula),
            "exact": result.exact and result.exact.accuracy,
            "exact_method": result.exact and result.exact.method,
            **{f"predicted_{over}": value for over, value in (formula.forms or {}).items()},
            "stopped": result.stopped,
            "predictions": {name: forecast.accuracy for name, forecast in result.forecasts.items()},
        }
