from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import click

from hmmcos.cli import options


@click.command(short_help="The log-likelihood of each of your sequences.")
@options.model
@options.data
@options.jobs
@options.outputs()
def score(
    model: Path,
    scenario: str | None,
    jobs: int | None,
    format_name: str | None,
    paths: tuple[Path, ...],
    **reading: Any,
) -> None:
    """The log-likelihood under MODEL of each sequence in DATA (- for standard input).

    \b
    Example:
      echo 6 6 1 6 | hmmcos score scenarios/casino.yaml -
    """
    from hmmcos.cli.destinations import Destinations
    from hmmcos.data.reader import DataFiles
    from hmmcos.files.models import read_one
    from hmmcos.files.yaml_tree import Source
    from hmmcos.inference.forward_backward import scores
    from hmmcos.report.decode import score_report

    source = Source(model)
    chosen = read_one(source, scenario)
    files = DataFiles(**reading)
    destinations = Destinations(format_name, paths, [*source.opened, *files.paths], options.TABLE_FORMATS, quiet=True)

    def rows() -> Iterator[dict[str, Any]]:
        for batch in files.batches(chosen.model):
            found = (part.tolist() for part in (batch.data.lengths, *scores(chosen.model, batch.data, jobs)))
            for name, start, length, value, at in zip(batch.place.names, batch.place.starts, *found, strict=True):
                yield {
                    "sequence": name,
                    "start": start + 1,
                    "length": length,
                    "log_likelihood": None if at else value,
                    "impossible_at": start + at if at else None,
                }

    destinations.stream(partial(score_report, chosen), rows())
