"""A closed form that includes the transitions. It is a heuristic, not a theorem (docs/methods.md)."""

import math

import numpy as np

from hmmcos.accuracy.monte_carlo.rare_states import occupancy
from hmmcos.accuracy.predictors.each_position_alone import each_position_alone
from hmmcos.model.hmm import HMM


def switching(hmm: HMM, length: int) -> float:
    """Between the error of deciding each position alone and that of misplacing each switch of state."""
    alone = each_position_alone(hmm, length).error_rate
    shares, apart = occupancy(hmm, length), ~np.eye(len(hmm.states), dtype=bool)
    # Switches per step between each two states: if the chain had no memory, and as it is. The ends count as one.
    memoryless = np.outer(shares, shares)[apart]
    switches = (1 - 1 / length) * (shares[:, None] * hmm.transition)[apart] + memoryless / length
    if not alone or not memoryless.any():
        return 1 - alone
    forgetting = min(1, switches.sum() / memoryless.sum())
    # A switch is misplaced by about c^2 / (1 - c^2) steps; the floor stands for "without end" where c is 1.
    alike = np.asarray(math.prod(channel.overlaps() for channel in hmm.channels))[apart] ** 2
    misplaced = (switches * alike / np.maximum(1 - alike, 1e-100)).sum()
    return float(1 - alone * (forgetting + (1 - forgetting) * misplaced / (misplaced + alone)))
