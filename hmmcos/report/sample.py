"""The report of `sample`: one step per row."""

from collections.abc import Iterable, Iterator

import numpy as np

from hmmcos.arrays import Ints
from hmmcos.data.alphabet import Cells
from hmmcos.data.sequences import Sequences
from hmmcos.model.emissions.categorical import Channel
from hmmcos.model.hmm import HMM
from hmmcos.model.scenario import Scenario
from hmmcos.report.columns import CELLS_AT_ONCE, Block, Columnar, observation_columns
from hmmcos.report.table import Column, Report, Table


def sample_columns(hmm: HMM, sampled: Iterable[tuple[Ints, Sequences]], length: int) -> Iterator[Block]:
    """Some steps at a time, as columns: the sequence's number, the state, and each channel's observation."""
    first, size = 1, CELLS_AT_ONCE // (2 + len(hmm.channels))
    for states, data in sampled:
        for at in range(0, len(states), size):
            steps = np.arange(at, min(at + size, len(states)))
            observed = observation_columns(hmm, data.observations[at : at + size])
            yield [first + steps // length, Cells(hmm.states, states[at : at + size]), *observed]
        first += len(data)


def sample_report(scenario: Scenario, length: int, seed: int, blocks: Iterable[Block]) -> Report:
    hmm = scenario.model
    rows = Columnar(["sequence", "state", *(channel.name for channel in hmm.channels)], blocks)
    are_text = [False, True, *(isinstance(channel, Channel) for channel in hmm.channels)]
    columns = [plain_column(name, is_text) for name, is_text in zip(rows.names, are_text, strict=True)]
    return Report({"scenario": hmm.name, "length": length, "seed": seed}, rows, [Table(columns, rows)])


def plain_column(key: str, is_text: bool) -> Column:
    return Column(key, lambda row: "?" if row[key] is None else str(row[key]), is_text)
