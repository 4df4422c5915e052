import logging
from pathlib import Path
from typing import Any

import click

from hmmcos.cli import options
from hmmcos.cli.progress import progress_bar
from hmmcos.report.formats import PLOT_FORMATS


@click.command(short_help="Real accuracy on your data, beside the model's own figure.")
@options.model
@options.data
@click.option(
    "--match/--no-match",
    default=None,
    help="Match the states to the true labels, whatever their names.  [default: for a model fitted without labels]",
)
@options.decoder
@options.seed
@options.jobs
@options.outputs(plots=True)
def evaluate(
    model: Path,
    scenario: str | None,
    match: bool | None,
    decoder_name: str | None,
    lag: int | None,
    seed: int,
    jobs: int | None,
    format_name: str | None,
    paths: tuple[Path, ...],
    **reading: Any,
) -> None:
    """Decode DATA with MODEL, and set the real accuracy beside what the model expects of itself.

    The true labels may be the model's states or its groups.

    \b
    Examples:
      hmmcos evaluate tagger.yaml test.conllu
      hmmcos evaluate guess.yaml labelled.csv --match -o confusion.png
    """
    from hmmcos.accuracy.evaluate import evaluate_data
    from hmmcos.accuracy.predict import may_be_training_data
    from hmmcos.cli.destinations import Destinations
    from hmmcos.cli.labelled import read_labelled
    from hmmcos.data.reader import DataFiles
    from hmmcos.files.models import read_one
    from hmmcos.files.yaml_tree import Source
    from hmmcos.inference.decoders import decoder_named
    from hmmcos.report.evaluate import evaluation_report, misfit_warning

    decoder = decoder_named(decoder_name, lag=lag)
    source = Source(model)
    chosen = read_one(source, scenario)
    files = DataFiles(**reading)
    destinations = Destinations(
        format_name, paths, [*source.opened, *files.paths], options.TABLE_FORMATS + PLOT_FORMATS
    )
    with progress_bar("Evaluating"):
        data, truth = read_labelled(files, chosen.model, match)
        found = evaluate_data(chosen.model, data, truth, match, decoder, seed, jobs)
    destinations.write(evaluation_report(chosen, found, str(decoder), seed, may_be_training_data(chosen.model, data)))
    if found.misfit and destinations.printed != "table":
        logging.getLogger("hmmcos").warning("%s", misfit_warning(found))
