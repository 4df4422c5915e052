"""Viterbi's working, drawn as a textbook does: one row per state, one column per step."""

import math
from collections.abc import Iterator
from decimal import Decimal

from hmmcos.arrays import Observations
from hmmcos.inference.viterbi import Trellis
from hmmcos.model.hmm import HMM
from hmmcos.report.table import Row, Table, text_table
from hmmcos.report.writers.text import PLAIN_WIDTH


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
            *(_cell(*cell, won=j == path[t]) for j, cell in enumerate(zip(scores, pointers, strict=True))),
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


def _cell(score: float, pointer: str | None, won: bool) -> str:
    # As a Decimal, a probability below 1e-308 still has digits.
    probability = math.exp(score) if score > -700 or math.isinf(score) else Decimal(score).exp()
    text = f"{probability:.4g}" + ("" if pointer is None else f" <-{pointer}")
    return f"[{text}]" if won else f" {text}"
