from pathlib import Path
from typing import Any

import click

from hmmcos import limits
from hmmcos.cli import options
from hmmcos.cli.progress import progress_bar
from hmmcos.report.formats import PLOT_FORMATS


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
@options.outputs(plots=True)
def advise(
    model: Path,
    scenario: str | None,
    data: tuple[Path, ...],
    folds: int | None,
    keep: int | None,
    assume_model: bool,
    objective: str,
    length: int | None,
    precision: float,
    seed: int,
    jobs: int | None,
    format_name: str | None,
    paths: tuple[Path, ...],
    **reading: Any,
) -> None:
    """What dropping a channel of MODEL, observing one twice or decoding by posterior gains; or which to keep.

    Without --data, the advice holds only if the model is right.

    \b
    Examples:
      hmmcos advise scenarios/smart_home.yaml --objective balanced
      hmmcos advise fitted.yaml --data train.csv --folds 5 --keep 2
    """
    from hmmcos import costs
    from hmmcos.accuracy.advise import advise_on
    from hmmcos.accuracy.predict import may_be_training_data
    from hmmcos.cli.destinations import Destinations
    from hmmcos.cli.labelled import read_labelled
    from hmmcos.data.reader import DataFiles
    from hmmcos.files.models import read_one
    from hmmcos.files.yaml_tree import Source
    from hmmcos.report.advise import advice_report

    if not data and (folds or any(reading.values())):
        raise click.UsageError("--folds, and the options that say how to read a file, go with --data")
    source = Source(model)
    chosen = read_one(source, scenario)
    hmm, files = chosen.model, DataFiles(data, **reading) if data else None
    inputs = [*source.opened, *(files.paths if files else ())]
    destinations = Destinations(format_name, paths, inputs, options.TABLE_FORMATS + PLOT_FORMATS)
    with progress_bar("Comparing", None if data or keep else costs.ADVICE_BUDGET) as advance:
        labelled = read_labelled(files, hmm, None) if files else None
        found = advise_on(hmm, length, objective, labelled, folds, keep, assume_model, precision, seed, jobs, advance)
    is_training = labelled is not None and may_be_training_data(hmm, labelled[0])
    destinations.write(advice_report(chosen, found, seed, folds, is_training))
