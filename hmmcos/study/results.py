"""What a study found: a result for each row, each predictor's errors, and the check of published and exact figures."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from hmmcos.accuracy.exact import is_memoryless
from hmmcos.accuracy.predictors import Cosines, Forecast, cosine, pairs
from hmmcos.arrays import Floats
from hmmcos.intervals import Estimate, Tally
from hmmcos.model.scenario import Published, Setting
from hmmcos.study.grid import Case, setting_keys


@dataclass(frozen=True, slots=True)
class Result:
    """One row. `forecasts` are by predictor, and `stopped` is what ended its trials: "precision" or "trials"."""

    case: Case
    tally: Tally
    measured: Estimate
    exact: Estimate | None
    forecasts: Mapping[str, Forecast]
    stopped: str

    def error_of(self, forecast: Forecast) -> float | None:
        """Its distance from the measured accuracy, where it is defined."""
        return None if forecast.accuracy is None else abs(forecast.accuracy - self.measured.accuracy)


def mean_error(results: Sequence[Result], predictor: str) -> float | None:
    """Over the rows for which the predictor is defined, if there are any."""
    errors = [result.error_of(result.forecasts[predictor]) for result in results]
    defined = [error for error in errors if error is not None]
    return sum(defined) / len(defined) if defined else None


def paper_formula(result: Result) -> Cosines:
    """Published figures are the cosine's, and every row has its fields, whichever predictors were chosen."""
    found = result.forecasts.get("cosine")
    return found if isinstance(found, Cosines) else cosine(result.case.scenario, result.case.task.length)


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
    """A summary for each setting, predictor and form."""
    groups: dict[tuple[object, ...], list[Result]] = {}
    for result in results:
        groups.setdefault(tuple(result.case.setting.items()), []).append(result)
    return [summary for group in groups.values() for summary in _summaries(group)]


def _summaries(group: list[Result]) -> Iterator[Summary]:
    setting = group[0].case.setting
    measured = np.array([result.measured.accuracy for result in group])
    if not group[0].forecasts:
        yield Summary(setting, None, None, len(group), float(measured.mean()))
    for name, first in group[0].forecasts.items():
        forecasts = [result.forecasts[name] for result in group]
        for form in first.forms or [None]:
            predicted = np.array([_accuracy_in(form, forecast) for forecast in forecasts], float)
            defined = ~np.isnan(predicted)
            figures = _agreement(predicted[defined], measured[defined])
            yield Summary(setting, name, form, int(defined.sum()), **figures)


def _accuracy_in(form: str | None, forecast: Forecast) -> float | None:
    return forecast.forms[form] if form and forecast.forms else forecast.accuracy


def _agreement(predicted: Floats, measured: Floats) -> dict[str, float | None]:
    if not len(predicted):
        return {}
    errors = predicted - measured
    return {
        "measured": float(measured.mean()),
        "bias": float(errors.mean()),
        "mean_error": float(np.abs(errors).mean()),
        "worst_error": float(np.abs(errors).max()),
        "rank_correlation": spearman(predicted, measured),
    }


def spearman(first: Floats, second: Floats) -> float | None:
    """The rank correlation of two arrays of one length; None if either is constant."""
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
        self.results = results
        self.keys = setting_keys([result.case for result in results])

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


# The paper cuts some last digits instead of rounding them, and prints accuracies as whole percents.
COSINE_TOLERANCE = 0.001
PERCENT_TOLERANCE = 0.005
PUBLISHED_POSITIONS = 1000 * 15
# A declared value has one more digit than a printed percentage, and the same digits as a printed cosine.
ERRATUM_TOLERANCE = 0.0005
FALSE_ALARM = 1e-9


@dataclass(frozen=True)
class Finding:
    """How one cell of a table compares."""

    scenario: str
    cell: str
    verdict: Literal["agrees", "erratum", "mismatch"]
    detail: str


@dataclass(frozen=True)
class Check:
    """The findings on published cells, and on each measured accuracy that has an exact one."""

    published: list[Finding]
    against_exact: list[Finding]

    @property
    def passed(self) -> bool:
        """A check that compared nothing has not passed."""
        verdicts = {finding.verdict for finding in self.published + self.against_exact}
        return bool(verdicts) and "mismatch" not in verdicts


