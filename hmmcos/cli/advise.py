from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hmmcos import limits
from hmmcos.cli import options
from hmmcos.cli.console import progress_bar

if TYPE_CHECKING:
    from hmmcos.cli.destinations import Destinations
    from hmmcos.model.scenario import Scenario


@click.command(short_help="Rank changes to the channels or the decoder, by model or by data.")
@options.model
@click.option(
    "--data", type=options.PATH, multiple=True, metavar="DATA", help="Measure on this labelled file (repeatable)."
)
@click.option("--folds", type=options.Number(2, limits.FOLDS), help="Refit the model in this many folds of the data.")
@click.option("--keep", type=options.Number(1, limits.CHANNELS), help="Rank the sets of this many channels.")
@click.option("--assume-model", is_flag=True, help="Trust a model that its held-out accuracy shows to be far off.")
@click.option(
    "--objective",
    type=click.Choice(["overall", "balanced", "groups"], case_sensitive=False),
    default="overall",
    help="Balanced is the mean recall of the states; groups needs only a step's group to be right.",
)
@click.option("--length", type=options.LENGTH, help="Steps per simulated sequence.  [default: as in the data, or 1000]")
@click.option(
    "--precision",
    type=options.Number(1e-6, 0.25),
    default="0.1%",
    help="The 95% half-width that a simulation aims for.",
)
@options.reading
@options.seed
@options.jobs
@options.reporting(plots=True)
def advise(
    scenario: "Scenario", destinations: "Destinations", data: tuple[Path, ...], keep: int | None, **settings: Any
) -> None:
    """What dropping a channel of MODEL, observing one twice or decoding by posterior gains; or which to keep.

    Without --data, the advice holds only if the model is right.

    \b
    Examples:
      hmmcos advise scenarios/smart_home.yaml --objective balanced
      hmmcos advise fitted.yaml --data train.csv --folds 5 --keep 2
    """
    from hmmcos import advise, costs
    from hmmcos.report.advise import advice_report

    with progress_bar("Comparing", None if data or keep else costs.ADVICE_BUDGET) as advance:
        advice = advise(scenario.model, sequences=data or None, keep=keep, progress=advance, **settings)
    destinations.write(advice_report(scenario, advice))
