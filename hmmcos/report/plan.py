"""The report of `run --dry-run`."""

from collections.abc import Sequence
from typing import Any

from hmmcos.experiment.study import Study
from hmmcos.report.settings import field_names, setting_columns, setting_keys, shared_settings, swept_keys
from hmmcos.report.table import Column, Report, Table
from hmmcos.report.wording import count


def plan_report(study: Study, to_run: Sequence[int]) -> Report:
    """What `--dry-run` shows: the trials of each row that are still to run."""
    cases = study.cases
    names = field_names(setting_keys(cases), taken=["steps"])
    rows: list[dict[str, Any]] = [
        {"scenario": case.task.source.name}
        | {name: case.setting.get(key) for key, name in names.items()}
        | {"trials": trials, "steps": trials * case.task.length}
        for case, trials in zip(cases, to_run, strict=True)
    ]
    columns = [
        Column("Scenario", lambda row: row["scenario"], is_text=True),
        *setting_columns(swept_keys(study), lambda row: {key: row[name] for key, name in names.items()}),
        Column("Trials", lambda row: f"{row['trials']:,}"),
        Column("Steps", lambda row: f"{row['steps']:,}"),
    ]
    steps = sum(row["steps"] for row in rows)
    bound = "at most " if study.stopping.precision and steps else ""
    total = f"{count(len(rows), 'row')}, {bound}{count(steps, 'step')} to run"
    table = Table(columns, rows, f"{study.title}: dry run", [f"{total} ({shared_settings(study)})."])
    return Report({"title": study.title, "seed": study.seed, "steps": steps}, rows, [table])
