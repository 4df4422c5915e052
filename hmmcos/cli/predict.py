from pathlib import Path

import click

from hmmcos.cli import options
from hmmcos.cli.progress import progress_bar
from hmmcos.report.formats import PLOT_FORMATS

DEFAULT_LENGTHS = (10, 100, 1_000, 10_000)
TRAINING_LENGTHS = (1_000,)


@click.command(short_help="How accurately a model can be decoded, if it is right.")
@options.model
@click.option(
    "--length",
    "lengths",
    type=options.LENGTH,
    multiple=True,
    help="Steps per sequence (repeatable).  [default: 10, 100, 1000 and 10000; with --trained-on, 1000]",
)
@click.option(
    "--trained-on",
    "sizes",
    type=options.LENGTH,
    multiple=True,
    metavar="STEPS",
    help="Decode with a model fitted to this many sampled steps (repeatable).",
)
@click.option("--unlabelled", is_flag=True, help="Those steps come without their true states.")
@click.option(
    "--precision",
    type=options.Number(1e-9, 0.25),
    help="The 95% half-width that a simulation aims for.  [default: 0.1%, and 2% of the error rate]",
)
@options.seed
@options.jobs
@options.outputs(plots=True)
def predict(
    model: Path,
    scenario: str | None,
    lengths: tuple[int, ...],
    sizes: tuple[int, ...],
    unlabelled: bool,
    precision: float | None,
    seed: int,
    jobs: int | None,
    format_name: str | None,
    paths: tuple[Path, ...],
) -> None:
    """How accurately Viterbi decodes sequences that follow MODEL: exactly if it can, and else by simulation.

    Real data never quite follows a model, and usually decodes worse. A model that was fitted to labelled data
    is shown with its held-out accuracy, and `evaluate` measures any model on data.

    \b
    Examples:
      hmmcos predict scenarios/casino.yaml
      hmmcos predict scenarios/cpg_islands.yaml --length 5000 -o confusion.png
      hmmcos predict scenarios/casino.yaml --trained-on 300 --trained-on 3000
    """
    from hmmcos.accuracy import predict as prediction
    from hmmcos.accuracy.predict import track_record
    from hmmcos.accuracy.predictors import cosines
    from hmmcos.cli.destinations import Destinations
    from hmmcos.files.models import read_one
    from hmmcos.files.yaml_tree import Source
    from hmmcos.report.predict import prediction_report, training_report

    if unlabelled and not sizes:
        raise click.UsageError("--unlabelled goes with --trained-on")
    source = Source(model)
    chosen = read_one(source, scenario)
    destinations = Destinations(format_name, paths, source.opened, options.TABLE_FORMATS + PLOT_FORMATS)
    hmm, lengths = chosen.model, tuple(dict.fromkeys(lengths or (TRAINING_LENGTHS if sizes else DEFAULT_LENGTHS)))
    with progress_bar("Predicting"):
        if sizes:
            curves = (
                prediction.training_curve(hmm, length, dict.fromkeys(sizes), unlabelled, precision, seed, jobs)
                for length in lengths
            )
            points = [point for curve in curves for point in curve]
            report = training_report(chosen, points, track_record(hmm, jobs), seed)
        else:
            predictions = [prediction.predict(hmm, n, precision=precision, seed=seed, jobs=jobs) for n in lengths]
            formula = cosines(hmm, chosen.cosine.over, as_written=chosen.cosine_entries)
            report = prediction_report(chosen, formula, predictions, precision)
    destinations.write(report)
