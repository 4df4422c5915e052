"""Random numbers for the families that draw their own observations.

Each step has a key, and its numbers depend on nothing else, so a trial is the same in any block, thread or machine.
"""

from collections.abc import Callable

import numpy as np

from hmmcos.arrays import Flags, Floats, Ints, Observations
from hmmcos.model.emissions.special import deviance, log_peak

LARGE_RATE = 10


class Noise:
    """Each call gives fresh numbers, in the shape of the keys."""

    def __init__(self, keys: Observations, stream: int = 0) -> None:
        self._keys, self._stream = keys, stream

    def uniform(self) -> Floats:
        """Between 0 and 1, and never either."""
        return self._drawn(self._keys, normal=False)[0]

    def normal(self) -> Floats:
        """Where a step has several keys, each of the first half gives two numbers."""
        if self._keys.ndim == 1:
            return self._drawn(self._keys, normal=True)[0]
        steps, columns = self._keys.shape
        half = (columns + 1) // 2
        return self._drawn(self._keys.T[:half], normal=True).reshape(2 * half, steps)[:columns].T

    def _drawn(self, keys: Observations, normal: bool) -> Floats:
        from hmmcos.kernels.sampling import from_keys

        self._stream += 2
        numbers = np.empty((1 + normal, keys.size))
        from_keys(keys.ravel(), self._stream, normal, numbers)
        return numbers.reshape(len(numbers), *keys.shape)

    def until_accepted(self, propose: Callable[[Ints, "Noise"], tuple[Floats, Flags]]) -> Floats:
        """Rejection sampling. For the steps that still lack a value, `propose` gives one and whether it is accepted."""
        keys = (self.uniform() * 2**53).astype(np.int64)
        values, steps, stream = np.empty(len(keys)), np.arange(len(keys)), 0
        while len(steps):
            noise = Noise(keys[steps], stream)
            values[steps], accepted = propose(steps, noise)
            steps, stream = steps[~accepted], noise._stream
        return values

    def gamma(self, shapes: Floats) -> Floats:
        """With a scale of 1."""
        from hmmcos.kernels.sampling import gammas_from_keys

        self._stream += 2
        numbers = np.empty(len(shapes))
        gammas_from_keys(self._keys, self._stream, shapes, numbers)
        return numbers

    def poisson(self, rates: Floats) -> Floats:
        """By inversion, and at large rates by Hörmann's (1993) transformed rejection."""
        is_large = rates >= LARGE_RATE
        large = rates[is_large]

        def propose(steps: Ints, noise: Noise) -> tuple[Floats, Flags]:
            rate, u = large[steps], noise.uniform() - 0.5
            b, edge = 0.931 + 2.53 * np.sqrt(rate), 0.5 - np.abs(u)
            a = 0.02483 * b - 0.059
            counts = np.floor((2 * a / edge + b) * u + rate + 0.43)
            k = counts.clip(min=1)
            logs = np.where(counts > 0, log_peak(k) - np.log(k) - k * deviance(rate / k), -rate)
            envelope = (1.1239 + 1.1328 / (b - 3.4)) / (a / edge**2 + b)
            return counts, (counts >= 0) & (np.log(noise.uniform() * envelope) < logs)

        counts = np.zeros(len(rates))
        counts[is_large] = Noise(self._keys[is_large], self._stream).until_accepted(propose)
        steps = np.flatnonzero(~is_large)
        left, chance = self.uniform()[steps], np.exp(-rates[steps])
        for count in range(1, 8 * LARGE_RATE):
            goes_on = np.flatnonzero(left > chance)
            if not len(goes_on):
                break
            steps, left = steps[goes_on], (left - chance)[goes_on]
            counts[steps], chance = count, chance[goes_on] * rates[steps] / count
        return counts
