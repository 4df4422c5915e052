from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hmmcos.cli import options

if TYPE_CHECKING:
    from hmmcos.cli.destinations import Destinations
    from hmmcos.model.scenario import Scenario

FORMATS = (*options.TABLE_FORMATS, "bed")


@click.command(short_help="The hidden states behind your sequences.")
@options.model
@options.data
@options.decoder
@click.option("--steps", is_flag=True, help="One row per step, with the probability of the decoded state.")
@click.option("--posteriors", is_flag=True, help="Add each state's probability at each step.")
@click.option("--trellis", is_flag=True, help="Show Viterbi's working, for sequences of up to 100 steps.")
@click.option("--bin-size", type=options.Number(1, 10**9), help="The bases that a step covers, for BED and --steps.")
@options.jobs
@options.reporting(FORMATS, quiet=True)
def decode(
    scenario: "Scenario",
    destinations: "Destinations",
    data: tuple[Path, ...],
    decoder_name: str | None,
    lag: int | None,
    steps: bool,
    posteriors: bool,
    trellis: bool,
    jobs: int | None,
    **reading: Any,
) -> None:
    """Decode with MODEL each sequence in DATA: text, tables, FASTA, CoNLL-U or ChromHMM (- for standard input).

    \b
    Examples:
      echo 6 6 1 6 | hmmcos decode scenarios/casino.yaml - --trellis
      hmmcos decode scenarios/casino.yaml rolls.csv --steps -o states.csv
      hmmcos decode scenarios/cpg_islands.yaml genome.fa.gz -o islands.bed
    """
    from hmmcos.data.dataset import locating
    from hmmcos.data.reading import read_batches
    from hmmcos.data.tables import Extras
    from hmmcos.inference.decoders import VITERBI, decoder_named
    from hmmcos.inference.decoding import decode_data
    from hmmcos.report.decode import Decoded, decode_report, path_rows, step_blocks, steps_report

    hmm, decoder = scenario.model, decoder_named(decoder_name, lag=lag)
    if trellis and (decoder != VITERBI or steps):
        raise click.UsageError("--trellis shows the Viterbi decoder's working; leave out --decoder, --lag and --steps")
    # BED has no place for the figures, and they take longer than the path itself.
    with_bed, with_figures = "bed" in destinations.formats, destinations.formats != {"bed"}
    if (steps and with_bed) or ((posteriors or trellis) and not with_figures):
        raise click.UsageError("BED has no place for --steps, --posteriors or --trellis; use another format")

    def decoded() -> Iterator[Decoded]:
        for batch in read_batches(
            hmm, data, Extras(times=steps, coordinates=steps or with_bed, bed=with_bed), **reading
        ):
            with locating([batch.place]):
                decoding = decode_data(hmm, batch.data, decoder, jobs)
            yield batch, decoding

    if steps:
        destinations.stream(partial(steps_report, scenario, str(decoder)), step_blocks(decoded(), posteriors))
    else:
        rows = path_rows(decoded(), with_bed, with_figures, posteriors, trellis)
        destinations.stream(partial(decode_report, scenario, str(decoder)), rows)
