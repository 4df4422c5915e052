"""A study's rows as a table: the paper's own, or one with the digits that its margins support."""

from collections.abc import Sequence
from functools import partial

from hmmcos.experiment.check import Check
from hmmcos.experiment.results import Result, paper_formula
from hmmcos.experiment.study import Study
from hmmcos.report.settings import assumptions_of, setting_columns, shared_settings, swept_keys
from hmmcos.report.summary import mean_errors, undefined_forecasts
from hmmcos.report.table import Column, Erratum, Table, without_blanks
from hmmcos.report.wording import accuracy_percent, estimate_percent, fixed, percent, points, supported_decimals

MOST_COSINE_COLUMNS = 6


def study_table(study: Study, results: Sequence[Result], outcome: Check) -> Table:
    swept, only_cosine = swept_keys(study), list(study.predictors) == ["cosine"]
    brief = bool(swept or study.stopping.precision)
    as_published = only_cosine and not brief and all(case.scenario.published for case in study.cases)
    columns = [
        Column("Scenario", lambda r: r.case.task.source.name, is_text=True),
        *setting_columns(swept, lambda r: r.case.setting),
        *(_cosine_columns(results, study.decimals, brief) if only_cosine else ()),
        *(_published_columns() if as_published else _accuracy_columns(results, only_cosine)),
    ]
    if study.stopping.precision:
        columns += [Column("Trials", lambda r: f"{r.tally.trials:,}"), Column("Stopped by", lambda r: r.stopped, True)]
    notes = [
        " ".join([*_meaning_of_predictions(study, only_cosine), *mean_errors(results)]),
        _meaning_of_measurements(study, results),
        *assumptions_of(study.cases),
        *undefined_forecasts(results),
        *_remarks_on_exact(results),
        *_errata(outcome),
    ]
    columns = [_with_errata_marked(column, outcome) for column in without_blanks(columns, results)]
    return Table(columns, results, study.title, [note for note in notes if note])


def _cosine_columns(results: Sequence[Result], decimals: int, brief: bool) -> list[Column]:
    def cosine(pair: int, result: Result) -> str:
        listed = paper_formula(result).pairwise
        return fixed(listed[pair], decimals) if listed is not None and pair < len(listed) else ""

    pairs = max(0 if (listed := paper_formula(r).pairwise) is None else len(listed) for r in results)
    shown = 0 if brief or pairs > MOST_COSINE_COLUMNS else pairs
    return [
        *(Column(f"cos{pair + 1}", partial(cosine, pair)) for pair in range(shown)),
        Column("Mean", lambda r: fixed(paper_formula(r).mean, decimals)),
    ]


def _published_columns() -> list[Column]:
    """The paper prints whole percents, and takes its error between the two rounded figures."""

    def error(result: Result) -> str:
        predicted, measured = points(paper_formula(result).accuracy, 0), points(result.measured.accuracy, 0)
        return predicted and f"{abs(int(predicted) - int(measured))}%"

    return [
        Column("PA", lambda r: percent(paper_formula(r).accuracy, 0)),
        Column("AA", lambda r: percent(r.measured.accuracy, 0)),
        Column("Error", error),
        Column("Exact", lambda r: _exact(r, 1)),
    ]


def _accuracy_columns(results: Sequence[Result], only_cosine: bool) -> list[Column]:
    predictors, narrowest = list(results[0].forecasts), min(result.measured.margin for result in results)

    def decimals(result: Result) -> int:
        """Margins of 0.9 and 1.2 should not make a ragged column, so a row may keep a digit that others have."""
        return supported_decimals(max(narrowest, result.measured.margin / 3))

    def predicted(name: str, result: Result) -> str:
        return percent(result.forecasts[name].accuracy, max(1, decimals(result)))

    def error(result: Result) -> str:
        return percent(result.error_of(result.forecasts[predictors[0]]), decimals(result))

    return [
        *(Column("PA" if only_cosine else name, partial(predicted, name)) for name in predictors),
        Column("AA", lambda r: accuracy_percent(r.measured.error_rate, decimals(r))),
        *([Column("Error", error)] if len(predictors) == 1 else []),
        Column("Exact", lambda r: _exact(r, max(1, decimals(r)))),
    ]


def _exact(result: Result, decimals: int) -> str:
    if result.exact is None:
        return ""
    bounded = result.exact.method == "bounded"
    return "~" + estimate_percent(result.exact) if bounded else estimate_percent(result.exact, decimals)


def _meaning_of_predictions(study: Study, only_cosine: bool) -> list[str]:
    if "cosine" not in study.predictors:
        return []
    rules = dict.fromkeys(scenario.cosine for scenario in study.scenarios)
    kinds = dict.fromkeys(rule.over + (" as written" if rule.entries == "as-written" else "") for rule in rules)
    subject = "PA is the accuracy predicted from" if only_cosine else "The column cosine is predicted from"
    return [f"{subject} the mean cosine between the emission {' or '.join(kinds)}."]


def _meaning_of_measurements(study: Study, results: Sequence[Result]) -> str:
    widest = max(result.measured.margin for result in results)
    margin = points(widest, supported_decimals(widest) + (widest < 0.1))
    return (
        f"AA is the measured accuracy, with a 95% margin of {'at most ' if len(results) > 1 else ''}{margin} "
        f"percentage points. Each row had {shared_settings(study)}, seed {study.seed}."
    )


def _remarks_on_exact(results: Sequence[Result]) -> list[str]:
    known = [result.exact for result in results if result.exact]
    remarks = ["~ marks a value that is certain to within 0.1 point."] * any(e.method == "bounded" for e in known)
    if known and len(known) < len(results):
        remarks.append("Exact is blank where the decoder has no exact method, or none reaches within the budget.")
    return remarks


def _with_errata_marked(column: Column, outcome: Check) -> Column:
    wrong = {found.scenario for found in outcome.published if (found.verdict, found.cell) == ("erratum", column.header)}

    def cell(result: Result) -> str:
        is_wrong = result.case.task.source.name in wrong and result.case.scenario.published
        return Erratum(column.cell(result)) if is_wrong else column.cell(result)

    return column._replace(cell=cell) if wrong else column


def _errata(outcome: Check) -> list[str]:
    cells = dict.fromkeys(f"{found.scenario} {found.cell}" for found in outcome.published if found.verdict == "erratum")
    return [Erratum(f"Errata in the published table (--check says why): {', '.join(cells)}.")] if cells else []
