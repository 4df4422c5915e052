"""What observations say of each state. The recursions see only this: a table of evidence, and an index into it."""

from abc import ABC, abstractmethod
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from hmmcos.arrays import Floats, Ints, log
from hmmcos.data.sequences import LogLikelihoods, Patterns, Sequences
from hmmcos.inference.layout import Tables, lazy, tables_for
from hmmcos.inference.windows import FEWEST_STEPS, WINDOW_CELLS, Window
from hmmcos.kernels import evidence as kernels
from hmmcos.kernels.counting import count_emissions, look_up_path
from hmmcos.kernels.layout import WIDEST, FirstRows, aligned
from hmmcos.model.emissions.categorical import MISSING
from hmmcos.model.emissions.numeric import Numeric, QuadraticFamily
from hmmcos.model.hmm import HMM


class EvidenceTable(NamedTuple):
    """Step t's evidence is the product, or for logs the sum, of table[first_row[c] + indices[t, c]] over c."""

    table: Floats
    first_row: FirstRows
    indices: Ints


class Evidence(ABC):
    """For one thread. A window that continues another gets no evidence at its first step, which was counted there."""

    # Whether evidence that is 0 is surely impossible, and not just too small for a float.
    zero_is_impossible = True

    def __init__(self, tables: Tables, data: Sequences) -> None:
        self.tables, self.data = tables, data

    @abstractmethod
    def rows(self, window: Window, logs: bool) -> EvidenceTable:
        """Likelihoods or their logs, each step's up to a factor. The next call may overwrite them."""

    def rows_and_end(self, window: Window, logs: bool) -> EvidenceTable:
        """`rows`, and for a model that ends one more channel, which tells whether a step is its sequence's last."""
        rows = self.rows(window, logs)
        if self.tables.hmm.final is None:
            return rows
        first, stop = self._last_steps.searchsorted([window.steps.start, window.steps.stop])
        indices = np.zeros((window.size, len(rows.first_row) + 1), np.int32)
        indices[:, :-1] = rows.indices[: window.size]
        indices[self._last_steps[first:stop] - window.steps.start, -1] = 1
        table = np.concatenate([rows.table, log(self.tables.end) if logs else self.tables.end])
        return EvidenceTable(table, np.append(rows.first_row, len(rows.table)), indices)

    @lazy
    def _last_steps(self) -> Ints:
        return self.data.last_steps

    def log_factors(self, window: Window) -> Floats | None:
        """The logs of the factors left out of the last `rows`, if any were."""
        return None

    @abstractmethod
    def along(self, window: Window, path: Ints) -> Floats:
        """Each step's log-likelihood in the state that the path is in."""

    def count(self, steps: slice, posterior: Floats) -> None:
        """Add these steps to the statistics, each weighted by posterior[step, state]."""
        raise NotImplementedError

    def statistics(self) -> list[Any]:
        """What `count` has gathered: for each channel, a row for each state, as its family takes them."""
        n, statistics = self.tables.n, []
        for c, (row, channel) in enumerate(zip(self.tables.first_row, self.tables.channels, strict=True)):
            table = self._sums[c] if row == kernels.NUMERIC else self._counts[row : row + channel.width]
            statistics.append(table[:, :n].T)
        return statistics

    @lazy
    def _counts(self) -> Floats:
        return np.zeros(self.tables.B.shape)

    @lazy
    def _sums(self) -> Floats:
        return np.zeros((len(self.tables.first_row), 3, self.tables.padded))


class _Symbols(Evidence):
    """The model's own matrices are the table, and the symbols the index."""

    def __init__(self, tables: Tables, data: Sequences) -> None:
        super().__init__(tables, data)
        self.zero_is_impossible = len(tables.matrices) == 1 or tables.rarest_symbols > 1e-300

    def rows(self, window: Window, logs: bool) -> EvidenceTable:
        index = self.data.observations[window.steps].astype(np.int32, "C", copy=window.continues)
        if window.continues:
            index[0] = MISSING
        return EvidenceTable(self.tables.log_B if logs else self.tables.B, self.tables.first_row, index)

    def along(self, window: Window, path: Ints) -> Floats:
        logs = np.empty(window.size)
        look_up_path(*self.rows(window, logs=True), path, logs)
        return logs

    def count(self, steps: slice, posterior: Floats) -> None:
        index = self.data.observations[steps].astype(np.int32, "C", copy=False)
        count_emissions(posterior, self.tables.first_row, index, self._counts, self.tables.width)


class _Patterns(_Symbols):
    """A row of the table for each combination of symbols that occurs, so that a step takes one look-up."""

    def __init__(self, tables: Tables, data: Patterns) -> None:
        super().__init__(tables, data)
        # The rows of B that make up each pattern. The first pattern has nothing but missing symbols.
        self.rows_of_pattern = tables.first_row + np.vstack([np.full(data.patterns.shape[1], MISSING), data.patterns])
        self.table = tables.pad(tables.B[self.rows_of_pattern, : tables.n].prod(axis=1), 0)
        self.by_pattern = np.zeros(self.table.shape)

    def rows(self, window: Window, logs: bool) -> EvidenceTable:
        table = self.tables.log_B[self.rows_of_pattern].sum(axis=1) if logs else self.table
        return EvidenceTable(table, (1,), super().rows(window, logs).indices)

    def count(self, steps: slice, posterior: Floats) -> None:
        count_emissions(posterior, (1,), self.data.observations[steps], self.by_pattern, self.tables.width)

    def statistics(self) -> list[Any]:
        rows = self.rows_of_pattern.astype(np.int32)
        count_emissions(self.by_pattern, np.zeros(rows.shape[1], int), rows, self._counts, self.tables.width)
        return super().statistics()


