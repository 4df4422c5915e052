"""The reports of `decode` and `score`, whose rows stream."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np

from hmmcos.model.scenario import Scenario
from hmmcos.report.table import Column, Report, Row, Table, text_table
from hmmcos.report.trellis import trellis_tables
from hmmcos.report.wording import assumptions, count, percent

LONGEST_SPELT_OUT = 40
MOST_RUNS_SHOWN = 20


def model_settings(scenario: Scenario) -> dict[str, Any]:
    hmm = scenario.model
    return {"scenario": hmm.name, "states": hmm.states, "assumed_uniform_transitions": scenario.assumed_uniform}


def _name(row: Row) -> str:
    """A piece of a split record goes by its coordinates."""
    first, last = row["start"], row["start"] + row["length"] - 1
    return row["sequence"] if first == 1 else f"{row['sequence']}:{first}-{last}"


SEQUENCE_COLUMNS = [Column("Sequence", _name, is_text=True), Column("Length", lambda row: f"{row['length']:,}")]


def score_report(scenario: Scenario, rows: Iterable[Row]) -> Report:
    def cell(row: Row) -> str:
        return (
            f"impossible at position {row['impossible_at']}" if row["impossible_at"] else f"{row['log_likelihood']:.6f}"
        )

    def totalled() -> Iterator[Row]:
        total, steps, sequences, impossible = 0.0, 0, 0, 0
        for row in rows:
            sequences += 1
            steps += row["length"]
            impossible += bool(row["impossible_at"])
            total += row["log_likelihood"] or 0
            yield row
        amount = f"-inf, as {impossible:,} cannot occur" if impossible else f"{total:.6f}"
        table.notes.insert(0, f"Total over {count(sequences, 'sequence')} ({count(steps, 'step')}): {amount}")

    table = Table([*SEQUENCE_COLUMNS, Column("Log-likelihood", cell)], totalled(), notes=assumptions(scenario))
    return Report(model_settings(scenario), rows, [table])


def decode_report(scenario: Scenario, decoder: str, rows: Iterable[Row]) -> Report:
    def log_probability(row: Row) -> str:
        return "impossible path" if row["log_probability"] is None else f"{row['log_probability']:.6f}"

    def path(row: Row) -> str:
        indices, labels = row["path"].indices, row["path"].labels
        if len(indices) <= LONGEST_SPELT_OUT:
            return " ".join(labels[i] for i in indices.tolist())
        bounds, runs, labels = row["path"].runs(by_group=False)
        shown = zip(runs[:MOST_RUNS_SHOWN].tolist(), np.diff(bounds[: MOST_RUNS_SHOWN + 1]).tolist(), strict=True)
        more = len(runs) - MOST_RUNS_SHOWN
        rest = f" ... and {count(more, 'more run')}: see --format bed or json" if more > 0 else ""
        return " ".join(f"{labels[i]}*{size}" for i, size in shown) + rest

    columns = [
        *SEQUENCE_COLUMNS,
        Column("Log-probability", log_probability),
        Column("Expected accuracy", lambda row: percent(row["expected_accuracy"])),
        Column("Path", path, is_text=True),
    ]
    settings = model_settings(scenario) | {"decoder": decoder}
    return Report(settings, rows, _decode_tables(columns, rows, decoder_notes(scenario, decoder)))


def decoder_notes(scenario: Scenario, decoder: str) -> list[str]:
    return [f"Decoder: {decoder}.", *assumptions(scenario)]


def _decode_tables(columns: list[Column], rows: Iterable[Row], notes: list[str]) -> Iterator[Table]:
    """One table; or, where rows bring their working, a row and then its working for each sequence."""
    rows = iter(rows)
    first = next(rows)
    if not first.keys() & {"posteriors", "trellis"}:
        yield Table(columns, chain([first], rows), notes=notes)
        return
    for row in chain([first], rows):
        yield Table(columns, [row], notes=notes)
        if "trellis" in row:
            yield from trellis_tables(row)
        if "posteriors" in row:
            yield _posterior_table(row)


def _posterior_table(row: Row) -> Table:
    states = row["path"].labels
    steps = enumerate(zip(row["path"].indices, row["posteriors"], strict=True), row["start"])
    cells = ([str(t), states[i], *(f"{p:.4f}" for p in posterior.tolist())] for t, (i, posterior) in steps)
    return text_table(["Position", "Decoded", *states], cells, f"Posteriors of sequence {_name(row)}", text=2)
