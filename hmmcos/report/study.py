"""The report of `run`: the paper's table, and its rows."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial

from hmmcos.experiment.check import Check
from hmmcos.experiment.results import Result
from hmmcos.experiment.study import Study
from hmmcos.experiment.summary import summarise
from hmmcos.model.scenario import CosineRule
from hmmcos.report.plots.study import draw_study
from hmmcos.report.settings import (
    SWEPT,
    assumptions_of,
    names_of,
    setting_columns,
    setting_keys,
    shared_settings,
    varying_keys,
)
from hmmcos.report.summary import summary_rows, summary_table
from hmmcos.report.table import Column, Report, Row, Table
from hmmcos.report.wording import estimate_percent, fixed, percent, points

MOST_COSINE_COLUMNS = 6


def study_report(study: Study, results: Sequence[Result], outcome: Check, only_summary: bool) -> Report:
    summaries = summarise(results)
    keys = setting_keys([result.case for result in results])
    settings = {
        "title": study.title,
        "trials": study.stopping.trials,
        "length": _one_or_all(study.lengths),
        "seed": study.seed,
        "decoder": _one_or_all(study.decoders),
        "decode_with": study.decode_with is not None,
        "precision": study.stopping.precision,
        "cosine": _one_or_all([asdict(rule) for rule in _cosine_rules(results)]),
    }
    varying = varying_keys([result.case for result in results])
    draw = partial(draw_study, results, varying, study.title)
    summary = summary_table(study, results, summaries, varying)
    if only_summary:
        return Report(settings, summary_rows(summaries, keys), [summary], draw=draw)
    table = _paper_table(study, results, varying)
    table.notes += _errata(outcome)
    tables = [table, summary] if is_large(results) else [table]
    return Report(settings, _Rows(results, keys), tables, {"summary": summary_rows(summaries, keys)}, draw)


def is_large(results: Sequence[Result]) -> bool:
    """Too many rows for a screen, and several models at each setting to summarise."""
    return len(results) > 40 and len({tuple(result.case.setting.items()) for result in results}) < len(results)


def _one_or_all(values: Sequence[object]) -> object:
    return values[0] if len(values) == 1 else list(values)


def _cosine_rules(results: Sequence[Result]) -> list[CosineRule]:
    return list(dict.fromkeys(result.case.scenario.cosine for result in results))


@dataclass(frozen=True)
class _Rows:
    """Made afresh for each output, so that a large study never holds them all."""

    results: Sequence[Result]
    keys: Sequence[str]

    def __iter__(self) -> Iterator[Row]:
        return (_row(result, self.keys) for result in self.results)


def _row(result: Result, keys: Sequence[str]) -> Row:
    return {
        "scenario": result.case.task.source.name,
        "trials": result.tally.trials,
        **{key: result.case.setting.get(key) for key in keys},
        "cosines": result.formula.pairwise,
        "mean_cosine": result.formula.mean,
        "predicted": result.formula.predicted,
        "measured": result.measured.accuracy,
        "measured_low": result.measured.low,
        "measured_high": result.measured.high,
        "error": result.error,
        "exact": result.exact and result.exact.accuracy,
        "exact_method": result.exact and result.exact.method,
        "predicted_rows": result.predicted_over["rows"],
        "predicted_columns": result.predicted_over["columns"],
        "stopped": result.stopped,
    }


def _paper_table(study: Study, results: Sequence[Result], varying: Sequence[str]) -> Table:
    def cosine(pair: int, result: Result) -> str:
        listed = result.formula.pairwise
        return fixed(listed[pair], study.decimals) if listed is not None and pair < len(listed) else ""

    swept = [key for key in varying if key in SWEPT]
    pair_count = max(0 if r.formula.pairwise is None else len(r.formula.pairwise) for r in results)
    crowded = pair_count > MOST_COSINE_COLUMNS or swept or study.stopping.precision
    columns = [
        Column("Scenario", lambda r: r.case.task.source.name, is_text=True),
        *setting_columns(swept, lambda r: r.case.setting),
        *(Column(f"cos{pair + 1}", partial(cosine, pair)) for pair in range(0 if crowded else pair_count)),
        Column("Mean", lambda r: fixed(r.formula.mean, study.decimals)),
        Column("PA", lambda r: percent(r.formula.predicted, 0)),
        Column("AA", lambda r: percent(r.measured.accuracy, 0)),
        Column("Error", _rounded_error),
        Column("Exact", _exact_cell),
    ]
    if study.stopping.precision:
        columns += [Column("Trials", lambda r: f"{r.tally.trials:,}"), Column("Stopped by", lambda r: r.stopped, True)]
    return Table(columns, results, study.title, _footer(study, results) + _remarks(results))


def _rounded_error(result: Result) -> str:
    """The paper takes its error between the two rounded figures."""
    if result.formula.predicted is None:
        return ""
    predicted, measured = (int(points(value, 0)) for value in (result.formula.predicted, result.measured.accuracy))
    return f"{abs(predicted - measured)}%"


def _exact_cell(result: Result) -> str:
    exact = result.exact
    return "" if exact is None else ("~" if exact.method == "bounded" else "") + estimate_percent(exact)


def _footer(study: Study, results: Sequence[Result]) -> list[str]:
    kinds = " or ".join(dict.fromkeys(f"{rule.entries} {rule.over}" for rule in _cosine_rules(results)))
    errors = [result.error for result in results if result.error is not None]
    mean_error = f"; mean error {points(sum(errors) / len(errors))}" if errors else ""
    margin = f"95% margin of AA {100 * max(result.measured.margin for result in results):.2g}"
    return [
        f"Cosines of {kinds}{mean_error}; seed {study.seed}; {margin}.",
        f"Both figures are in points. {shared_settings(study).capitalize()}.",
    ]


def _remarks(results: Sequence[Result]) -> list[str]:
    remarks = assumptions_of([result.case for result in results])
    for reason in dict.fromkeys(result.formula.undefined for result in results if result.formula.undefined):
        names = names_of([result.case for result in results if result.formula.undefined == reason])
        remarks.append(f"No cosine for {names}: {reason}.")
    if any(result.exact and result.exact.method == "bounded" for result in results):
        remarks.append("~ marks a value that is certain to within 0.1 point.")
    if not all(result.exact for result in results):
        remarks.append("Exact is blank where the decoder has no exact method, or none reaches within the budget.")
    return remarks


def _errata(outcome: Check) -> list[str]:
    cells = dict.fromkeys(f"{found.scenario} {found.cell}" for found in outcome.published if found.verdict == "erratum")
    return [f"Errata in the published table (--check says why): {', '.join(cells)}."] if cells else []
