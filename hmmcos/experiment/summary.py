"""How well each predictor did at each setting of a study."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from hmmcos.arrays import Floats
from hmmcos.experiment.results import Result
from hmmcos.model.scenario import Setting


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
