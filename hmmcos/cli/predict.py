from typing import TYPE_CHECKING, Any

import click

from hmmcos.cli import options
from hmmcos.cli.console import progress_bar

if TYPE_CHECKING:
    from hmmcos.cli.destinations import Destinations
    from hmmcos.model.scenario import Scenario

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
@options.reporting(plots=True)
def predict(
    scenario: "Scenario",
    destinations: "Destinations",
    lengths: tuple[int, ...],
    sizes: tuple[int, ...],
    **settings: Any,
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
    from hmmcos import predict
    from hmmcos.report.predict import learning_curve_report, prediction_report

    lengths, sizes = tuple(dict.fromkeys(lengths)), tuple(dict.fromkeys(sizes))
    with progress_bar("Predicting"):
        if sizes:
            curve = []
            for length in lengths or TRAINING_LENGTHS:
                curve += predict(scenario.model, length, trained_on=sizes, **settings)
            report = learning_curve_report(scenario, curve)
        else:
            predictions = [predict(scenario.model, length, **settings) for length in lengths or DEFAULT_LENGTHS]
            report = prediction_report(scenario, predictions)
    destinations.write(report)
