"""The commands for studies: `run` and `init`."""

import re
import shutil
import sys
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from pathlib import Path

import click

from hmmcos.cli import options
from hmmcos.cli.output import Destinations, progress_bar, say
from hmmcos.errors import log
from hmmcos.files.output import require_writable
from hmmcos.report.table import PLOT_FORMATS


def _shard(context: click.Context, _: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    found = re.fullmatch("([0-9]{1,9})/([0-9]{1,9})", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise click.BadParameter("write I/N, such as 2/8; shards count from 1")
    return int(found[1]), int(found[2])


def _functions(context: click.Context, _: click.Parameter, texts: tuple[str, ...]) -> list[tuple[Path, str]]:
    parts = [text.rpartition(":") for text in texts]
    if not all(file and name.isidentifier() for file, _, name in parts):
        raise click.BadParameter("write FILE.py:FUNCTION, such as mine.py:predict")
    return [(Path(file), name) for file, _, name in parts]


@click.command(short_help="Sample-and-decode trials, beside the formulas that predict them.")
@click.argument("config", type=options.PATH)
@click.option("--trials", type=options.TRIALS, help="Trials per row.  [default: the config's, or 1000]")
@click.option("--length", type=options.LENGTH, help="Steps per trial.  [default: the config's, or 15]")
@click.option("--seed", type=options.SEED, help="The same seed gives the same trials.  [default: the config's, or 0]")
@click.option(
    "--predictor",
    "functions",
    metavar="FILE.py:FUNCTION",
    multiple=True,
    callback=_functions,
    help="Also compare your FUNCTION(hmm, length), which returns an accuracy (repeatable).",
)
@click.option("--save-models", type=options.PATH, metavar="FILE", help="Write the study's models as a scenario file.")
@options.jobs
@click.option("--check", "checking", is_flag=True, help="Exit 1 if published or exact figures disagree.")
@click.option("--summary", is_flag=True, help="Report the predictors' errors by setting, not each row.")
@click.option("--store", type=options.PATH, metavar="DIR", help="Save finished work here, and resume from it.")
@click.option("--shard", metavar="I/N", callback=_shard, help="Run only part I of N, into the store.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
@click.option("--dry-run", is_flag=True, help="List what would run, and stop.")
@options.outputs(plots=True)
def run(
    config: Path,
    trials: int | None,
    length: int | None,
    seed: int | None,
    functions: list[tuple[Path, str]],
    save_models: Path | None,
    jobs: int | None,
    checking: bool,
    summary: bool,
    store: Path | None,
    shard: tuple[int, int] | None,
    scheduler: str | None,
    dry_run: bool,
    format_name: str | None,
    paths: tuple[Path, ...],
) -> None:
    """Sample and decode the models of CONFIG, a config or scenario file.

    \b
    Examples:
      hmmcos run configs/table1.yaml
      hmmcos run configs/table2.yaml --check -o table2.tex
      hmmcos run configs/states.yaml --store runs -o rows.csv -o figure.png
      hmmcos run configs/states.yaml --predictor mine.py:predict --summary
    """
    from hmmcos.accuracy.runner import Ledger, Shard, trials_to_run
    from hmmcos.files.saving import save_scenarios
    from hmmcos.files.yaml_tree import Source
    from hmmcos.parallel import threads
    from hmmcos.report.run import check_lines, is_large, named_models, plan_report, study_report
    from hmmcos.study.cluster import cluster
    from hmmcos.study.config import read_study
    from hmmcos.study.results import check
    from hmmcos.study.run import load_functions, run_shard, run_study
    from hmmcos.study.store import Store

    if shard and not store:
        raise click.UsageError("--shard needs --store, where the shards meet")
    source = Source(config, {path for path, _ in functions})
    with redirect_stdout(sys.stderr):  # what a user's code prints must not end up among the rows
        study = read_study(source, trials, length, seed, load_functions(functions))
    formats = options.TABLE_FORMATS + PLOT_FORMATS
    destinations = Destinations(format_name, paths, source.opened, formats)
    if save_models:
        require_writable([*(path for path, _ in destinations.files), save_models], source.opened)
    ledger = Store(store, writing=not dry_run) if store else Ledger()
    part = Shard(*shard) if shard else Shard()

    if dry_run:
        to_run = [trials_to_run(row, case.task, study.stopping, ledger, part) for row, case in enumerate(study.cases)]
        Destinations(format_name, (), (), formats).write(plan_report(study, to_run))
        return
    if save_models:
        save_scenarios(named_models(study), save_models)
    try:
        with cluster(scheduler) if scheduler else threads(jobs) as workers, redirect_stdout(sys.stderr):
            if shard:
                run_shard(study, part, workers, ledger, progress_bar)
                log.warning("shard %d/%d is done; the command without --shard gathers, reports and checks", *shard)
                return
            results = run_study(study, workers, ledger, progress_bar)
    except KeyboardInterrupt as interrupt:
        if store:
            interrupt.add_note(f"Finished work is in {store}: run the same command to resume.")
        else:
            interrupt.add_note("Nothing was saved; with --store DIR, the same command would resume.")
        raise

    outcome = check([result for result in results if checking or result.case.scenario.published])
    report = study_report(study, results, outcome, summary)
    # The rows of a large study would flood a screen, and need no printing once a file has them.
    rows_saved = any(name not in PLOT_FORMATS for _, name in destinations.files)
    if is_large(results) and not (summary or format_name) and (rows_saved or sys.stdout.isatty()):
        _, *summary_tables = report.tables
        destinations.write(report, printed=replace(report, tables=summary_tables))
        if not rows_saved:
            log.warning("for all %d rows, add -o rows.csv or --format table", len(results))
    else:
        destinations.write(report)
    if checking:
        tell = say if destinations.printed == "table" else partial(click.echo, err=True)
        tell("\n".join(check_lines(outcome)))
        if not outcome.passed:
            raise SystemExit(1)


@click.command(short_help="Copy the bundled configs and scenarios to a folder.")
@click.argument("folder", type=options.PATH, default=".", metavar="[DIR]")
def init(folder: Path) -> None:
    """Copy the bundled configs/ and scenarios/ into DIR. Files that exist are never overwritten.

    \b
    Example:
      hmmcos init && hmmcos run configs/table1.yaml
    """
    package = Path(__file__).parents[1]
    # A wheel carries the folders inside the package; a checkout has them beside it.
    bundle = package / "bundled" if (package / "bundled").is_dir() else package.parent
    for name in ("configs", "scenarios"):
        (folder / name).mkdir(parents=True, exist_ok=True)
        for original in sorted((bundle / name).glob("*.yaml")):
            copy = folder / name / original.name
            if copy.exists() or copy.is_symlink():
                say(f"kept    {copy}")
            else:
                shutil.copyfile(original, copy)
                say(f"created {copy}")
