from pathlib import Path

import click

from hmmcos.cli import options
from hmmcos.cli.progress import progress_bar


@click.command(short_help="Rank changes to the sensors or the decoder by their gain.")
@options.model
@click.option("--length", type=options.LENGTH, default=1000, help="Steps a sequence.")
@click.option(
    "--objective",
    type=click.Choice(["overall", "balanced"], case_sensitive=False),
    default="overall",
    help="Balanced accuracy is the mean recall of the states.",
)
@click.option("--precision", type=options.Number(1e-6, 0.25), default="0.1%", help="The 95% half-width to aim for.")
@options.seed
@options.jobs
@options.outputs()
def advise(
    model: Path,
    scenario: str | None,
    length: int,
    objective: str,
    precision: float,
    seed: int,
    jobs: int | None,
    format_name: str | None,
    paths: tuple[Path, ...],
) -> None:
    """What to change to decode MODEL better: drop a channel, read one twice, or decode by posterior.

    \b
    Example:
      hmmcos advise scenarios/smart_home.yaml --objective balanced
    """
    from hmmcos import costs
    from hmmcos.accuracy import advice
    from hmmcos.cli.destinations import Destinations
    from hmmcos.files.scenario import read_one
    from hmmcos.files.yaml_tree import Source
    from hmmcos.report.advice import advice_report

    source = Source(model)
    chosen = read_one(source, scenario)
    destinations = Destinations(format_name, paths, source.opened, options.TABLE_FORMATS)
    with progress_bar("Comparing", costs.ADVICE_BUDGET) as advance:
        found = advice.advise(
            chosen.model, length, objective, precision=precision, seed=seed, jobs=jobs, progress=advance
        )
    destinations.write(advice_report(chosen, found, length, objective, seed))
