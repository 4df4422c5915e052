import math
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hmmcos.cli import options
from hmmcos.errors import InputError, quote

if TYPE_CHECKING:
    from hmmcos.data.batches import Batch
    from hmmcos.inference.decoding import Decoding
    from hmmcos.report.columns import Track

FORMATS = (*options.TABLE_FORMATS, "bed")
LONGEST_TRELLIS = 100


@click.command(short_help="The hidden states behind your sequences.")
@options.model
@options.data
@options.decoder
@click.option("--steps", is_flag=True, help="One row per step, with the probability of the decoded state.")
@click.option("--posteriors", is_flag=True, help="Add each state's probability at each step.")
@click.option("--trellis", is_flag=True, help="Show Viterbi's working, for sequences of up to 100 steps.")
@click.option("--bin-size", type=options.Number(1, 10**9), help="The bases that a step covers, for BED and --steps.")
@options.jobs
@options.outputs(FORMATS)
def decode(
    model: Path,
    scenario: str | None,
    decoder_name: str | None,
    lag: int | None,
    steps: bool,
    posteriors: bool,
    trellis: bool,
    jobs: int | None,
    format_name: str | None,
    paths: tuple[Path, ...],
    **reading: Any,
) -> None:
    """Decode with MODEL each sequence in DATA: text, tables, FASTA, CoNLL-U or ChromHMM (- for standard input).

    \b
    Examples:
      echo 6 6 1 6 | hmmcos decode scenarios/casino.yaml - --trellis
      hmmcos decode scenarios/casino.yaml rolls.csv --steps -o states.csv
      hmmcos decode scenarios/cpg_islands.yaml genome.fa.gz -o islands.bed
    """
    from hmmcos.cli.destinations import Destinations
    from hmmcos.data.batches import locating
    from hmmcos.data.reader import DataFiles
    from hmmcos.files.models import read_one
    from hmmcos.files.yaml_tree import Source
    from hmmcos.inference.decoders import VITERBI, decoder_named
    from hmmcos.inference.decoding import decode_data
    from hmmcos.report.decode import decode_report, step_blocks, steps_report

    decoder = decoder_named(decoder_name, lag=lag)
    if trellis and (decoder != VITERBI or steps):
        raise click.UsageError("--trellis shows the Viterbi decoder's working; leave out --decoder, --lag and --steps")
    source = Source(model)
    chosen = read_one(source, scenario)
    files = DataFiles(**reading)
    destinations = Destinations(format_name, paths, [*source.opened, *files.paths], FORMATS, quiet=True)
    # BED has no place for the figures, and they take longer than the path itself.
    with_bed, with_figures = "bed" in destinations.formats, destinations.formats != {"bed"}
    if (steps and with_bed) or ((posteriors or trellis) and not with_figures):
        raise click.UsageError("BED has no place for --steps, --posteriors or --trellis; use another format")

    def decoded() -> "Iterator[tuple[Batch, Decoding]]":
        for batch in files.batches(chosen.model, with_coordinates=steps or with_bed):
            with locating([batch.place]):
                decoding = decode_data(chosen.model, batch.data, decoder, jobs)
            yield batch, decoding

    if steps:
        blocks = (
            block
            for batch, decoding in decoded()
            for block in step_blocks(
                decoding,
                batch.place.names,
                batch.place.starts,
                _tracks(batch) if batch.bin_size or batch.spans is not None else None,
                posteriors,
            )
        )
        destinations.stream(partial(steps_report, chosen, str(decoder)), blocks)
        return
    owners: dict[str, str] | None = {} if with_bed else None
    rows = (row for found in decoded() for row in _rows(*found, owners, with_figures, posteriors, trellis))
    destinations.stream(partial(decode_report, chosen, str(decoder)), rows)


def _tracks(batch: "Batch") -> "list[Track]":
    from hmmcos.report.columns import Track

    places = zip(batch.chromosomes or batch.place.names, batch.place.starts, pairwise(batch.data.offsets), strict=True)
    return [
        Track(name, start, batch.bin_size or 1, None if batch.spans is None else batch.spans[first:stop])
        for name, start, (first, stop) in places
    ]


def _rows(
    batch: "Batch",
    decoding: "Decoding",
    owners: dict[str, str] | None,
    with_figures: bool,
    posteriors: bool,
    trellis: bool,
) -> Iterator[dict[str, Any]]:
    """One row per sequence. For BED, `owners` remembers which sequence each chromosome belongs to."""
    from hmmcos.inference import viterbi
    from hmmcos.report.columns import Labelled
    from hmmcos.report.decode import trellis_entry

    hmm, (file, names, lines, starts) = decoding.hmm, batch.place
    grouping, tracks = hmm.grouping(), None if owners is None else _tracks(batch)
    if with_figures:
        logs, accuracies = decoding.log_probability.tolist(), decoding.expected_accuracy.tolist()
    for s, (first, stop) in enumerate(pairwise(batch.data.offsets.tolist())):
        row: dict[str, Any] = {"sequence": names[s], "start": starts[s] + 1, "length": stop - first}
        if owners is not None and batch.chromosomes and owners.setdefault(batch.chromosomes[s], names[s]) != names[s]:
            problem = f"BED could not tell two sequences on {quote(batch.chromosomes[s])} apart"
            raise InputError(f"{problem}; decode each to a file of its own, or use --steps", file, lines[s])
        if with_figures:
            row["log_probability"] = logs[s] if logs[s] > -math.inf else None
            row["expected_accuracy"] = accuracies[s]
        row["path"] = Labelled(decoding.path[first:stop], hmm.states, grouping, tracks[s] if tracks else None)
        if posteriors:
            row["posteriors"] = decoding.posteriors[first:stop]
        if trellis:
            if stop - first > LONGEST_TRELLIS:
                raise InputError(
                    f"--trellis is for up to {LONGEST_TRELLIS} steps, not {stop - first:,}", file, lines[s]
                )
            observed = batch.data.observations[first:stop]
            row["trellis"] = trellis_entry(hmm, observed, viterbi.trellis(hmm, observed))
        yield row
