"""Decoded paths as BED."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import TextIO

import numpy as np

from hmmcos.errors import printable
from hmmcos.report.columns import ITEMS_AT_ONCE, Labelled, Track
from hmmcos.report.table import Report

# For a path this short, such as a read's, calling NumPy takes longer than a loop.
LONGEST_SHORT = 300

Segments = Iterable[tuple[int, int, int]]


def write_bed(report: Report, out: TextIO) -> None:
    """The runs of each row's path, by group: counted from 0, ends excluded. No run spans a hole in the track."""
    shown: dict[Sequence[str], list[str]] = {}
    for row in report.rows:
        path = row["path"]
        name, groups = _bed_field(path.track.chromosome), path.grouping[0]
        labels = shown.get(groups) or shown.setdefault(groups, [*map(_bed_field, groups)])
        is_short = len(path.indices) <= LONGEST_SHORT and path.track.spans is None
        for segments in [_few_segments(path, path.track)] if is_short else _segments(path, path.track):
            out.write("".join([f"{name}\t{start}\t{end}\t{labels[i]}\n" for start, end, i in segments]))


def _segments(path: Labelled, track: Track) -> Iterator[Segments]:
    bounds, runs, _ = path.runs(by_group=True)
    if track.spans is not None:
        cuts = np.union1d(bounds, np.flatnonzero(track.spans[1:, 0] > track.spans[:-1, 1]) + 1)
        bounds, runs = cuts, runs[bounds.searchsorted(cuts[:-1], "right") - 1]
    for at in range(0, len(runs), ITEMS_AT_ONCE):
        starts, ends = track.bases(bounds[at : at + ITEMS_AT_ONCE + 1])
        yield zip(starts.tolist(), ends.tolist(), runs[at : at + ITEMS_AT_ONCE].tolist(), strict=True)


def _few_segments(path: Labelled, track: Track) -> Segments:
    start = track.first * track.bin_size
    for group, run in groupby(path.grouping[1].take(path.indices).tolist()):
        yield start, (start := start + len(list(run)) * track.bin_size), group


def _bed_field(text: str) -> str:
    """BED readers split at any white space."""
    return printable("_".join(text.split())) or "_"
