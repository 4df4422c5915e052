from pathlib import Path

import click

from hmmcos.cli import options
from hmmcos.cli.progress import progress_bar
from hmmcos.report.writers import PLOT_FORMATS

DEFAULT_LENGTHS = (10, 100, 1_000, 10_000)


@click.command(short_help="The true decoding accuracy of a model, before any data exists.")
@options.model
@click.option("--length", "lengths", type=options.LENGTH, multiple=True, default=DEFAULT_LENGTHS, help="Repeatable.")
@options.seed
@options.jobs
@options.outputs(plots=True)
def predict(
    model: Path,
    scenario: str | None,
    lengths: tuple[int, ...],
    seed: int,
    jobs: int | None,
    format_name: str | None,
    paths: tuple[Path, ...],
) -> None:
    """How accurately Viterbi decodes MODEL: exactly where that is in reach, and else by simulation.

    \b
    Examples:
      hmmcos predict scenarios/casino.yaml
      hmmcos predict scenarios/cpg_islands.yaml --length 5000 -o confusion.png
    """
    from hmmcos.accuracy import prediction
    from hmmcos.accuracy.predictors.cosine import cosines
    from hmmcos.cli.destinations import Destinations
    from hmmcos.files.scenario import read_one
    from hmmcos.files.yaml_tree import Source
    from hmmcos.report.prediction import prediction_report

    source = Source(model)
    chosen = read_one(source, scenario)
    destinations = Destinations(format_name, paths, source.opened, options.TABLE_FORMATS + PLOT_FORMATS)
    with progress_bar("Predicting"):
        predictions = [prediction.predict(chosen.model, n, seed=seed, jobs=jobs) for n in dict.fromkeys(lengths)]
        report = prediction_report(
            chosen, cosines(chosen.model, chosen.cosine.over, as_written=chosen.cosine_entries), predictions
        )
    destinations.write(report)
