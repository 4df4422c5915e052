"""The commands that stream sequences through a model: `decode`, `score` and `sample`."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hmmcos.cli import options
from hmmcos.cli.output import Destinations, progress_bar
from hmmcos.errors import log

if TYPE_CHECKING:
    from hmmcos.model.scenario import Scenario
    from hmmcos.report.table import Report

CSV_FIRST = tuple(dict.fromkeys(("csv", *options.TABLE_FORMATS)))


@click.command(cls=options.ReadsData, short_help="The hidden states behind your sequences.")
@options.model
@options.data
@options.decoder
@click.option("--steps", is_flag=True, help="One row per step, with the probability of the decoded state.")
@click.option("--posteriors", is_flag=True, help="Add each state's probability at each step.")
@click.option("--trellis", is_flag=True, help="Show Viterbi's working, for sequences of up to 100 steps.")
@click.option("--bin-size", type=options.Number(1, 10**9), help="The bases that a step covers, for BED and --steps.")
@options.jobs
@options.reporting((*options.TABLE_FORMATS, "bed"), quiet=True)
def decode(
    scenario: "Scenario",
    destinations: Destinations,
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
      tail -n +1 -f log.csv | hmmcos decode model.yaml - --steps --lag 5
      hmmcos decode scenarios/cpg_islands.yaml genome.fa.gz -o islands.bed
    """
    from hmmcos.data.dataset import Batch, locating
    from hmmcos.data.reading import read_batches
    from hmmcos.data.tables import Extras
    from hmmcos.inference.decoders import VITERBI, Decided, LiveDecoder, decoder_named
    from hmmcos.inference.decoding import decode_data
    from hmmcos.report.decode import Decoded, decode_report, path_rows, step_blocks, steps_report

    hmm, decoder = scenario.model, decoder_named(decoder_name, lag=lag)
    if trellis and (decoder != VITERBI or steps):
        raise click.UsageError("--trellis shows the Viterbi decoder's working; leave out --decoder, --lag and --steps")
    # BED has no place for the figures, and they take longer than the path itself.
    with_bed, with_figures = "bed" in destinations.formats, destinations.formats != {"bed"}
    if (steps and with_bed) or ((posteriors or trellis) and not with_figures):
        raise click.UsageError("BED has no place for --steps, --posteriors or --trellis; use another format")

    live = LiveDecoder(hmm, lag) if steps and lag is not None else None
    extras = Extras(times=steps, coordinates=steps or with_bed, bed=with_bed, delay=live.delay if live else None)
    batches = read_batches(hmm, data, extras, **reading)

    def decoded(batch: Batch) -> Decoded:
        with locating([batch.place]):
            return batch, decode_data(hmm, batch.data, decoder, jobs)

    def decided(batch: Batch) -> Decided:
        if live and batch.is_live:
            with locating([batch.place]):
                yield from live.decided(batch.data, batch.is_open)
            sys.stdout.flush()  # its rows are written by now, and the next may be long in coming
        else:
            _, decoding = decoded(batch)
            yield from ((window, decoding.path[window], table) for window, table in decoding.posterior_windows())

    if not steps:
        rows = path_rows(map(decoded, batches), with_bed, with_figures, posteriors, trellis)
        _stream("Decoding", destinations, partial(decode_report, scenario, str(decoder)), rows)
        return
    report_of = partial(steps_report, scenario, str(decoder))
    blocks = step_blocks(hmm, ((batch, decided(batch)) for batch in batches), posteriors)
    if live and not all(path.is_file() for path in data):
        destinations.stream(report_of, blocks)  # waiting for a pipe is no progress
    else:
        _stream("Decoding", destinations, report_of, blocks)


def _stream(
    label: str, destinations: Destinations, report_of: "Callable[[Iterable[Any]], Report]", rows: Iterable[Any]
) -> None:
    """With a progress bar, which goes before the first row if rows may reach the terminal, even through a pipe."""
    from hmmcos.data.formats import is_pipe

    may_be_seen = destinations.printed and is_pipe(sys.stdout)

    def watched() -> Iterator[Any]:
        for row in rows:
            if may_be_seen:
                bar.close()
            yield row

    with ExitStack() as bar:
        bar.enter_context(progress_bar(label))
        destinations.stream(report_of, watched() if sys.stderr.isatty() else rows)


@click.command(cls=options.ReadsData, short_help="The log-likelihood of each of your sequences.")
@options.model
@options.data
@options.jobs
@options.reporting(quiet=True)
def score(
    scenario: "Scenario", destinations: Destinations, data: tuple[Path, ...], jobs: int | None, **reading: Any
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
    _stream("Scoring", destinations, partial(score_report, scenario), rows)


@click.command(short_help="Draw states and observations from a model.")
@options.model
@click.option("--count", type=options.TRIALS, default=1, help="How many sequences.")
@click.option(
    "--length", type=options.LENGTH, help="Steps per sequence, or a cap if it ends.  [default: 100, or a high cap]"
)
@options.seed
@options.reporting(CSV_FIRST, quiet=True)
def sample(scenario: "Scenario", destinations: Destinations, count: int, length: int | None, seed: int) -> None:
    """Sample MODEL, one step per row. Every command that takes DATA reads the CSV and TSV back.

    \b
    Example:
      hmmcos sample scenarios/casino.yaml --count 100 --length 300 -o rolls.csv
    """
    from hmmcos.accuracy.trials import Task
    from hmmcos.model.lengths import chosen_length
    from hmmcos.report.columns import sample_columns, sample_report
    from hmmcos.report.wording import ASSUMED_UNIFORM

    if scenario.assumed_uniform:
        log.warning(ASSUMED_UNIFORM.lower())
    hmm = scenario.model
    length = chosen_length(hmm, length, 100)
    sampled = Task(hmm, hmm, length, seed=seed).sampled(0, count)
    _stream("Sampling", destinations, partial(sample_report, scenario, length, seed), sample_columns(hmm, sampled))
