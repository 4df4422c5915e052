"""The `fit` command."""

import itertools
import re
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hmmcos import errors, limits
from hmmcos.cli import options
from hmmcos.cli.output import Destinations, progress_bar
from hmmcos.files.output import require_writable

if TYPE_CHECKING:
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


@click.command(cls=options.ReadsData, short_help="Estimate a model from your sequences.")
@options.data
@click.option("-o", "--output", type=options.PATH, required=True, metavar="MODEL", help="The scenario file to write.")
@click.option(
    "--states",
    metavar="N|LOW-HIGH",
    callback=_state_counts,
    help="Ignore any labels, and find this many states; of a range, the best by BIC.",
)
@click.option("--final", is_flag=True, help="The sequences ended by themselves: learn each state's chance of stopping.")
@click.option("--start", type=options.PATH, metavar="MODEL", help="Improve this model by Baum-Welch; zeros stay zero.")
@options.scenario
@click.option("--use-labels", is_flag=True, help="With --start: hold the labelled steps in their true states.")
@click.option(
    "--freeze",
    type=click.Choice(["initial", "transition", "emission"], case_sensitive=False),
    multiple=True,
    metavar="PART",
    help="With --start: keep its initial, transition or emission (repeatable).",
)
@click.option("--folds", type=options.Number(0, limits.FOLDS), help="For held-out accuracy; 0 for none.  [default: 5]")
@click.option("--iterations", type=options.Number(0, limits.ITERATIONS), help="At most, per start.  [default: 500]")
@click.option(
    "--restarts",
    type=options.Number(1, limits.ITERATIONS),
    help="How many starts a search tries.  [default: 48, or 24 on large data]",
)
@click.option(
    "--pseudocount",
    type=options.Number(0.0, 1e12),
    help="Added to every count; 0 gives plain maximum likelihood.  [default: 0.01]",
)
@options.details
@options.seed
@options.jobs
@options.format_of("the report")
def fit(
    data: tuple[Path, ...],
    output: Path,
    states: range | None,
    start: Path | None,
    scenario: str | None,
    format_name: str | None,
    details: bool,
    **keywords: Any,
) -> None:
    """Fit a model to DATA: from its true states, or by Baum-Welch with --states or --start.

    A fit to true states is cross-validated, to show how well it decodes data that it has not seen.

    \b
    Examples:
      hmmcos fit train.conllu -o tagger.yaml
      hmmcos fit room.csv --state-column busy --gaussian light,co2 -o room.yaml
      hmmcos fit rolls.csv --states 1-4 -o guess.yaml
    """
    from hmmcos.files.models import read_one
    from hmmcos.files.saving import save
    from hmmcos.files.yaml_tree import Source
    from hmmcos.learning import fit as learning
    from hmmcos.report.fit import fit_report, fit_summary

    if scenario and not start:
        raise click.UsageError("--scenario goes with --start")
    if keywords["folds"] and (states or (start and not keywords["use_labels"])):
        raise click.UsageError(
            "--folds needs true states, which --states ignores, as does --start without --use-labels"
        )
    if str(output) == "-":
        raise click.UsageError("-o names the model file to write; it cannot be standard output")
    inputs = list(data)
    if start:
        source = Source(start)
        keywords["start"] = read_one(source, scenario).model
        inputs += source.opened
    require_writable([output], inputs)

    given = {key: value for key, value in keywords.items() if value is not None}
    with progress_bar("Fitting", len(states) if states else None) as advance, _saving_if_interrupted(output) as keep:
        found = learning.fit(list(data), states, on_improvement=keep, progress=advance, **given)
    save(found.model.replace(name=output.stem), output, fit_summary(found))
    Destinations(format_name, (), (), options.TABLE_FORMATS).write(fit_report(found, output, details))
    if format_name in ("csv", "tsv", "json"):
        for remark in found.remarks:
            errors.warn(remark)


@contextmanager
def _saving_if_interrupted(output: Path) -> Iterator[Callable[["HMM"], None]]:
    """Gives a function that keeps a model. An interrupt saves the last one in a new file, and leaves `output` be."""
    from hmmcos.files.saving import save

    kept: deque[HMM] = deque(maxlen=1)
    try:
        yield kept.append
    except KeyboardInterrupt as interrupt:
        if kept:
            names = (output.with_stem(f"{output.stem}.interrupted{k or ''}") for k in itertools.count())
            path = next(name for name in names if not name.exists())
            save(kept[0].replace(name=output.stem), path, "The best model of a fit that was interrupted.")
            interrupt.add_note(f"The best model so far is in {path}; --start {path} carries on from it.")
        raise
