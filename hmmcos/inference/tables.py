"""A model laid out as the kernels read it."""

from functools import cached_property, lru_cache

import numpy as np

from hmmcos.arrays import Floats, log
from hmmcos.inference.lanes import Lanes, on_grid
from hmmcos.inference.transitions import Transitions
from hmmcos.kernels.evidence import NUMERIC
from hmmcos.kernels.layout import FirstRows
from hmmcos.model.emissions.categorical import Channel
from hmmcos.model.emissions.numeric import Numeric
from hmmcos.model.hmm import HMM


class Tables(Lanes):
    """Each table is built when first used.

    B stacks the categorical channels, one row per symbol. Symbol k of channel c is row `first_row[c] + k`. Row 0, and
    the row before each channel's first, hold ones, which is how a missing symbol (-1) drops out.
    """

    def __init__(self, hmm: HMM) -> None:
        super().__init__(len(hmm.states))
        self.hmm, self.transitions = hmm, Transitions(hmm.transition, Lanes(self.n))
        self.matrices = [channel.emission for channel in hmm.channels if isinstance(channel, Channel)]

    @cached_property
    def start(self) -> Floats:
        return self.pad(self.hmm.initial, 0)

    @cached_property
    def log_start(self) -> Floats:
        return log(self.start)

    @cached_property
    def start_scores(self) -> Floats:
        return on_grid(self.log_start)

    @property
    def stacked(self) -> Floats:
        """B without its padding."""
        ones = np.ones((1, self.n))
        return np.concatenate([rows for matrix in self.matrices for rows in (ones, matrix.T)] or [ones])

    @cached_property
    def B(self) -> Floats:
        return self.pad(self.stacked, 0)

    @cached_property
    def log_B(self) -> Floats:
        return self.pad(log(self.B[:, : self.n]), -np.inf)

    @cached_property
    def first_row(self) -> FirstRows:
        rows, free = [], 1
        for channel in self.hmm.channels:
            rows.append(free if isinstance(channel, Channel) else NUMERIC)
            free += channel.width + 1 if isinstance(channel, Channel) else 0
        return (rows[0],) if len(rows) == 1 else np.array(rows)

    @cached_property
    def forms(self) -> Floats:
        """forms[c] is a numeric channel's quadratic."""
        blank = np.zeros((4, self.n))
        return self.pad(np.array([c.quadratic() if isinstance(c, Numeric) else blank for c in self.hmm.channels]), 0)

    @cached_property
    def rarest_symbols(self) -> float:
        """No possible combination of symbols is less likely than this."""
        return float(np.prod([matrix.min() or matrix[matrix > 0].min() for matrix in self.matrices]))


@lru_cache(maxsize=8)
def tables_for(hmm: HMM) -> Tables:
    return Tables(hmm)
