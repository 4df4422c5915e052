"""A study's tallies joined with its predictors' forecasts and the exact accuracy."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hmmcos import costs
from hmmcos.accuracy.exact.closed_form import closed_form
from hmmcos.accuracy.exact.survivors import merge_scores
from hmmcos.accuracy.monte_carlo.runner import Stopping
from hmmcos.accuracy.monte_carlo.task import Task
from hmmcos.accuracy.predictors.cosine import CosineForecast, cosine
from hmmcos.accuracy.predictors.forecast import Forecast
from hmmcos.experiment.study import Case, Study
from hmmcos.intervals import Estimate, Tally
from hmmcos.parallel import Workers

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
