"""Numbers of a model that are given by name, so that a study can vary them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from hmmcos.arrays import Floats
from hmmcos.errors import ModelError

REST = "rest"
ROUNDING = 3e-16


@dataclass(frozen=True)
class Template:
    """One part of a model as its file has it: `initial`, `transition` or `stay`, or a parameter of a channel.

    `cells` tells where each name, or `rest`, stands in the flattened `numbers`, which hold 0 there.
    """

    part: str
    numbers: Floats
    cells: Mapping[str, list[int]]
    channel: int | None = None
    holds_weights: bool = False

    def filled(self, parameters: Mapping[str, float]) -> Floats:
        if not self.cells:
            return self.numbers
        values = self.numbers.copy()
        for name in self.cells.keys() - {REST}:
            values.flat[self.cells[name]] = parameters[name]
        rows = values.reshape(-1, values.shape[-1])
        row_of, column_of = np.divmod(np.array(self.cells.get(REST, []), int), rows.shape[1])
        shares = {row: self._share(rows, row, count) for row, count in enumerate(np.bincount(row_of).tolist()) if count}
        rows[row_of, column_of] = [shares[row] for row in row_of.tolist()]
        return values

    def _share(self, rows: Floats, row: int, count: int) -> float:
        """What each `rest` of a row gets: the very float that typing it gives, though 1 - 0.07 is not 0.93."""
        total = math.fsum(rows[row].clip(0, 1e300))
        if not total <= 1 + ROUNDING:
            name = f"{self.part} row {row + 1}" if self.numbers.ndim == 2 else self.part
            raise ModelError(f"{name} sums to {total:.15g} without `rest`, which is over 1", self.part, row)
        share = (1 - total) / count
        simple = float(Fraction(share).limit_denominator(10**7))
        return simple if abs(simple - share) * count <= ROUNDING else share
