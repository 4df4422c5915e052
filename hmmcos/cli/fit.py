from pathlib import Path
from typing import Any

import click

from hmmcos import limits
from hmmcos.cli import options
from hmmcos.cli.progress import progress_bar
from hmmcos.cli.stdout import say
from hmmcos.errors import InputError, printable


@click.command(short_help="Estimate a model from your sequences.")
@options.data
@click.option("-o", "--output", type=options.PATH, required=True, metavar="MODEL", help="The scenario file to write.")
@click.option("--states", type=options.Number(1, limits.STATES), help="Baum-Welch with this many states.")
@click.option("--start", type=options.PATH, metavar="MODEL", help="Baum-Welch from this model; its zeros stay zero.")
@options.scenario
@click.option("--iterations", type=options.Number(0, limits.ITERATIONS), help="At most this many.  [default: 500]")
@click.option("--restarts", type=options.Number(1, limits.ITERATIONS), help="Random starts for --states.  [default: 6]")
@click.option(
    "--pseudocount",
    type=options.Number(0.0, 1e12),
    help="Added to every count; 0 gives plain maximum likelihood.  [default: 0.01]",
)
@options.seed
@options.jobs
def fit(
    output: Path,
    states: int | None,
    start: Path | None,
    scenario: str | None,
    iterations: int | None,
    restarts: int | None,
    pseudocount: float | None,
    seed: int,
    jobs: int | None,
    **reading: Any,
) -> None:
    """Fit a model to DATA: by counting if it has true states, or by Baum-Welch with --states or --start.

    \b
    Examples:
      hmmcos fit train.conllu -o tagger.yaml
      hmmcos fit rolls.csv --states 2 -o guess.yaml
    """
    from hmmcos.files.data.reader import DataFiles
    from hmmcos.files.output import require_writable
    from hmmcos.files.saving import save
    from hmmcos.files.scenario import read_one
    from hmmcos.files.yaml_tree import Source
    from hmmcos.learning import counts, fitting
    from hmmcos.report.fit import fit_summary

    if states and start:
        raise click.UsageError("give --states or --start, not both")
    if ((restarts or 1) > 1 and not states) or (iterations is not None and not (states or start)):
        raise click.UsageError("--restarts goes with --states, and --iterations with --states or --start")
    if scenario and not start:
        raise click.UsageError("--scenario picks a model from the file that --start names")
    if str(output) == "-":
        raise click.UsageError("-o names the model file to write; it cannot be standard output")
    iterations = fitting.ITERATIONS if iterations is None else iterations
    pseudocount = counts.PSEUDOCOUNT if pseudocount is None else pseudocount
    source = Source(start or Path())
    first = read_one(source, scenario).model if start else None
    files = DataFiles(**reading)
    require_writable([output], [*source.opened, *files.paths])
    if first:
        dataset = files.whole(first, with_states=False)
        data = dataset.data
        with progress_bar("Baum-Welch", iterations) as advance, dataset.located():
            found = fitting.improve(first, data, iterations, pseudocount, advance)
    else:
        training = files.training(with_states=not states)
        data = training.data
        if states:
            shape, restarts = training.blank_model(states), restarts or fitting.RESTARTS
            with progress_bar("Baum-Welch", iterations * restarts) as advance:
                found = fitting.fit_restarts(shape, data, iterations, restarts, pseudocount, seed, jobs, advance)
        elif training.states is None:
            raise InputError(
                "has no true states to count; give --state-column, --states N or --start MODEL", files.name
            )
        else:
            found = fitting.fit_counts(training.blank_model(), data, training.states, pseudocount)
    summary = fit_summary(found, data, pseudocount, restarts if states else None, seed)
    save(found.model.replace(name=output.stem), output, summary)
    say(printable(f"Wrote {output}. {summary}"))
