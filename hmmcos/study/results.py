"""What a study found: a result for each row, and a summary of each predictor's errors."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hmmcos.accuracy.predictors import CosineForecast, Forecast, cosine
from hmmcos.arrays import Floats
from hmmcos.intervals import Estimate, Tally
from hmmcos.model.scenario import Setting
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


def paper_formula(result: Result) -> CosineForecast:
    """Published figures are the cosine's, and every row has its fields, whichever predictors were chosen."""
    found = result.forecasts.get("cosine")
    return found if isinstance(found, CosineForecast) else cosine(result.case.scenario, result.case.task.length)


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
