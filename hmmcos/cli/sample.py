import logging
from functools import partial
from pathlib import Path

import click

from hmmcos.cli import options

FORMATS = tuple(dict.fromkeys(("csv", *options.TABLE_FORMATS)))


@click.command(short_help="Draw states and observations from a model.")
@options.model
@click.option("--count", type=options.TRIALS, default=1, help="How many sequences.")
@click.option("--length", type=options.LENGTH, default=100, help="Steps per sequence.")
@options.seed
@options.outputs(FORMATS)
def sample(
    model: Path,
    scenario: str | None,
    count: int,
    length: int,
    seed: int,
    format_name: str | None,
    paths: tuple[Path, ...],
) -> None:
    """Sample MODEL, one step per row. Every command that takes DATA reads the CSV and TSV back.

    \b
    Example:
      hmmcos sample scenarios/casino.yaml --count 100 --length 300 -o rolls.csv
    """
    from hmmcos.accuracy.trials import Task
    from hmmcos.cli.destinations import Destinations
    from hmmcos.files.models import read_one
    from hmmcos.files.yaml_tree import Source
    from hmmcos.report.sample import sample_columns, sample_report
    from hmmcos.report.wording import ASSUMED_UNIFORM

    source = Source(model)
    chosen = read_one(source, scenario)
    destinations = Destinations(format_name, paths, source.opened, FORMATS, quiet=True)
    if chosen.assumed_uniform:
        logging.getLogger("hmmcos").warning(ASSUMED_UNIFORM.lower())
    sampled = Task(chosen.model, chosen.model, length, seed=seed).sampled(0, count)
    destinations.stream(partial(sample_report, chosen, length, seed), sample_columns(chosen.model, sampled, length))
