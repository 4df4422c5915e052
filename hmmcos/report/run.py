"""The reports of `run`: its rows, its summary, its plan and its check."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from hmmcos.errors import printable
from hmmcos.model.scenario import Scenario, Setting
from hmmcos.report.accuracy import fit_findings
from hmmcos.report.table import Column, Erratum, Report, Row, Table, without_blanks
from hmmcos.report.wording import (
    ASSUMED_UNIFORM,
    accuracy_percent,
    count,
    estimate_percent,
    fixed,
    listing,
    percent,
    points,
    setting_text,
    supported_decimals,
)
from hmmcos.study.grid import AXES, RANDOM_AXES, Case, Study, setting_keys, setting_phrase
from hmmcos.study.results import Check, Result, StudyRows, Summary, mean_error, paper_formula, summarise

SUMMARY_FIELDS = ("over", "models", "measured", "bias", "mean_error", "worst_error", "rank_correlation", "predictor")
MOST_COSINE_COLUMNS = 6
MOST_ROWS_ON_SCREEN = 40
VERDICT_LABELS = {"erratum": "known erratum", "mismatch": "MISMATCH"}


def study_report(study: Study, results: Sequence[Result], outcome: Check, only_summary: bool) -> Report:
    """The rows, followed by their summary if they are many; or the summary alone. `outcome` marks the errata."""
    settings = {
        "title": study.title,
        "trials": study.stopping.trials,
        "length": _one_or_all(study.grid["length"]),
        "seed": study.seed,
        **{key: _one_or_all(values) for key, values in _decoder_settings(study).items()},
        "decode_with": study.decode_with is not None,
        "precision": study.stopping.precision,
        "cosine": _one_or_all([asdict(rule) for rule in dict.fromkeys(each.cosine for each in study.scenarios)]),
        "predictors": list(study.predictors),
    }

    def draw(figure: Any) -> None:
        from hmmcos.report.study_figure import draw_study  # most runs draw nothing, and should start quickly

        draw_study(study, results, figure)

    rows, summaries = StudyRows(results), summarise(results)
    summary_rows = _summary_rows(summaries, rows.keys)
    tables = [] if only_summary else [_rows_table(study, results, outcome)]
    if only_summary or is_large(results):
        tables += _summary_tables(study, results, summaries)
    if lead := dict.fromkeys(finding for case in study.cases for finding in fit_findings(case.scenario.model)):
        tables[0].title = " ".join([*lead, "Below is the study", tables[0].title])
    if only_summary:
        return Report(settings, summary_rows, tables, draw=draw)
    return Report(settings, rows, tables, {"summary": summary_rows}, draw)


def is_large(results: Sequence[Result]) -> bool:
    """Too many rows for a screen, and several models at each setting to summarise."""
    settings = {tuple(result.case.setting.items()) for result in results}
    return len(results) > max(MOST_ROWS_ON_SCREEN, len(settings))


def _one_or_all(values: Sequence[object]) -> object:
    return values[0] if len(values) == 1 else list(values)


def _summary_rows(summaries: Sequence[Summary], keys: Sequence[str]) -> list[Row]:
    names = _field_names(keys, taken=SUMMARY_FIELDS)
    return [
        {name: summary.setting.get(key) for key, name in names.items()}
        | {name: getattr(summary, name) for name in SUMMARY_FIELDS}
        for summary in summaries
    ]


def _summary_tables(study: Study, results: Sequence[Result], summaries: list[Summary]) -> list[Table]:
    tables = [_summary_table(study, results, summaries)]
    if "transitions" in study.varying_keys and study.predictors:
        tables.append(_errors_by_chain(study, results))
    return tables


def _errors_by_chain(study: Study, results: Sequence[Result]) -> Table:
    """Each predictor's mean error for each decoder and kind of transitions, whatever the other settings."""
    groups: dict[tuple[str, str], list[Result]] = {}
    for result in results:
        setting = result.case.setting
        for kind in ("all", setting.get("transitions", "listed models")):
            groups.setdefault((str(setting["decoder"]), str(kind)), []).append(result)
    decoders = _decoder_settings(study)["decoder"]
    rows = sorted(groups, key=lambda row: (decoders.index(row[0]), row[1] == "all"))

    def error(name: str, row: tuple[str, str]) -> str:
        return points(mean_error(groups[row], name))

    columns = [
        Column("Decoder", lambda row: row[0], is_text=True),
        Column("Transitions", lambda row: row[1], is_text=True),
        *(Column(name, partial(error, name)) for name in study.predictors),
    ]
    return Table(columns, rows, f"{study.title}: mean error by kind of chain", ["Errors are in percentage points."])


