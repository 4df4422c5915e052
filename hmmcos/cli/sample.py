from functools import partial
from typing import TYPE_CHECKING

import click

from hmmcos.cli import options
from hmmcos.errors import log

if TYPE_CHECKING:
    from hmmcos.cli.destinations import Destinations
    from hmmcos.model.scenario import Scenario

FORMATS = tuple(dict.fromkeys(("csv", *options.TABLE_FORMATS)))


@click.command(short_help="Draw states and observations from a model.")
@options.model
@click.option("--count", type=options.TRIALS, default=1, help="How many sequences.")
@click.option("--length", type=options.LENGTH, default=100, help="Steps per sequence.")
@options.seed
@options.reporting(FORMATS, quiet=True)
def sample(scenario: "Scenario", destinations: "Destinations", count: int, length: int, seed: int) -> None:
    """Sample MODEL, one step per row. Every command that takes DATA reads the CSV and TSV back.

    \b
    Example:
      hmmcos sample scenarios/casino.yaml --count 100 --length 300 -o rolls.csv
    """
    from hmmcos.accuracy.trials import Task
    from hmmcos.report.sample import sample_columns, sample_report
    from hmmcos.report.wording import ASSUMED_UNIFORM

    if scenario.assumed_uniform:
        log.warning(ASSUMED_UNIFORM.lower())
    hmm = scenario.model
    sampled = Task(hmm, hmm, length, seed=seed).sampled(0, count)
    destinations.stream(partial(sample_report, scenario, length, seed), sample_columns(hmm, sampled, length))
