"""The report of `run`: its rows, its tables and its figure."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from hmmcos.experiment.check import Check
from hmmcos.experiment.results import Result, paper_formula
from hmmcos.experiment.study import Study
from hmmcos.experiment.summary import summarise
from hmmcos.report.settings import decoder_settings, setting_keys, varying_keys
from hmmcos.report.study_table import study_table
from hmmcos.report.summary import summary_rows, summary_table
from hmmcos.report.table import Report


def study_report(study: Study, results: Sequence[Result], outcome: Check, only_summary: bool) -> Report:
    summaries, rows, varying = summarise(results), StudyRows(results), varying_keys(study.cases)
    settings = {
        "title": study.title,
        "trials": study.stopping.trials,
        "length": _one_or_all(study.grid["length"]),
        "seed": study.seed,
        **{key: _one_or_all(values) for key, values in decoder_settings(study).items()},
        "decode_with": study.decode_with is not None,
        "precision": study.stopping.precision,
        "cosine": _one_or_all([asdict(rule) for rule in dict.fromkeys(each.cosine for each in study.scenarios)]),
        "predictors": list(study.predictors),
    }

    def draw(figure: Any) -> None:
        from hmmcos.report.plots.study import draw_study  # most runs draw nothing, and should start quickly

        draw_study(study, results, varying, figure)

    summary = summary_table(study, results, summaries, varying)
    if only_summary:
        return Report(settings, summary_rows(summaries, rows.keys), [summary], draw=draw)
    table = study_table(study, results, outcome)
    tables = [table, summary] if is_large(results) else [table]
    return Report(settings, rows, tables, {"summary": summary_rows(summaries, rows.keys)}, draw)


def is_large(results: Sequence[Result]) -> bool:
    """Too many rows for a screen, and several models at each setting to summarise."""
    return len(results) > 40 and len({tuple(result.case.setting.items()) for result in results}) < len(results)


def _one_or_all(values: Sequence[object]) -> object:
    return values[0] if len(values) == 1 else list(values)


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
