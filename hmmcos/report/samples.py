"""The report of `sample`: a step a row."""

from collections.abc import Iterable, Iterator
from operator import itemgetter

import numpy as np

from hmmcos.arrays import Ints
from hmmcos.model.scenario import Scenario
from hmmcos.model.sequences import Sequences
from hmmcos.report.columns import ITEMS_AT_ONCE, Columnar
from hmmcos.report.table import Column, Report, Table


def sample_columns(sampled: Iterable[tuple[Ints, Sequences]], length: int) -> Iterator[list[Ints]]:
    """Some steps at a time, as columns: the sequence's number, the state, and each channel's symbol."""
    first = 1
    for states, data in sampled:
        for at in range(0, len(states), ITEMS_AT_ONCE):
            steps = np.arange(at, min(at + ITEMS_AT_ONCE, len(states)))
            yield [first + steps // length, states[steps], *data.observations[steps].T]
        first += len(data)


def sample_report(scenario: Scenario, length: int, seed: int, blocks: Iterable[list[Ints]]) -> Report:
    hmm = scenario.model
    labels = {"sequence": None, "state": hmm.states} | {
        channel.name: channel.file_form().get("symbols") for channel in hmm.channels
    }
    rows = Columnar(labels, blocks)
    columns = [Column("sequence", lambda row: str(row["sequence"]))]
    columns += [Column(key, itemgetter(key), is_text=True) for key in list(labels)[1:]]
    return Report({"scenario": hmm.name, "length": length, "seed": seed}, rows, [Table(columns, rows)])