def _summary_table(study: Study, results: Sequence[Result], summaries: list[Summary]) -> Table:
    columns = [
        *_setting_columns(study.varying_keys, lambda s: s.setting),
        Column("Predictor", lambda s: f"{s.predictor} ({s.over})" if s.over else s.predictor or "", is_text=True),
        Column("Models", lambda s: f"{s.models:,}"),
        Column("AA", lambda s: percent(s.measured)),
        Column("Bias", lambda s: points(s.bias, signed=True)),
        Column("Mean error", lambda s: points(s.mean_error)),
        Column("Worst", lambda s: points(s.worst_error)),
        Column("Spearman", lambda s: fixed(s.rank_correlation, 2)),
    ]
    notes = ["AA is the mean measured accuracy."]
    if study.predictors:
        notes[0] += " Bias is predicted minus measured; it and the errors are in percentage points."
    if len(study.predictors) > 1:
        notes += _mean_errors(results)
    notes.append(f"Each model had {_shared_settings(study)}, seed {study.seed}.")
    notes += _notes_on_transitions(study) + _undefined_forecasts(results)
    if study.stopping.precision:
        precise = sum(result.stopped == "precision" for result in results)
        notes.append(f"{precise:,} of {count(len(results), 'row')} reached the precision; the rest ran out of trials.")
    return Table(without_blanks(columns, summaries), summaries, f"{study.title}: summary", notes)


def _rows_table(study: Study, results: Sequence[Result], outcome: Check) -> Table:
    """The paper's layout for the paper's scenarios. Swept settings and precision take the room of single cosines."""
    swept = study.swept_keys
    only_cosine = list(study.predictors) == ["cosine"]
    has_room = not swept and not study.stopping.precision
    columns = [Column("Scenario", lambda r: r.case.task.source.name, is_text=True)]
    columns += _setting_columns(swept, lambda r: r.case.setting)
    if only_cosine:
        if has_room:
            columns += _pair_columns(results, study.decimals)
        columns.append(Column("Mean", lambda r: fixed(paper_formula(r).mean, study.decimals)))
    if only_cosine and has_room and all(case.scenario.published for case in study.cases):
        columns += _published_columns()
    else:
        columns += _accuracy_columns(results, only_cosine)
    if study.stopping.precision:
        columns.append(Column("Trials", lambda r: f"{r.tally.trials:,}"))
        columns.append(Column("Stopped by", lambda r: r.stopped, is_text=True))
    notes = [
        " ".join(_meaning_of_predictions(study, only_cosine) + _mean_errors(results)),
        _meaning_of_measurements(study, results),
        *_notes_on_transitions(study),
        *_undefined_forecasts(results),
        *_remarks_on_exact(results),
        *_errata(outcome),
    ]
    columns = [_with_errata_marked(column, outcome) for column in without_blanks(columns, results)]
    return Table(columns, results, study.title, [note for note in notes if note])


def _pair_columns(results: Sequence[Result], decimals: int) -> list[Column]:
    """A column for the cosine of each pair, if they are few."""
    cosines = [paper_formula(result).pairwise for result in results]
    pairs = max((len(each) for each in cosines if each is not None), default=0)
    if pairs > MOST_COSINE_COLUMNS:
        return []

    def cell(pair: int, result: Result) -> str:
        own = paper_formula(result).pairwise
        return "" if own is None or pair >= len(own) else fixed(own[pair], decimals)

    return [Column(f"cos{pair + 1}", partial(cell, pair)) for pair in range(pairs)]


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
    predictors = list(results[0].forecasts)
    narrowest = min(result.measured.margin for result in results)

    def decimals(result: Result) -> int:
        """Margins of 0.9 and 1.2 should not make a ragged column, so a row may keep a digit that others have."""
        return supported_decimals(max(narrowest, result.measured.margin / 3))

    def predicted(name: str, result: Result) -> str:
        return percent(result.forecasts[name].accuracy, max(1, decimals(result)))

    def error(result: Result) -> str:
        return percent(result.error_of(result.forecasts[predictors[0]]), decimals(result))

    columns = [Column("PA" if only_cosine else name, partial(predicted, name)) for name in predictors]
    columns.append(Column("AA", lambda r: accuracy_percent(r.measured.error_rate, decimals(r))))
    if len(predictors) == 1:
        columns.append(Column("Error", error))
    return [*columns, Column("Exact", lambda r: _exact(r, max(1, decimals(r))))]


