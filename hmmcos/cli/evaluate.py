from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hmmcos.cli import options
from hmmcos.cli.console import progress_bar
from hmmcos.errors import log

if TYPE_CHECKING:
    from hmmcos.cli.destinations import Destinations
    from hmmcos.model.scenario import Scenario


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
@options.reporting(plots=True)
def evaluate(
    scenario: "Scenario",
    destinations: "Destinations",
    data: tuple[Path, ...],
    decoder_name: str | None,
    **settings: Any,
) -> None:
    """Decode DATA with MODEL, and set the real accuracy beside what the model expects of itself.

    The true labels may be the model's states or its groups.

    \b
    Examples:
      hmmcos evaluate tagger.yaml test.conllu
      hmmcos evaluate guess.yaml labelled.csv --match -o confusion.png
    """
    from hmmcos import evaluate
    from hmmcos.report.evaluate import evaluation_report, misfit_warning

    with progress_bar("Evaluating"):
        evaluation = evaluate(scenario.model, data, decoder=decoder_name, **settings)
    destinations.write(evaluation_report(scenario, evaluation))
    if evaluation.misfit and destinations.printed != "table":
        log.warning("%s", misfit_warning(evaluation))
