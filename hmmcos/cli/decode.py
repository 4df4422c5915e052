import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import click

from hmmcos.cli import options
from hmmcos.errors import InputError

FORMATS = (*options.TABLE_FORMATS, "bed")
LONGEST_TRELLIS = 100


@click.command(short_help="The hidden states behind your sequences.")
@options.model
@options.data
@options.decoder
@click.option("--posteriors", is_flag=True, help="Add each state's probability at each step.")
@click.option("--trellis", is_flag=True, help="Show Viterbi's working, for sequences of up to 100 steps.")
@options.outputs(FORMATS)
def decode(
    model: Path,
    scenario: str | None,
    decoder_name: str | None,
    lag: int | None,
    posteriors: bool,
    trellis: bool,
    format_name: str | None,
    paths: tuple[Path, ...],
    **reading: Any,
) -> None:
    """Decode with MODEL each sequence in DATA: text, CSV, FASTA or CoNLL-U (- for standard input).

    \b
    Examples:
      echo 6 6 1 6 | hmmcos decode scenarios/casino.yaml - --trellis
      hmmcos decode scenarios/cpg_islands.yaml genome.fa.gz -o islands.bed
    """
    from hmmcos.cli.destinations import Destinations
    from hmmcos.files.data.batches import locating
    from hmmcos.files.data.reader import DataFiles
    from hmmcos.files.scenario import read_one
    from hmmcos.files.yaml_tree import Source
    from hmmcos.inference import viterbi
    from hmmcos.inference.decoders import VITERBI, decoder_named
    from hmmcos.inference.decoding import decode_data
    from hmmcos.report.columns import Labelled
    from hmmcos.report.sequences import decode_report
    from hmmcos.report.trellis import trellis_entry

    decoder = decoder_named(decoder_name, lag=lag)
    if trellis and decoder != VITERBI:
        raise click.UsageError("--trellis shows the Viterbi decoder's working; leave out --decoder and --lag")
    source = Source(model)
    chosen = read_one(source, scenario)
    hmm = chosen.model
    files = DataFiles(**reading)
    destinations = Destinations(format_name, paths, [*source.opened, *files.paths], FORMATS, quiet=True)
    # BED has no place for the figures, and they take longer than the path itself.
    with_figures, grouping = destinations.formats != {"bed"}, hmm.grouping()
    if (posteriors or trellis) and not with_figures:
        raise click.UsageError("BED has no place for --posteriors or --trellis; use another format")

    def rows() -> Iterator[dict[str, Any]]:
        for batch in files.batches(hmm):
            with locating([batch.place]):
                decoding = decode_data(hmm, batch.data, decoder)
            offsets = batch.data.offsets.tolist()
            for s, name in enumerate(batch.place.names):
                steps = slice(offsets[s], offsets[s + 1])
                observed = batch.data.observations[steps]
                row: dict[str, Any] = {"sequence": name, "start": batch.place.starts[s] + 1, "length": len(observed)}
                if with_figures:
                    log_probability = decoding.log_probability.item(s)
                    row["log_probability"] = log_probability if log_probability > -math.inf else None
                    row["expected_accuracy"] = decoding.expected_accuracy.item(s)
                row["path"] = Labelled(decoding.path[steps], hmm.states, grouping)
                if posteriors:
                    row["posteriors"] = decoding.posteriors[steps]
                if trellis:
                    if len(observed) > LONGEST_TRELLIS:
                        problem = f"--trellis is for up to {LONGEST_TRELLIS} steps, not {len(observed):,}"
                        raise InputError(problem, batch.place.file, batch.place.lines[s])
                    row["trellis"] = trellis_entry(hmm, observed, viterbi.trellis(hmm, observed))
                yield row

    destinations.stream(partial(decode_report, chosen, str(decoder)), rows())