def _exact(result: Result, decimals: int) -> str:
    if result.exact is None:
        return ""
    if result.exact.method == "bounded":
        return "~" + estimate_percent(result.exact)
    return estimate_percent(result.exact, decimals)


def _meaning_of_predictions(study: Study, only_cosine: bool) -> list[str]:
    if "cosine" not in study.predictors:
        return []
    rules = dict.fromkeys(scenario.cosine for scenario in study.scenarios)
    kinds = dict.fromkeys(rule.over + (" as written" if rule.entries == "as-written" else "") for rule in rules)
    subject = "PA is the accuracy predicted from" if only_cosine else "The cosine formula takes"
    return [f"{subject} the mean cosine between the emission {' or '.join(kinds)}."]


def _meaning_of_measurements(study: Study, results: Sequence[Result]) -> str:
    widest = max(result.measured.margin for result in results)
    margin = points(widest, supported_decimals(widest) + (widest < 0.1))
    return (
        f"AA is the measured accuracy, with a 95% margin of at most {margin} percentage points. "
        f"Each row had {_shared_settings(study)}, seed {study.seed}."
    )


def _mean_errors(results: Sequence[Result]) -> list[str]:
    """A sentence on how far each predictor is from AA, over all the rows for which it is defined."""
    errors = {name: mean_error(results, name) for name in results[0].forecasts}
    means = {name: points(error) for name, error in errors.items() if error is not None}
    if not means:
        return []
    if len(results[0].forecasts) == 1:
        [mean] = means.values()
        return [f"The prediction's mean error is {mean} percentage points."]
    listed = "; ".join(f"{name} {mean}" for name, mean in means.items())
    return [f"Overall mean error, in percentage points: {listed}."]


def _undefined_forecasts(results: Sequence[Result]) -> list[str]:
    cases: dict[tuple[str, str], list[Case]] = {}
    for result in results:
        for name, forecast in result.forecasts.items():
            if forecast.undefined:
                cases.setdefault((name, forecast.undefined), []).append(result.case)
    return [f"No {name} for {_names_of(those)}: {reason}." for (name, reason), those in cases.items()]


def _remarks_on_exact(results: Sequence[Result]) -> list[str]:
    known = [result.exact for result in results if result.exact]
    remarks = []
    if any(exact.method == "bounded" for exact in known):
        remarks.append("~ marks a value that is certain to within 0.1 point.")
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


def check_lines(outcome: Check) -> list[str]:
    """Every cell that differs, then the counts."""
    findings = outcome.published + outcome.against_exact
    if not findings:
        return ["check failed: there is no published or exact figure to compare with"]
    differing = [found for found in findings if found.verdict != "agrees"]
    lines = [f"{VERDICT_LABELS[found.verdict]}: {found.scenario} {found.cell}: {found.detail}" for found in differing]
    published = Counter(found.verdict for found in outcome.published)
    exact = Counter(found.verdict for found in outcome.against_exact)
    lines.append(
        f"check {'passed' if outcome.passed else 'failed'}: {published['agrees']} of {published.total()} "
        f"published cells agree ({published['erratum']} known errata); "
        f"AA agrees with Exact in {exact['agrees']} of {count(exact.total(), 'row')}"
    )
    return [printable(line) for line in lines]


