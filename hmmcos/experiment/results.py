"""A study's tallies joined with the formula's predictions and the exact accuracy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hmmcos import costs
from hmmcos.accuracy.exact.closed_form import closed_form
from hmmcos.accuracy.exact.survivors import merge_scores
from hmmcos.accuracy.monte_carlo.simulation import Stopping
from hmmcos.accuracy.monte_carlo.task import Task
from hmmcos.accuracy.predictors.cosine import Cosines, cosines
from hmmcos.experiment.study import Case
from hmmcos.intervals import Estimate, Tally
from hmmcos.parallel import Workers


@dataclass(frozen=True, slots=True)
class Result:
    """`formula` follows the scenario's cosine rule; `predicted_over` has both forms, for summaries."""

    case: Case
    tally: Tally
    measured: Estimate
    exact: Estimate | None
    formula: Cosines
    predicted_over: dict[str, float | None]
    stopped: str

    @property
    def error(self) -> float | None:
        predicted = self.formula.predicted
        return None if predicted is None else abs(predicted - self.measured.accuracy)


class _MergeJob(NamedTuple):
    row: int
    task: Task
    budget: float


def _merge(job: _MergeJob) -> Estimate | None:
    return merge_scores(job.task, job.budget)


def results_of(
    cases: Sequence[Case],
    tallies: Sequence[Tally],
    stopping: Stopping,
    workers: Workers,
    progress: Callable[[float], None] = lambda rows: None,
) -> list[Result]:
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
    return [_result(*row, stopping) for row in zip(cases, tallies, exact, strict=True)]


def _result(case: Case, tally: Tally, exact: Estimate | None, stopping: Stopping) -> Result:
    rule, entries = case.scenario.cosine, case.scenario.cosine_entries
    forms = {over: cosines(case.scenario.model, over, rule.order, entries) for over in ("rows", "columns")}
    predicted_over = {over: form.predicted for over, form in forms.items()}
    stopped = "precision" if stopping.is_precise(case.task, tally) else "trials"
    return Result(case, tally, case.task.estimate(tally), exact, forms[rule.over], predicted_over, stopped)
