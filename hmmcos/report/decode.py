"""The reports of `decode` and `score`, whose rows stream."""

import math
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import chain
from typing import Any

import numpy as np

from hmmcos.arrays import Floats, Observations
from hmmcos.data.alphabet import Cells
from hmmcos.errors import InputError
from hmmcos.inference.decoding import Decoding
from hmmcos.inference.viterbi import Trellis
from hmmcos.model.hmm import HMM
from hmmcos.model.scenario import Scenario
from hmmcos.report.columns import CELLS_AT_ONCE, Columnar, Track, observation_columns
from hmmcos.report.sample import plain_column
from hmmcos.report.table import Column, Report, Row, Table, text_table
from hmmcos.report.wording import assumptions, count, percent
from hmmcos.report.writers import PLAIN_WIDTH


def trellis_entry(hmm: HMM, observations: Observations, working: Trellis) -> dict[str, object]:
    """Lists of steps, each a list in state order: log scores, and the state that each came from."""
    scores, pointers = working
    return {
        "readings": [
            ",".join(channel.text_of(k) for k, channel in zip(step, hmm.channels, strict=True)) for step in observations
        ],
        "scores": scores.tolist(),
        "pointers": [
            [hmm.states[i] if t and math.isfinite(score) else None for i, score in zip(step, scores[t], strict=True)]
            for t, step in enumerate(pointers)
        ],
    }


def trellis_tables(row: Row) -> Iterator[Table]:
    entry, states, path = row["trellis"], row["path"].labels, row["path"].indices
    columns = [
        [
            f"{t + row['start']}: {observed}",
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
                "A cell has the probability of the best path that ends there, and after <- the state that it "
                "came from. The winning path is in [brackets]."
            )
        yield table


def _trellis_cell(score: float, pointer: str | None, won: bool) -> str:
    # As a Decimal, a probability below 1e-308 still has digits.
    probability = math.exp(score) if score > -700 or math.isinf(score) else Decimal(score).exp()
    text = f"{probability:.4g}" + ("" if pointer is None else f" <-{pointer}")
    return f"[{text}]" if won else f" {text}"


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


NamedBlock = dict[str, Cells | Observations]


def step_blocks(
    decoding: Decoding, names: Sequence[str], starts: Sequence[int], tracks: Sequence[Track] | None, posteriors: bool
) -> Iterator[NamedBlock]:
    hmm, data = decoding.hmm, decoding.data
    origins = data.offsets[:-1] - np.asarray(starts)
    size = max(16, CELLS_AT_ONCE // (4 + len(hmm.channels) + posteriors * len(hmm.states)))
    if tracks:
        chromosomes = [track.chromosome for track in tracks]
        spans = np.concatenate([track.spans for track in tracks]) if tracks[0].spans is not None else None
    for window, table in decoding.posterior_windows():
        for at in range(window.start, window.stop, size):
            steps = np.arange(at, min(at + size, window.stop))
            sequence, path = data.offsets.searchsorted(steps, "right") - 1, decoding.path[steps]
            posterior, position = table[steps - window.start], steps - origins[sequence]
            block: NamedBlock = {"sequence": Cells(names, sequence), "position": position + 1}
            if tracks:
                bases = np.add.outer(position, [0, 1]) * tracks[0].bin_size if spans is None else spans[steps]
                block |= {"chrom": Cells(chromosomes, sequence), "start": bases[:, 0], "end": bases[:, 1]}
            found: NamedBlock = {"state": Cells(hmm.states, path), "probability": posterior[steps - at, path]}
            found |= _posterior_columns(hmm, posterior) if posteriors else {}
            for channel, column in zip(hmm.channels, observation_columns(hmm, data.observations[steps]), strict=True):
                block[f"observed_{channel.name}" if channel.name in block | found else channel.name] = column
            yield block | found


def _posterior_columns(hmm: HMM, posterior: Floats) -> NamedBlock:
    columns: NamedBlock = {f"p_{state}": posterior[:, i] for i, state in enumerate(hmm.states)}
    for group, members in hmm.groups.items():
        key = f"p_group_{group}" if group in hmm.states else f"p_{group}"
        columns[key] = np.minimum(posterior[:, [*map(hmm.states.index, members)]].sum(axis=1), 1)
    return columns


def steps_report(scenario: Scenario, decoder: str, blocks: Iterable[NamedBlock]) -> Report:
    blocks = iter(blocks)
    first = next(blocks)

    def listed(block: NamedBlock) -> list[Cells | Observations]:
        if block.keys() != first.keys():
            raise InputError("only some of the files have coordinates; decode those apart, or give --bin-size")
        return list(block.values())

    def probability(key: str) -> Column:
        return Column(key, lambda row: f"{row[key]:.4f}")

    keys = list(first)
    plain = keys.index("probability")
    columns = [plain_column(key, isinstance(first[key], Cells)) for key in keys[:plain]]
    rows = Columnar(keys, map(listed, chain([first], blocks)))
    table = Table([*columns, *map(probability, keys[plain:])], rows, notes=decoder_notes(scenario, decoder))
    return Report(model_settings(scenario) | {"decoder": decoder}, rows, [table])