def plan_report(study: Study, to_run: Sequence[int]) -> Report:
    """What `--dry-run` shows: the trials of each row that are still to run."""
    cases = study.cases
    names = _field_names(setting_keys(cases), taken=["steps"])
    rows: list[dict[str, Any]] = [
        {"scenario": case.task.source.name}
        | {name: case.setting.get(key) for key, name in names.items()}
        | {"trials": trials, "steps": round(trials * case.task.mean_length)}
        for case, trials in zip(cases, to_run, strict=True)
    ]
    columns = [
        Column("Scenario", lambda row: row["scenario"], is_text=True),
        *_setting_columns(study.swept_keys, lambda row: {key: row[name] for key, name in names.items()}),
        Column("Trials", lambda row: f"{row['trials']:,}"),
        Column("Steps", lambda row: f"{row['steps']:,}"),
    ]
    steps = sum(row["steps"] for row in rows)
    bound = "at most " if study.stopping.precision and steps else ""
    total = f"{count(len(rows), 'row')}, {bound}{count(steps, 'step')} to run"
    table = Table(columns, rows, f"{study.title}: dry run", [f"{total} ({_shared_settings(study)})."])
    return Report({"title": study.title, "seed": study.seed, "steps": steps}, rows, [table])


def _field_names(keys: Sequence[str], taken: Collection[str]) -> dict[str, str]:
    """A parameter may be called `bias`, which a summary also has."""
    return {key: f"swept_{key}" if key in taken else key for key in keys}


def _setting_columns(keys: Sequence[str], setting_of: Callable[[Any], Setting]) -> list[Column]:
    """A column for each key. `setting_of` gives the setting of one of the table's rows."""

    def cell(key: str, row: Any) -> str:
        return setting_text(setting_of(row).get(key))

    def header(key: str) -> str:
        return key.capitalize() if key in AXES or key in RANDOM_AXES else key

    return [Column(header(key), partial(cell, key), key in ("decoder", "transitions")) for key in keys]


def _shared_settings(study: Study) -> str:
    """What every row has in common, such as "1,000 trials of length 15, viterbi decoder"."""
    text = count(study.stopping.trials, "trial")
    if study.stopping.precision:
        text = f"up to {text}"
    if len(study.grid["length"]) == 1:
        any_ends = any(scenario.model.final is not None for scenario in study.scenarios)
        text += f" of length {'up to ' * any_ends}{study.grid['length'][0]:,}"
    for key, values in (
        study.axes_changing("model") | study.axes_changing("belief") | _decoder_settings(study)
    ).items():
        if len(values) == 1:
            text += ", " + setting_phrase(key, setting_text(values[0]))
    if study.decode_with:
        text += ", decoded with another model"
    return text


def _decoder_settings(study: Study) -> dict[str, list[Any]]:
    """The decoders that are run, whether named or implied, and the values of their parameters."""
    settings = study.decoders.values()
    keys = dict.fromkeys(key for setting in settings for key in setting)
    return {key: list(dict.fromkeys(setting.get(key) for setting in settings)) for key in keys}


def named_models(study: Study) -> Iterator[Scenario]:
    """Each model that is sampled, once. Those that a sweep has made are named after their values."""
    swept = [key for key, values in study.axes_changing("model").items() if len(values) > 1]
    for case in {id(case.scenario): case for case in study.cases}.values():
        scenario = case.scenario
        own = [key for key in swept if key in case.setting]
        values = ", ".join(setting_phrase(key, setting_text(case.setting[key], 15)) for key in own)
        if values:
            scenario = replace(scenario, model=scenario.model.replace(name=f"{scenario.model.name} ({values})"))
        yield scenario


def _names_of(cases: Sequence[Case]) -> str:
    """The first few of their scenarios, for a note."""
    return listing(list(dict.fromkeys(case.task.source.name for case in cases)))


def _notes_on_transitions(study: Study) -> list[str]:
    """Which scenarios had their transitions replaced by a sweep, or gave none. Random uniform ones lose nothing."""
    if "stay" in study.grid:
        own = [each for each in study.scenarios if not each.assumed_uniform]
        replaced = [each.model.name for each in own if each.family.get("transitions") != "uniform"]
        return [f"The sweep of stay replaced the transitions of {listing(replaced)}."] if replaced else []
    assumed = [case for case in study.cases if case.scenario.assumed_uniform]
    if not assumed:
        return []
    if len(assumed) == len(study.cases):
        return [f"{ASSUMED_UNIFORM}."]
    return [f"{ASSUMED_UNIFORM} for {_names_of(assumed)}."]
