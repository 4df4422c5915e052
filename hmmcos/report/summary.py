"""Each predictor's errors at each setting of a study."""

from collections.abc import Sequence

from hmmcos.experiment.results import Result
from hmmcos.experiment.study import Case, Study
from hmmcos.experiment.summary import Summary
from hmmcos.report.settings import assumptions_of, field_names, names_of, setting_columns, shared_settings
from hmmcos.report.table import Column, Row, Table, without_blanks
from hmmcos.report.wording import count, fixed, percent, points

FIGURES = ("over", "models", "measured", "bias", "mean_error", "worst_error", "rank_correlation", "predictor")


def summary_rows(summaries: Sequence[Summary], keys: Sequence[str]) -> list[Row]:
    names = field_names(keys, taken=FIGURES)
    return [
        {name: s.setting.get(key) for key, name in names.items()} | {name: getattr(s, name) for name in FIGURES}
        for s in summaries
    ]


def summary_table(study: Study, results: Sequence[Result], summaries: list[Summary], varying: Sequence[str]) -> Table:
    columns = [
        *setting_columns(varying, lambda s: s.setting),
        Column("Predictor", lambda s: f"{s.predictor} ({s.over})" if s.over else s.predictor or "", is_text=True),
        Column("Models", lambda s: f"{s.models:,}"),
        Column("AA", lambda s: percent(s.measured)),
        Column("Bias", lambda s: points(s.bias, signed=True)),
        Column("Mean error", lambda s: points(s.mean_error)),
        Column("Worst", lambda s: points(s.worst_error)),
        Column("Rank corr.", lambda s: fixed(s.rank_correlation, 2)),
    ]
    meaning = " Bias is predicted minus measured; it and the errors are in percentage points."
    notes = [
        "AA is the mean measured accuracy." + (meaning if study.predictors else ""),
        *(mean_errors(results) if len(study.predictors) > 1 else ()),
        f"Each model had {shared_settings(study)}, seed {study.seed}.",
        *assumptions_of(study.cases),
        *undefined_forecasts(results),
    ]
    if study.stopping.precision:
        precise = sum(result.stopped == "precision" for result in results)
        notes.append(f"{precise:,} of {count(len(results), 'row')} reached the precision; the rest ran out of trials.")
    return Table(without_blanks(columns, summaries), summaries, f"{study.title}: summary", notes)


def mean_errors(results: Sequence[Result]) -> list[str]:
    """A sentence on how far each predictor is from AA, over all the rows for which it is defined."""
    means = {}
    for name in results[0].forecasts:
        if errors := [error for r in results if (error := r.error_of(r.forecasts[name])) is not None]:
            means[name] = points(sum(errors) / len(errors))
    if len(results[0].forecasts) == 1:
        return [f"The prediction's mean error is {mean} percentage points." for mean in means.values()]
    listed = "; ".join(f"{name} {mean}" for name, mean in means.items())
    return [f"Overall mean error, in percentage points: {listed}."] if means else []


def undefined_forecasts(results: Sequence[Result]) -> list[str]:
    cases: dict[tuple[str, str], list[Case]] = {}
    for result in results:
        for name, forecast in result.forecasts.items():
            if forecast.undefined:
                cases.setdefault((name, forecast.undefined), []).append(result.case)
    return [f"No {name} for {names_of(those)}: {reason}." for (name, reason), those in cases.items()]
