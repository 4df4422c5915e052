"""Random numbers for the families that draw their own observations.

Each step has a key, and its numbers depend on nothing else, so a trial is the same in any block, thread or machine.
"""

from collections.abc import Callable

import numpy as np

from hmmcos.arrays import Flags, Floats, Ints, Observations


class Noise:
    """Each call gives fresh numbers, in the shape of the keys."""

    def __init__(self, keys: Observations, stream: int = 0) -> None:
        self._keys, self._stream = np.ascontiguousarray(keys, np.int64), stream

    def uniform(self) -> Floats:
        """Between 0 and 1, and never either."""
        return self._drawn(normal=False)

    def normal(self) -> Floats:
        return self._drawn(normal=True)

    def _drawn(self, normal: bool) -> Floats:
        from hmmcos.kernels.sampling import from_keys

        self._stream += 2
        numbers = np.empty(self._keys.shape)
        from_keys(self._keys.ravel(), self._stream, normal, numbers.ravel())
        return numbers

    def until_accepted(self, propose: Callable[[Ints, "Noise"], tuple[Floats, Flags]]) -> Floats:
        """Rejection sampling. For the steps that still lack a value, `propose` gives one and whether it is accepted."""
        keys = (self.uniform() * 2**53).astype(np.int64)
        values, steps, stream = np.empty(len(keys)), np.arange(len(keys)), 0
        while len(steps):
            noise = Noise(keys[steps], stream)
            values[steps], accepted = propose(steps, noise)
            steps, stream = steps[~accepted], noise._stream
        return values