def check(results: Sequence[Result]) -> Check:
    """Compares every figure that has something to be compared with."""
    published = [finding for result in results for finding in _against_published(result)]
    return Check(published, [finding for result in results for finding in _against_exact(result)])


def _against_published(result: Result) -> Iterator[Finding]:
    published, task = result.case.scenario.published, result.case.task
    if published is None or not task.matched:
        return
    name, computed = task.source.name, _computed_cells(result, published)
    for cell, printed in published.figures.items():
        show = "{:.1%}".format if cell in ("PA", "AA", "Error") else "{:.3f}".format
        if cell == "Error":
            predicted, measured = published.figures.get("PA"), published.figures.get("AA")
            if predicted is None or measured is None or abs(printed - abs(predicted - measured)) > 1e-9:
                yield Finding(name, cell, "mismatch", f"published {show(printed)}, which is not |PA - AA|")
        elif cell not in computed:
            yield Finding(name, cell, "mismatch", "published, but this model has no such figure; is the block stale?")
        else:
            value, tolerance = computed[cell]
            detail = f"published {show(printed)}, computed {show(value)}"
            agrees = abs(value - printed) <= tolerance + 1e-12
            erratum = published.errata.get(cell)
            if erratum is None:
                yield Finding(name, cell, "agrees" if agrees else "mismatch", detail)
            elif agrees or abs(value - erratum.actual) > ERRATUM_TOLERANCE + 1e-12:
                yield Finding(name, cell, "mismatch", f"{detail}, but declared an erratum for {show(erratum.actual)}")
            else:
                yield Finding(name, cell, "erratum", f"{detail}: {erratum.reason}")


def _computed_cells(result: Result, published: Published) -> dict[str, tuple[float, float]]:
    """Each cell's value and tolerance. AA is held to the exact value where known, so no seed can fail it."""
    formula = paper_formula(result)
    cells = {}
    if formula.mean is not None and formula.accuracy is not None:
        cells["Mean"] = formula.mean, COSINE_TOLERANCE
        cells["PA"] = formula.accuracy, PERCENT_TOLERANCE
    if formula.pairwise is not None:
        # The paper may number the pairs in another order. There are n (n - 1) / 2 of n vectors.
        n = math.isqrt(2 * len(formula.pairwise)) + 1
        cosines = np.zeros((n, n))
        cosines[pairs(n, result.case.scenario.cosine.order)] = formula.pairwise
        for number, value in enumerate(cosines[pairs(n, published.cosine_order)].tolist(), 1):
            cells[f"cos{number}"] = value, COSINE_TOLERANCE
    if result.exact:
        accuracy, our_error = result.exact.accuracy, 0.0
    else:
        accuracy, our_error = result.measured.accuracy, _sampling_bound(result)
    their_standard_error = math.sqrt(accuracy * (1 - accuracy) / PUBLISHED_POSITIONS)
    cells["AA"] = accuracy, PERCENT_TOLERANCE + 3 * their_standard_error + our_error
    return cells


def _against_exact(result: Result) -> Iterator[Finding]:
    if result.exact:
        measured, bound = result.measured.accuracy, _sampling_bound(result)
        agrees = result.exact.low - bound <= measured <= result.exact.high + bound
        detail = f"measured {measured:.2%}, exact {result.exact.accuracy:.2%}"
        yield Finding(result.case.task.source.name, "AA", "agrees" if agrees else "mismatch", detail)


def _sampling_bound(result: Result) -> float:
    """How far a correct run can be off: the empirical Bernstein bound (Maurer and Pontil, 2009).

    The independent samples are the trials, or, where the chain has no memory, the steps.
    """
    task, tally = result.case.task, result.tally
    if is_memoryless(task.source) and is_memoryless(task.believed):
        samples = tally.trials * task.length
        sum_of_squares = samples * result.measured.accuracy * result.measured.error_rate
    else:
        samples = tally.units
        sum_of_squares = tally.scatter(task.length)
    if samples == 1:
        return 1
    variance = sum_of_squares / (samples - 1)
    log_term = math.log(4 / FALSE_ALARM)
    return math.sqrt(2 * variance * log_term / samples) + 7 * log_term / (3 * (samples - 1))
