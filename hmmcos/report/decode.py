"""The reports of `decode` and `score`, whose rows stream."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from hmmcos.arrays import Floats, Ints, Observations
from hmmcos.data.alphabet import Cells
from hmmcos.data.dataset import Batch
from hmmcos.errors import InputError, quote
from hmmcos.inference import viterbi
from hmmcos.inference.decoders import Decided
from hmmcos.inference.decoding import Decoding
from hmmcos.inference.forward_backward import Scores
from hmmcos.model.hmm import HMM
from hmmcos.model.scenario import Scenario
from hmmcos.report.accuracy import fit_findings, fitted_settings
from hmmcos.report.columns import CELLS_AT_ONCE, Columnar, Labelled, Track, observation_columns, plain_column
from hmmcos.report.table import Column, Report, Row, Table, text_table
from hmmcos.report.wording import amount_read, assumptions, count, percent
from hmmcos.report.writers import PLAIN_WIDTH

LONGEST_SPELT_OUT, MOST_RUNS_SHOWN, LONGEST_TRELLIS, WIDEST_READING = 40, 20, 100, 20

Decoded = tuple[Batch, Decoding]


def _settings(scenario: Scenario, **others: object) -> dict[str, Any]:
    hmm = scenario.model
    return {
        "scenario": hmm.name,
        "states": hmm.states,
        "assumed_uniform_transitions": scenario.assumed_uniform,
    } | others


@dataclass
class _Amount:
    """What has been read so far."""

    steps: int = 0
    sequences: int = 0
    subjects: set[str] = field(default_factory=set)

    def add(self, row: Row) -> None:
        self.steps += row["length"]
        self.sequences += 1
        if "subject" in row:
            self.subjects.add(row["subject"])

    def __str__(self) -> str:
        return amount_read(self.steps, self.sequences, len(self.subjects))


def _sequence_rows(batch: Batch) -> Iterator[dict[str, Any]]:
    """What any row of a sequence begins with."""
    places = zip(batch.place.names, batch.place.starts, batch.data.lengths.tolist(), strict=True)
    for s, (name, start, length) in enumerate(places):
        subject = {"subject": batch.subjects[s]} if batch.subjects else {}
        yield {**subject, "sequence": name, "start": start + 1, "length": length}


def _sequence_columns(first: Row) -> list[Column]:
    subject = [Column("Subject", lambda row: row.get("subject", ""), is_text=True)] if "subject" in first else []
    return [*subject, Column("Sequence", _name, is_text=True), Column("Length", lambda row: f"{row['length']:,}")]


def _name(row: Row) -> str:
    """A piece that a gap has split off goes by its positions."""
    first, last = row["start"], row["start"] + row["length"] - 1
    return row["sequence"] if first == 1 else f"{row['sequence']}:{first}-{last}"


def score_rows(batch: Batch, scores: Scores) -> Iterator[Row]:
    figures = zip(scores.log_likelihood.tolist(), scores.impossible_at.tolist(), strict=True)
    for row, (value, impossible_at) in zip(_sequence_rows(batch), figures, strict=True):
        if impossible_at:
            yield row | {"log_likelihood": None, "impossible_at": row["start"] - 1 + impossible_at}
        else:
            yield row | {"log_likelihood": value, "impossible_at": None}


def score_report(scenario: Scenario, rows: Iterable[Row]) -> Report:
    def cell(row: Row) -> str:
        if row["impossible_at"]:
            return f"impossible at position {row['impossible_at']}"
        return f"{row['log_likelihood']:.6f}"

    def totalled() -> Iterator[Row]:
        total, impossible, amount = 0.0, 0, _Amount()
        for row in rows:
            amount.add(row)
            impossible += bool(row["impossible_at"])
            total += row["log_likelihood"] or 0
            yield row
        figure = f"-inf, as {impossible:,} cannot occur" if impossible else f"{total:.6f}"
        table.notes.insert(0, f"Total over {amount}: {figure}")

    rows = iter(rows)
    first = next(rows)
    rows = chain([first], rows)
    table = Table([*_sequence_columns(first), Column("Log-likelihood", cell)], totalled(), notes=assumptions(scenario))
    return Report(_settings(scenario), rows, [table])


def path_rows(
    decoded: Iterable[Decoded], with_bed: bool, with_figures: bool, with_posteriors: bool, with_trellis: bool
) -> Iterator[Row]:
    """A row for each sequence."""
    owners: dict[str, tuple[str | None, str]] = {}
    for batch, decoding in decoded:
        hmm, file = decoding.hmm, batch.place.file
        grouping, tracks = hmm.grouping(), _tracks(batch) if with_bed else None
        if with_figures:
            logs, accuracies = decoding.log_probability.tolist(), decoding.expected_accuracy.tolist()
        for s, (row, bounds) in enumerate(
            zip(_sequence_rows(batch), pairwise(batch.data.offsets.tolist()), strict=True)
        ):
            steps, line, owner = slice(*bounds), batch.place.lines[s], (row.get("subject"), row["sequence"])
            if (
                tracks
                and (batch.chromosomes or batch.subjects)
                and owners.setdefault(tracks[s].chromosome, owner) != owner
            ):
                problem = f"BED could not tell two sequences on {quote(tracks[s].chromosome)} apart"
                raise InputError(f"{problem}; decode each to a file of its own, or use --steps", file, line)
            if with_figures:
                row["log_probability"] = logs[s] if logs[s] > -math.inf else None
                row["expected_accuracy"] = accuracies[s]
            row["path"] = Labelled(decoding.path[steps], hmm.states, grouping, tracks[s] if tracks else None)
            if with_posteriors:
                row["posteriors"] = decoding.posteriors[steps]
            if with_trellis and row["length"] > LONGEST_TRELLIS:
                raise InputError(f"--trellis is for up to {LONGEST_TRELLIS} steps, not {row['length']:,}", file, line)
            if with_trellis:
                row["trellis"] = _trellis_entry(hmm, batch.data.observations[steps], batch.data.stops[s])
            yield row


def _tracks(batch: Batch) -> list[Track]:
    places = zip(batch.chromosomes or batch.place.names, batch.place.starts, pairwise(batch.data.offsets), strict=True)
    return [
        Track(name, start, batch.bin_size or 1, None if batch.spans is None else batch.spans[first:stop])
        for name, start, (first, stop) in places
    ]


def decode_report(scenario: Scenario, decoder: str, rows: Iterable[Row]) -> Report:
    return _decoded(scenario, decoder, rows, _decode_tables(scenario, decoder, iter(rows)))


def _decoded(scenario: Scenario, decoder: str, rows: Iterable[Row], tables: Iterable[Table]) -> Report:
    settings = _settings(scenario, decoder=decoder, **fitted_settings(scenario.model))
    lead = " ".join(fit_findings(scenario.model))
    return Report(settings, rows, (table if i else replace(table, title=lead) for i, table in enumerate(tables)))


def _decode_tables(scenario: Scenario, decoder: str, rows: Iterator[Row]) -> Iterator[Table]:
    """One table; or, where rows bring their working, a row and then its working for each sequence."""

    def log_probability(row: Row) -> str:
        return "impossible path" if row["log_probability"] is None else f"{row['log_probability']:.6f}"

    def table_of(its_rows: Iterable[Row]) -> Table:
        def counted() -> Iterator[Row]:
            amount, longest = _Amount(), 0
            for row in its_rows:
                amount.add(row)
                longest = max(longest, row["length"])
                yield row
            table.notes.insert(0, f"Decoded {amount}. Decoder: {decoder}.")
            if longest > LONGEST_SPELT_OUT:
                table.notes.append("In a path, *N is a run of N steps. --steps shows every step.")

        table = Table(columns, counted(), notes=assumptions(scenario))
        return table

    first = next(rows)
    columns = [
        *_sequence_columns(first),
        Column("Log-probability", log_probability),
        Column("Model's confidence", lambda row: percent(row["expected_accuracy"])),
        Column("Path", _path_text, is_text=True),
    ]
    if not first.keys() & {"posteriors", "trellis"}:
        yield table_of(chain([first], rows))
        return
    for row in chain([first], rows):
        yield table_of([row])
        if "trellis" in row:
            yield from _trellis_tables(row)
        if "posteriors" in row:
            yield _posterior_table(row)


def _path_text(row: Row) -> str:
    indices, labels = row["path"].indices, row["path"].labels
    if len(indices) <= LONGEST_SPELT_OUT:
        return " ".join(labels[i] for i in indices.tolist())
    bounds, runs, labels = row["path"].runs(by_group=False)
    shown = zip(runs[:MOST_RUNS_SHOWN].tolist(), np.diff(bounds[: MOST_RUNS_SHOWN + 1]).tolist(), strict=True)
    text = " ".join(f"{labels[i]}*{size}" for i, size in shown)
    if len(runs) > MOST_RUNS_SHOWN:
        text += f" ... and {count(len(runs) - MOST_RUNS_SHOWN, 'more run')}"
    return text


def _posterior_table(row: Row) -> Table:
    states = row["path"].labels
    steps = enumerate(zip(row["path"].indices, row["posteriors"], strict=True), row["start"])
    cells = ([str(t), states[i], *(f"{p:.4f}" for p in posterior.tolist())] for t, (i, posterior) in steps)
    return text_table(["Position", "Decoded", *states], cells, f"Posteriors of sequence {_name(row)}", text=2)


def _trellis_entry(hmm: HMM, observations: Observations, stops: bool) -> dict[str, object]:
    """Lists of steps, each a list in state order: log scores, and the state that each came from."""
    scores, pointers = viterbi.trellis(hmm, observations, stops)
    ending = {"includes_final": True} if stops and hmm.final is not None else {}
    return ending | {
        "readings": [
            ",".join(channel.text_of(k) for k, channel in zip(step, hmm.owners, strict=True)) for step in observations
        ],
        "scores": scores.tolist(),
        "pointers": [
            [hmm.states[i] if t and math.isfinite(score) else None for i, score in zip(step, scores[t], strict=True)]
            for t, step in enumerate(pointers)
        ],
    }


def _trellis_tables(row: Row) -> Iterator[Table]:
    entry, states, path = row["trellis"], row["path"].labels, row["path"].indices
    are_short = max(map(len, entry["readings"])) <= WIDEST_READING
    columns = [
        [
            f"{t + row['start']}: {observed}" if are_short else f"Step {t + row['start']}",
            *(_trellis_cell(*cell, won=j == path[t]) for j, cell in enumerate(zip(scores, pointers, strict=True))),
        ]
        for t, (observed, scores, pointers) in enumerate(
            zip(entry["readings"], entry["scores"], entry["pointers"], strict=True)
        )
    ]
    widest = max(len(cell) for column in columns for cell in column) + 2
    across = max(1, (PLAIN_WIDTH - max(map(len, ["State", *states]))) // widest)
    for first in range(0, len(columns), across):
        headers, *lines = zip(["State", *states], *columns[first : first + across], strict=True)
        table = text_table(headers, lines, "" if first else f"Trellis of sequence {row['sequence']}", text=len(headers))
        if first + across >= len(columns):
            table.notes.append(
                "A cell has the probability (or density) of the best path that ends there, and after <- the state "
                "that it came from. The winning path is in [brackets]."
            )
            if "includes_final" in entry:
                table.notes.append("The last step's cells include the chance of stopping there.")
        yield table


def _trellis_cell(score: float, pointer: str | None, won: bool) -> str:
    # As a Decimal, a probability below 1e-308 still has digits.
    probability = math.exp(score) if score > -700 or math.isinf(score) else Decimal(score).exp()
    text = f"{probability:.4g}" + ("" if pointer is None else f" <-{pointer}")
    return f"[{text}]" if won else f" {text}"


class StepBlock(NamedTuple):
    """Some rows of `--steps`, by column, and all that has been read up to them."""

    columns: Mapping[str, Cells | Observations]
    amount: _Amount
    is_live: bool


def step_blocks(hmm: HMM, decoded: Iterable[tuple[Batch, Decided]], with_posteriors: bool) -> Iterator[StepBlock]:
    amount = _Amount()
    for batch, decided in decoded:
        data = batch.data
        amount.sequences += len(data) - batch.is_open
        amount.subjects.update(batch.subjects)
        origins = data.offsets[:-1] - np.asarray(batch.place.starts)
        size = max(16, CELLS_AT_ONCE // (4 + len(hmm.column_names) + with_posteriors * len(hmm.states)))
        for window, states, table in decided:
            amount.steps += len(states)
            for at in range(window.start, window.stop, size):
                steps = np.arange(at, min(at + size, window.stop))
                path, posterior = states[steps - window.start], table[steps - window.start]
                found: dict[str, Cells | Observations] = {"state": Cells(hmm.states, path)}
                found["probability"] = posterior[steps - at, path]
                if with_posteriors:
                    found |= _posterior_columns(hmm, posterior)
                columns = _place_columns(batch, steps, origins)
                observed = observation_columns(hmm, data.observations[steps])
                for name, column in zip(hmm.column_names, observed, strict=True):
                    columns[f"observed_{name}" if name in columns | found else name] = column
                yield StepBlock(columns | found, amount, batch.is_live)


def _place_columns(batch: Batch, steps: Ints, origins: Ints) -> dict[str, Cells | Observations]:
    """Whose each step is, and where and when."""
    sequence = batch.data.offsets.searchsorted(steps, "right") - 1
    position = steps - origins[sequence]
    columns: dict[str, Cells | Observations] = {"subject": Cells(batch.subjects, sequence)} if batch.subjects else {}
    columns |= {"sequence": Cells(batch.place.names, sequence), "position": position + 1}
    if batch.bin_size or batch.spans is not None:
        bases = np.add.outer(position, [0, 1]) * batch.bin_size if batch.spans is None else batch.spans[steps]
        columns["chrom"] = Cells(batch.chromosomes or batch.place.names, sequence)
        columns |= {"start": bases[:, 0], "end": bases[:, 1]}
    for name, texts in batch.times.items():
        columns["time" if name in columns else name] = Cells(texts[steps].tolist(), np.arange(len(steps)))
    return columns


def _posterior_columns(hmm: HMM, posterior: Floats) -> dict[str, Cells | Observations]:
    columns: dict[str, Cells | Observations] = {f"p_{state}": posterior[:, i] for i, state in enumerate(hmm.states)}
    for group, members in hmm.groups.items():
        key = f"p_group_{group}" if group in hmm.states else f"p_{group}"
        columns[key] = np.minimum(posterior[:, [*map(hmm.states.index, members)]].sum(axis=1), 1)
    return columns


def steps_report(scenario: Scenario, decoder: str, blocks: Iterable[StepBlock]) -> Report:
    blocks = iter(blocks)
    first = next(blocks)
    keys = list(first.columns)

    def listed() -> Iterator[list[Cells | Observations]]:
        for block in chain([first], blocks):
            if list(block.columns) != keys:
                raise InputError(
                    "the files differ in their columns of subjects, times or coordinates; decode them apart"
                )
            yield list(block.columns.values())
        table.notes.insert(0, f"Decoded {block.amount}. Decoder: {decoder}.")

    def probability(key: str) -> Column:
        return Column(key, lambda row: f"{row[key]:.4f}")

    plain = keys.index("probability")
    columns = [plain_column(key, isinstance(first.columns[key], Cells)) for key in keys[:plain]]
    rows = Columnar(keys, listed(), [*map(_live_width, first.columns.values())] if first.is_live else ())
    table = Table([*columns, *map(probability, keys[plain:])], rows, notes=assumptions(scenario))
    return _decoded(scenario, decoder, rows, [table])


def _live_width(column: Cells | Observations) -> int:
    """Room for any of its labels, or for a usual number."""
    return max(map(len, column.texts)) if isinstance(column, Cells) else len("0.1234")
