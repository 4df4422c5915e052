"""The commands that judge a model: `predict`, `advise` and `evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import hmmcos
from hmmcos import limits
from hmmcos.cli import options
from hmmcos.cli.output import Destinations, progress_bar
from hmmcos.errors import log

if TYPE_CHECKING:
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
    help="Steps per sequence, or a cap if the model ends (repeatable).  "
    "[default: 10, 100, 1000 and 10000; with --trained-on, 1000; for a model that ends, a high cap]",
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
    help="The 95% margin to aim for.  [default: 0.1%, and 2% of the error rate]",
)
@options.details
@options.seed
@options.jobs
@options.reporting(plots=True)
def predict(
    scenario: "Scenario",
    destinations: Destinations,
    lengths: tuple[int, ...],
    sizes: tuple[int, ...],
    details: bool,
    **settings: Any,
) -> None:
    """How accurately Viterbi decodes sequences that follow MODEL: exactly if it can, and else by simulation.

    Real data never quite follows a model, and usually decodes worse. A model that was fitted to labelled data
    is shown with its held-out accuracy, and `evaluate` measures any model on data.

    \b
    Examples:
      hmmcos predict scenarios/casino.yaml
      hmmcos predict scenarios/cpg_islands.yaml --details -o accuracy.png
      hmmcos predict scenarios/casino.yaml --trained-on 300 --trained-on 3000
    """
    from hmmcos.model.lengths import chosen_length
    from hmmcos.report.predict import learning_curve_report, prediction_report

    lengths, sizes = tuple(dict.fromkeys(lengths)), tuple(dict.fromkeys(sizes))
    if not lengths and scenario.model.final is not None:
        lengths = (chosen_length(scenario.model, None),)
    lengths = lengths or (TRAINING_LENGTHS if sizes else DEFAULT_LENGTHS)
    with progress_bar("Predicting", len(lengths) if len(lengths) > 1 else None) as advance:
        if sizes:
            curve = []
            for length in lengths:
                curve += hmmcos.predict(scenario.model, length, trained_on=sizes, **settings)
                advance(1)
            report = learning_curve_report(scenario, curve)
        else:
            predictions = []
            for length in lengths:
                predictions.append(hmmcos.predict(scenario.model, length, **settings))
                if details or destinations.formats & {"json", "csv", "tsv"}:
                    predictions[-1].gains  # noqa: B018  Simulated now, and not once the bar is full.
                advance(1)
            report = prediction_report(scenario, predictions, details)
    destinations.write(report)
    _warn_of_misfit(scenario, destinations)


def _warn_of_misfit(scenario: "Scenario", destinations: Destinations) -> None:
    """Tables lead with the warning, but rows of figures have no place for it."""
    fitted = scenario.model.fitted
    if fitted and fitted.misfit and destinations.printed != "table":
        log.warning("the model does not describe its training data, so do not trust its own figures")


def _sensors(context: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    sensors: dict[str, str] = {}
    for each in given:
        name, _, columns = (part.strip() for part in each.partition("="))
        if not (name and columns):
            raise click.BadParameter(f"{each!r} is not NAME=COLUMNS, as in gyroscope=gx,gy,gz")
        if name in sensors:
            raise click.BadParameter(f"{name!r} is given twice; list its columns together, with commas")
        sensors[name] = columns
    return sensors


@click.command(cls=options.ReadsData, short_help="Which sensors matter, and which could go.")
@options.model
@click.option("--data", type=options.PATH, multiple=True, metavar="DATA", help="Measure on labelled data (repeatable).")
@click.option("--folds", type=options.Number(2, limits.FOLDS), help="Refit the model in this many folds of the data.")
@click.option("--keep", type=options.Number(1, limits.CHANNELS), help="Rank the sets of this many sensors.")
@click.option(
    "--sensor",
    "sensors",
    multiple=True,
    metavar="NAME=COLUMNS",
    callback=_sensors,
    help="Drop or keep these columns together (repeatable).  [default: each column is a sensor]",
)
@click.option("--assume-model", is_flag=True, help="Trust a model that its held-out accuracy shows to be far off.")
@click.option(
    "--objective",
    type=click.Choice(["overall", "balanced", "groups"], case_sensitive=False),
    default="overall",
    metavar="NAME",
    help="Which accuracy: overall, balanced (the mean recall of the states) or groups.",
)
@click.option("--length", type=options.LENGTH, help="Steps per simulated sequence.  [default: as in the data, or 1000]")
@click.option("--precision", type=options.Number(1e-6, 0.25), default="0.1%", help="The 95% margin to aim for.")
@options.reading
@options.details
@options.seed
@options.jobs
@options.reporting(plots=True)
def advise(
    scenario: "Scenario",
    destinations: Destinations,
    data: tuple[Path, ...],
    keep: int | None,
    details: bool,
    **settings: Any,
) -> None:
    """Find out which of MODEL's sensors matter, and what would make it more accurate.

    Each change is ranked by its gain in accuracy: dropping a sensor, observing one twice, or using the posterior
    decoder. With --keep, the best sets of sensors are ranked instead. Without --data, the advice holds only if the
    model is right.

    \b
    Examples:
      hmmcos advise scenarios/smart_home.yaml --objective balanced
      hmmcos advise fitted.yaml --data train.csv --folds 5 --keep 2
      hmmcos advise fitted.yaml --data test.csv --sensor gyroscope='g*'
    """
    from hmmcos import costs
    from hmmcos.report.advise import advice_report

    with progress_bar("Comparing", None if data or keep else costs.ADVICE_BUDGET) as advance:
        advice = hmmcos.advise(scenario.model, sequences=data or None, keep=keep, progress=advance, **settings)
    destinations.write(advice_report(scenario, advice, details))
    _warn_of_misfit(scenario, destinations)


@click.command(cls=options.ReadsData, short_help="Real accuracy on your data, beside the model's own figure.")
@options.model
@options.data
@click.option(
    "--match/--no-match",
    default=None,
    help="Match the states to the true labels, whatever their names.  [default: for a model fitted without labels]",
)
@options.decoder
@options.details
@options.seed
@options.jobs
@options.reporting(plots=True)
def evaluate(
    scenario: "Scenario",
    destinations: Destinations,
    data: tuple[Path, ...],
    decoder_name: str | None,
    details: bool,
    **settings: Any,
) -> None:
    """Decode DATA with MODEL, and set the real accuracy beside what the model expects of itself.

    The true labels may be the model's states or its groups.

    \b
    Examples:
      hmmcos evaluate tagger.yaml test.conllu
      hmmcos evaluate guess.yaml labelled.csv --match -o confusion.png
    """
    from hmmcos.report.accuracy import evaluation_report, misfit_warning

    with progress_bar("Evaluating"):
        evaluation = hmmcos.evaluate(scenario.model, data, decoder=decoder_name, **settings)
    destinations.write(evaluation_report(scenario, evaluation, details))
    if evaluation.misfit and destinations.printed != "table":
        log.warning("%s", misfit_warning(evaluation))