class _Computed(Evidence):
    """A row of the table for each step, shifted so that the likeliest state has 1."""

    def __init__(self, tables: Tables, data: Sequences) -> None:
        super().__init__(tables, data)
        self.table, self.shifts = np.empty((0, tables.padded)), np.empty(0)

    @abstractmethod
    def _fill(self, steps: slice) -> None:
        """Write these steps' log-likelihoods, less their `shifts`, into the first rows of `table`."""

    def _log_base(self, window: Window) -> Floats | float:
        """The term of each step's log-likelihood that all states share."""
        return 0

    def rows(self, window: Window, logs: bool) -> EvidenceTable:
        # The rows in use are rounded up to whole vectors of cells.
        size = -(-window.size // WIDEST) * WIDEST
        if size > len(self.table):
            self.table, self.shifts = aligned(size, self.tables.padded), np.empty(size)
        self._fill(window.steps)
        if window.continues:
            self.table[0] = self.tables.log_B[0]
        if not logs:
            kernels.exponentiate(self.table[:size].ravel())
        return EvidenceTable(self.table, (0,), _each_step(len(self.table)))

    def log_factors(self, window: Window) -> Floats:
        factors = self.shifts[: window.size] + self._log_base(window)
        factors[: window.continues] = 0
        return factors


class _Numbers(_Computed):
    """Some channels are numeric, and all are in the kernels."""

    def _arguments(self, steps: slice) -> tuple[Floats, FirstRows, Floats]:
        return self.tables.forms, self.tables.first_row, np.ascontiguousarray(self.data.observations[steps])

    def _fill(self, steps: slice) -> None:
        tables = self.tables
        kernels.shifted_log_likelihoods(tables.log_B, *self._arguments(steps), self.table, self.shifts, tables.width)

    def _log_base(self, window: Window) -> Floats | float:
        columns = self.tables.hmm.by_channel(self.data.observations[window.steps])
        bases = (channel.log_base(column) for channel, column in columns if isinstance(channel, QuadraticFamily))
        return sum(base for base in bases if base is not None)

    def along(self, window: Window, path: Ints) -> Floats:
        logs = np.empty(window.size)
        kernels.along_path(self.tables.log_B, *self._arguments(window.steps), path, logs)
        logs += self._log_base(window)
        logs[: window.continues] = 0
        return logs

    def count(self, steps: slice, posterior: Floats) -> None:
        kernels.add_statistics(posterior, *self._arguments(steps), self._sums, self._counts, self.tables.width)


class _General(_Numbers):
    """Some channels are asked for their log-likelihoods and their statistics. The kernels do any others."""

    def __init__(self, tables: Tables, data: Sequences) -> None:
        super().__init__(tables, data)
        self.gathered: dict[Numeric, Any] = {}

    def _arguments(self, steps: slice) -> tuple[Floats, FirstRows, Floats]:
        return self.tables.forms, self.tables.first_row, self.data.observations[steps].take(self.tables.columns, axis=1)

    def _fill(self, steps: slice) -> None:
        tables, observations = self.tables, self.data.observations[steps]
        if tables.channels:
            super()._fill(steps)
        # A window may be a whole long sequence. In pieces, what the channels allocate stays in the cache.
        size = max(FEWEST_STEPS, WINDOW_CELLS // tables.padded)
        for first in range(0, len(observations), size):
            logs = tables.asked_log_likelihoods(observations[first : first + size])
            table, shifts = self.table[first : first + len(logs)], self.shifts[first : first + len(logs)]
            if tables.channels:
                logs += table[:, : tables.n] + shifts[:, None]
            kernels.shift_given(logs, table, shifts, tables.width)

    def along(self, window: Window, path: Ints) -> Floats:
        logs = self.tables.asked_log_likelihoods(self.data.observations[window.steps])[np.arange(window.size), path]
        logs[: window.continues] = 0
        return logs + super().along(window, path) if self.tables.channels else logs

    def count(self, steps: slice, posterior: Floats) -> None:
        if self.tables.channels:
            super().count(steps, posterior)
        for channel, observed in self.tables.asked(self.data.observations[steps]):
            found = channel.weighted_statistics(observed, posterior[:, : self.tables.n])
            self.gathered[channel] = self.gathered[channel] + found if channel in self.gathered else found

    def statistics(self) -> list[Any]:
        of_kernels = dict(zip(self.tables.channels, super().statistics(), strict=True))
        return [(of_kernels | self.gathered)[channel] for channel in self.tables.hmm.channels]


class _Given(_Computed):
    """The log-likelihoods come from a model outside hmmcos."""

    def _fill(self, steps: slice) -> None:
        kernels.shift_given(self.data.observations[steps], self.table, self.shifts, self.tables.width)

    def along(self, window: Window, path: Ints) -> Floats:
        logs = self.data.observations[window.steps][np.arange(window.size), path]
        logs[: window.continues] = 0
        return logs


@lru_cache(maxsize=4)
def _each_step(size: int) -> Ints:
    return np.arange(size, dtype=np.int32)[:, None].copy()


def evidence_of(hmm: HMM, data: Sequences) -> Evidence:
    """The kind of evidence that suits this model and this data."""
    tables = tables_for(hmm)
    if isinstance(data, Patterns):
        return _Patterns(tables, data)
    if isinstance(data, LogLikelihoods):
        return _Given(tables, data)
    if len(tables.matrices) == len(hmm.channels):
        return _Symbols(tables, data)
    if tables.asks:
        return _General(tables, data)
    return _Numbers(tables, data)
