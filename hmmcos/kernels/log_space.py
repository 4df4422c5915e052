"""Forward-backward on logarithms: slower, but right however far a state sinks.

The possible transitions come as a list, in which moves into[j] up to into[j + 1] lead to state j. Sums are
taken on plain probabilities, and term by term in logs only for a state that has sunk.
"""

import numpy as np

from hmmcos.arrays import Floats, Ints
from hmmcos.kernels.compiler import inlined, kernel
from hmmcos.kernels.layout import FirstRows

Moves = tuple[Ints, Ints, Floats, Floats]
SUNK = 1e-280
LOG_SUNK = np.log(SUNK)


@inlined
def log_add(a: float, b: float) -> float:
    high, low = (a, b) if a > b else (b, a)
    return high + np.log1p(np.exp(low - high)) if low > high - 40 else high


@inlined
def exp(x: float) -> float:
    """Subnormal results take a slow path in the C library, and are negligible beside SUNK."""
    return np.exp(x) if x > -700 else 0.0


@kernel
def forward(
    moves: Moves,
    log_B: Floats,
    first_row: FirstRows,
    index: Ints,
    offsets: Ints,
    log_start: Floats,
    predicted: Floats,
    filtered: Floats,
    log_steps: Floats,
    plain: Floats,
) -> None:
    """Fill the log tables, each filtered row normalised, and log P(observation t | those before it).

    From an impossible step on, everything is -inf. `plain` is scratch space for one row.
    """
    (into, sources, chances, log_chances), n = moves, len(plain)
    for s in range(len(offsets) - 1):
        for t in range(offsets[s], offsets[s + 1]):
            top = -np.inf
            for j in range(n):
                prior = log_start[j]
                if t > offsets[s]:
                    total = 0.0
                    for move in range(into[j], into[j + 1]):
                        total += plain[sources[move]] * chances[move]
                    if total > SUNK:
                        prior = np.log(total)
                    else:
                        prior = -np.inf
                        for move in range(into[j], into[j + 1]):
                            prior = log_add(prior, filtered[t - 1, sources[move]] + log_chances[move])
                predicted[t, j] = filtered[t, j] = prior
                for c in range(len(first_row)):
                    filtered[t, j] += log_B[first_row[c] + index[t, c], j]
                top = max(top, filtered[t, j])
            mass = 0.0
            for j in range(n):
                plain[j] = exp(filtered[t, j] - top) if top > -np.inf else 0.0
                mass += plain[j]
            log_steps[t] = top + np.log(mass)
            if mass > 0:
                for j in range(n):
                    filtered[t, j] -= log_steps[t]
                    plain[j] /= mass


@inlined
def step_back(
    moves: Moves,
    predicted: Floats,
    filtered: Floats,
    posterior: Floats,
    t: int,
    transitions: Floats | None,
    plain: Floats,
) -> None:
    """Make posterior[t - 1] from posterior[t], and add to the expected transitions."""
    into, sources, chances, log_chances = moves
    for i in range(len(plain)):
        plain[i], posterior[t - 1, i] = exp(filtered[t - 1, i]), 0.0
    for j in range(len(plain)):
        if posterior[t, j] == 0:
            continue
        sunk = predicted[t, j] <= LOG_SUNK
        weight = 0.0 if sunk else posterior[t, j] * np.exp(-predicted[t, j])
        for move in range(into[j], into[j + 1]):
            i = sources[move]
            xi = plain[i] * (chances[move] * weight)
            if sunk:
                xi = posterior[t, j] * exp(filtered[t - 1, i] + log_chances[move] - predicted[t, j])
            posterior[t - 1, i] = min(posterior[t - 1, i] + xi, 1.0)
            if transitions is not None:
                transitions[i, j] += xi


@kernel
def smooth(
    moves: Moves,
    offsets: Ints,
    predicted: Floats,
    filtered: Floats,
    posterior: Floats,
    transitions: Floats | None,
    plain: Floats,
) -> None:
    """Fill `posterior` backwards from each sequence's last row of it."""
    for s in range(len(offsets) - 1):
        for t in range(offsets[s + 1] - 1, offsets[s], -1):
            step_back(moves, predicted, filtered, posterior, t, transitions, plain)


@kernel
def look_ahead(
    moves: Moves, offsets: Ints, predicted: Floats, filtered: Floats, posterior: Floats, plain: Floats
) -> None:
    """Turn the posteriors at one lag into those at the next: the same steps, taken first to last."""
    for s in range(len(offsets) - 1):
        for t in range(offsets[s] + 1, offsets[s + 1]):
            step_back(moves, predicted, filtered, posterior, t, None, plain)
