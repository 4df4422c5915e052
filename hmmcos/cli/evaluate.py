import logging
from pathlib import Path
from typing import Any

import click

from hmmcos.cli import options
from hmmcos.cli.progress import progress_bar


@click.command(short_help="Real accuracy on your data, beside what was predicted.")
@options.model
@options.data
@options.decoder
@options.seed
@options.jobs
@options.outputs()
def evaluate(
    model: Path,
    scenario: str | None,
    decoder_name: str | None,
    lag: int | None,
    seed: int,
    jobs: int | None,
    format_name: str | None,
    paths: tuple[Path, ...],
    **reading: Any,
) -> None:
    """Decode DATA with MODEL, and set the real accuracy beside the predicted and the label-free one.

    \b
    Example:
      hmmcos evaluate tagger.yaml test.conllu
    """
    from hmmcos.accuracy.on_data.evaluation import evaluate_data
    from hmmcos.cli.destinations import Destinations
    from hmmcos.files.data.reader import DataFiles
    from hmmcos.files.scenario import read_one
    from hmmcos.files.yaml_tree import Source
    from hmmcos.inference.decoders import decoder_named
    from hmmcos.report.evaluation import evaluation_report

    decoder = decoder_named(decoder_name, lag=lag)
    source = Source(model)
    chosen = read_one(source, scenario)
    files = DataFiles(**reading)
    destinations = Destinations(format_name, paths, [*source.opened, *files.paths], options.TABLE_FORMATS)
    with progress_bar("Evaluating"):
        dataset = files.whole(chosen.model)
        found = evaluate_data(chosen.model, dataset.data, dataset.states, dataset.state_labels, decoder, seed, jobs)
    destinations.write(evaluation_report(chosen, found, str(decoder), seed))
    if found.misfit and destinations.printed != "table":
        logging.getLogger("hmmcos").warning("the data fits the model much worse than the model's own samples do")
