from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hmmcos.cli import options

if TYPE_CHECKING:
    from hmmcos.cli.destinations import Destinations
    from hmmcos.model.scenario import Scenario


@click.command(short_help="The log-likelihood of each of your sequences.")
@options.model
@options.data
@options.jobs
@options.reporting(quiet=True)
def score(
    scenario: "Scenario", destinations: "Destinations", data: tuple[Path, ...], jobs: int | None, **reading: Any
) -> None:
    """The log-likelihood under MODEL of each sequence in DATA (- for standard input).

    \b
    Example:
      echo 6 6 1 6 | hmmcos score scenarios/casino.yaml -
    """
    from hmmcos.data.reading import read_batches
    from hmmcos.inference.forward_backward import scores
    from hmmcos.report.decode import score_report, score_rows

    hmm = scenario.model
    batches = read_batches(hmm, data, **reading)
    rows = (row for batch in batches for row in score_rows(batch, scores(hmm, batch.data, jobs)))
    destinations.stream(partial(score_report, scenario), rows)
