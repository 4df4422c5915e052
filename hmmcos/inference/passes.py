"""The forward and backward passes over one window: on scaled probabilities, and on logarithms."""

from functools import cached_property

import numpy as np

from hmmcos.arrays import Floats
from hmmcos.inference.evidence import Evidence
from hmmcos.inference.lanes import aligned
from hmmcos.inference.windows import Window
from hmmcos.kernels import forward_backward as scaled
from hmmcos.kernels import log_space

# Above this, a transition from a state that has not sunk cannot underflow to 0.
SAFE_FROM_UNDERFLOW = 1e-100


class Scaled:
    """The tables are reused from window to window. With `size` 2, only the latest rows are kept."""

    def __init__(self, evidence: Evidence, size: int, replacement: float = 0.0, keep_filtered: bool = False) -> None:
        self.evidence, self.tables, self.replacement = evidence, evidence.tables, replacement
        self.start, transitions = self.tables.start, self.tables.transitions
        self.is_always_safe = transitions.rarest >= scaled.ALWAYS_SAFE_TRANSITION
        exact = self.is_always_safe or (
            evidence.zero_is_impossible and transitions.rarest_possible > SAFE_FROM_UNDERFLOW
        )
        self.zero = 0.0 if exact else -1.0
        # Whether a state has sunk that might have mattered.
        self.in_doubt = False
        buffers = aligned(2 + keep_filtered, size, self.tables.padded)
        self.predicted, self.filtered, self.posterior = buffers[0], buffers[1], buffers[-1]
        self.ranked = aligned(self.tables.padded)

    def forward(self, window: Window, start: Floats) -> Floats:
        """Each sequence's log-likelihood, but for the evidence's factors; NaN where scaling gave up."""
        log_likelihood = np.empty(len(window.offsets) - 1)
        model = *self.tables.transitions.probabilities, self.ranked, *self.evidence.rows(window, logs=False)
        results = self.predicted, self.filtered, log_likelihood
        sank = scaled.forward(*model, window.offsets, start, self.zero, self.replacement, *results, self.tables.width)
        self.in_doubt |= sank and not self.is_always_safe
        return log_likelihood

    def start_at(self, step: int) -> Floats:
        """The start of a window that begins on this step of the last one."""
        return self.filtered[step % len(self.filtered)].copy()

    def smooth(self, window: Window, last: Floats | None, counting: bool = False) -> Floats:
        """`last` is the posterior of the window's last step, unless the sequence ends there."""
        transitions, size = self.tables.transitions, window.size
        if last is not None:
            self.filtered[size - 1] = last
        results = self.predicted, self.filtered, self.posterior
        scaled.smooth(*transitions.reversed.probabilities, self.ranked, window.offsets, *results, self.tables.width)
        if counting:
            transitions.count(self.filtered, self.predicted[:size], self.counts)
        return self.posterior[:size]

    def filter(self, window: Window) -> Floats:
        scaled.normalise(self.filtered, self.posterior[: window.size], self.tables.width)
        return self.posterior[: window.size]

    def look_ahead(self, window: Window, posterior: Floats) -> float:
        """Lengthen the lag of these posteriors by one, and return the largest change."""
        model = *self.tables.transitions.reversed.probabilities, self.ranked
        results = self.predicted, self.filtered, posterior, aligned(1, self.tables.padded)
        return scaled.look_ahead(*model, window.offsets, *results, self.tables.width)

    @cached_property
    def counts(self) -> Floats:
        return self.tables.transitions.blank_counts()


class Logarithmic:
    """The same passes: slower, but right however far a state sinks. Expected transitions go to `expected`."""

    def __init__(self, evidence: Evidence, size: int, expected: Floats | None = None, backwards: bool = False) -> None:
        self.evidence, self.tables, self.expected = evidence, evidence.tables, expected
        self.start, transitions = self.tables.log_start, self.tables.transitions
        self.moves = (transitions.reversed if backwards else transitions).moves
        self.predicted, self.filtered = np.empty((2, size, self.tables.n))
        self.log_steps, self.row = np.empty(size), np.empty(self.tables.n)

    def forward(self, window: Window, start: Floats) -> Floats:
        results = self.predicted, self.filtered, self.log_steps
        log_space.forward(self.moves, *self.evidence.rows(window, logs=True), window.offsets, start, *results, self.row)
        return np.add.reduceat(self.log_steps[: window.size], window.offsets[:-1])

    def start_at(self, step: int) -> Floats:
        return self.filtered[step].copy()

    def smooth(self, window: Window, last: Floats | None, counting: bool = False) -> Floats:
        posterior = self.filter(window)
        if last is not None:
            posterior[-1] = last
        expected = self.expected if counting else None
        log_space.smooth(self.moves, window.offsets, self.predicted, self.filtered, posterior, expected, self.row)
        return posterior

    def filter(self, window: Window) -> Floats:
        return self.tables.pad(np.exp(self.filtered[: window.size]), 0)

    def look_ahead(self, window: Window, posterior: Floats) -> float:
        before = posterior.copy()
        log_space.look_ahead(self.moves, window.offsets, self.predicted, self.filtered, posterior, self.row)
        return float(np.abs(posterior - before).max())


Passes = Scaled | Logarithmic
