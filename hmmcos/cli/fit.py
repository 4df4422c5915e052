import itertools
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hmmcos import limits
from hmmcos.cli import options
from hmmcos.cli.progress import progress_bar
from hmmcos.errors import InputError

if TYPE_CHECKING:
    from hmmcos.data.reader import DataFiles
    from hmmcos.learning.em import Watcher
    from hmmcos.learning.fit import Fit, Fitter
    from hmmcos.model.hmm import HMM


def _state_counts(context: click.Context, parameter: click.Parameter, text: str | None) -> range | None:
    if text is None:
        return None
    ends = [
        int(options.Number(1, limits.STATES).convert(end, parameter, context)) for end in re.split(r"(?<=\d)-", text)
    ]
    if len(ends) > 2 or ends[0] > ends[-1]:
        raise click.BadParameter("write one number, or the lowest and the highest, as in 2-8")
    return range(ends[0], ends[-1] + 1)


@click.command(short_help="Estimate a model from your sequences.")
@options.data
@click.option("-o", "--output", type=options.PATH, required=True, metavar="MODEL", help="The scenario file to write.")
@click.option(
    "--states",
    metavar="N|LOW-HIGH",
    callback=_state_counts,
    help="Ignore any labels, and find this many states; of a range, the best by BIC.",
)
@click.option("--start", type=options.PATH, metavar="MODEL", help="Baum-Welch from this model; its zeros stay zero.")
@options.scenario
@click.option("--use-labels", is_flag=True, help="With --start: hold the labelled steps in their true states.")
@click.option(
    "--freeze",
    "frozen",
    type=click.Choice(["initial", "transition", "emission"], case_sensitive=False),
    multiple=True,
    help="With --start: keep this part as it is (repeatable).",
)
@click.option(
    "--folds", type=options.Number(0, limits.FOLDS), help="To cross-validate labelled data; 0 for none.  [default: 5]"
)
@click.option(
    "--iterations", type=options.Number(0, limits.ITERATIONS), help="At most, from one start.  [default: 500]"
)
@click.option(
    "--restarts",
    type=options.Number(1, limits.ITERATIONS),
    help="Starts of a search.  [default: 48, or 24 on large data]",
)
@click.option(
    "--pseudocount",
    type=options.Number(0.0, 1e12),
    help="Added to every count; 0 gives plain maximum likelihood.  [default: 0.01]",
)
@options.seed
@options.jobs
@click.option(
    "--format",
    "format_name",
    type=click.Choice(options.TABLE_FORMATS, case_sensitive=False),
    help="The format of the report.  [default: table]",
)
def fit(
    output: Path,
    states: range | None,
    start: Path | None,
    scenario: str | None,
    use_labels: bool,
    format_name: str | None,
    **rest: Any,
) -> None:
    """Fit a model to DATA: from its true states, or by Baum-Welch with --states or --start.

    A fit to true states is cross-validated, to show how well it decodes data that it has not seen.

    \b
    Examples:
      hmmcos fit train.conllu -o tagger.yaml
      hmmcos fit room.csv --state-column occupied --gaussian light --gaussian co2 -o room.yaml
      hmmcos fit rolls.csv --states 1-4 -o guess.yaml
    """
    from hmmcos.cli.destinations import Destinations
    from hmmcos.data.reader import DataFiles
    from hmmcos.files.models import read_one
    from hmmcos.files.output import require_writable
    from hmmcos.files.saving import save
    from hmmcos.files.yaml_tree import Source
    from hmmcos.learning.em import Watcher
    from hmmcos.learning.fit import Fitter
    from hmmcos.report.fit import fit_report, fit_summary

    settings = {
        key: rest.pop(key) for key in ("frozen", "folds", "iterations", "restarts", "pseudocount", "seed", "jobs")
    }
    if states and start:
        raise click.UsageError("give --states or --start, not both")
    if (settings["restarts"] or 1) > 1 and start:
        raise click.UsageError("--restarts goes with a new model, not with --start")
    if (scenario or use_labels or settings["frozen"]) and not start:
        raise click.UsageError("--scenario, --use-labels and --freeze go with --start")
    if settings["folds"] and (states or (start and not use_labels)):
        raise click.UsageError(
            "--folds needs true states, which --states ignores, as does --start without --use-labels"
        )
    if str(output) == "-":
        raise click.UsageError("-o names the model file to write; it cannot be standard output")
    source = Source(start or Path())
    first = read_one(source, scenario).model if start else None
    files = DataFiles(**rest)
    require_writable([output], [*source.opened, *files.paths])
    with progress_bar("Fitting"), _keeping_the_best(watcher := Watcher(), output):
        fitter = Fitter(**{key: value for key, value in settings.items() if value is not None}, watcher=watcher)
        found = _from_start(fitter, first, files, use_labels) if first else _from_data(fitter, files, states)
    save(found.model.replace(name=output.stem), output, fit_summary(found))
    Destinations(format_name, (), (), options.TABLE_FORMATS).write(fit_report(found, output))
    for remark in found.remarks if format_name in ("csv", "tsv", "json") else ():
        logging.getLogger("hmmcos").warning("%s", remark)


def _from_data(fitter: "Fitter", files: "DataFiles", states: range | None) -> "Fit":
    training = files.training(with_states=not states)
    if not states and training.states is None:
        raise InputError("has no true states to count; give --state-column, --states N or --start MODEL", files.name)
    return fitter.new_model(training, states)


def _from_start(fitter: "Fitter", start: "HMM", files: "DataFiles", use_labels: bool) -> "Fit":
    dataset = files.whole(start, other_states=not use_labels)
    if use_labels and dataset.states is None:
        raise InputError("has no true states for --use-labels; name their column with --state-column", files.name)
    if use_labels and len(dataset.state_labels) > len(start.states):
        label = dataset.state_labels[len(start.states)]
        raise InputError(f"the model has no state {label!r} to hold steps in; write ? for such a label", files.name)
    with dataset.located():
        found = fitter.from_start(start, dataset.data, dataset.states if use_labels else None)
    ignored = dataset.states is not None and not use_labels
    return found.remarking("The data's true states were ignored; --use-labels uses them.") if ignored else found


@contextmanager
def _keeping_the_best(watcher: "Watcher", output: Path) -> Iterator[None]:
    """An interrupted fit leaves its best model so far in a new file, and `output` as it was."""
    from hmmcos.files.saving import save

    try:
        yield
    except KeyboardInterrupt as interrupt:
        if best := watcher.best:
            names = (output.with_stem(f"{output.stem}.interrupted{k or ''}") for k in itertools.count())
            path = next(name for name in names if not name.exists())
            save(best.replace(name=output.stem), path, "The best model of a fit that was interrupted.")
            interrupt.add_note(f"The best model so far is in {path}; --start {path} carries on from it.")
        raise
