"""How well the formula did at each setting of a study."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hmmcos.arrays import Floats
from hmmcos.experiment.results import Result
from hmmcos.model.scenario import Setting


@dataclass(frozen=True)
class Summary:
    """One form of the formula over the models for which it is defined. Bias is predicted minus measured."""

    setting: Setting
    over: str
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
    return [_summary(group, over) for group in groups.values() for over in ("rows", "columns")]


def _summary(group: list[Result], over: str) -> Summary:
    defined = [(r.predicted_over[over], r.measured.accuracy) for r in group if r.predicted_over[over] is not None]
    if not defined:
        return Summary(group[0].case.setting, over, 0)
    predicted, measured = np.array(defined).T
    errors = predicted - measured
    return Summary(
        group[0].case.setting,
        over,
        models=len(defined),
        measured=float(measured.mean()),
        bias=float(errors.mean()),
        mean_error=float(np.abs(errors).mean()),
        worst_error=float(np.abs(errors).max()),
        rank_correlation=spearman(predicted, measured),
    )


def spearman(first: Floats, second: Floats) -> float | None:
    """None if either side is constant."""
    x, y = _centred_ranks(first), _centred_ranks(second)
    spread = np.sqrt((x * x).sum() * (y * y).sum())
    return float((x * y).sum() / spread) if spread else None


def _centred_ranks(values: Floats) -> Floats:
    """Equal values share their mean rank."""
    _, place, counts = np.unique(values.round(12), return_inverse=True, return_counts=True)
    return (counts.cumsum() - (counts + len(values)) / 2)[place]
