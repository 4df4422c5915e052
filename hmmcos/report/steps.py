"""The report of `decode --steps`: one step per row, with its observations, so that it reads back as data."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import numpy as np

from hmmcos.arrays import Floats, Observations
from hmmcos.errors import InputError
from hmmcos.inference.decoding import Decoding
from hmmcos.model.alphabet import Cells
from hmmcos.model.hmm import HMM
from hmmcos.model.scenario import Scenario
from hmmcos.report.columns import CELLS_AT_ONCE, Columnar, Track, observation_columns
from hmmcos.report.samples import plain_column
from hmmcos.report.sequences import decoder_notes, model_settings
from hmmcos.report.table import Column, Report, Table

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
