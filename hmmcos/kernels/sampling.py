"""Sampling through alias tables, with a trial in each lane.

Random numbers are SplitMix64 (Steele, Lea and Flood, 2014), whose k-th output is a function of its seed
and k. Output i of the run's key seeds trial i, so a trial is the same in any lane, thread or machine.
"""

import math

from hmmcos.arrays import Flags, Floats, Ints, Observations
from hmmcos.kernels.compiler import inlined, kernel
from hmmcos.kernels.layout import FLAT, ONE
from hmmcos.kernels.simd import (
    Vector,
    Width,
    any_lane,
    exp,
    gather,
    load,
    log,
    maximum,
    sin,
    splat,
    sqrt,
    store,
    to_float,
    to_int,
    where,
)

# SplitMix64's constants, as signed 64-bit numbers.
GAMMA = 0x9E3779B97F4A7C15 - 2**64
FIRST_MULTIPLIER = 0xBF58476D1CE4E5B9 - 2**64
SECOND_MULTIPLIER = 0x94D049BB133111EB - 2**64

# An alias entry holds a 40-bit threshold above a 24-bit outcome.
OUTCOME_BITS = 24
OUTCOME_MASK = 2**OUTCOME_BITS - 1
THRESHOLDS = 2.0 ** (64 - OUTCOME_BITS)

KEYS = -1


@kernel
def build_aliases(shares: Floats, table: Ints) -> None:
    """Walker's alias tables, one row per distribution. `shares` has mean 1 in each row, and is used up."""
    size = shares.shape[1]
    for row in range(shares.shape[0]):
        largest = 0
        for k in range(size):
            if shares[row, k] > shares[row, largest]:
                largest = k
        # What rounding leaves unpaired is full, or else goes to an outcome that is certainly possible.
        for k in range(size):
            table[row, k] = k if shares[row, k] > 0.5 else largest
        donor = 0
        for k in range(size):
            short = k
            # A donor that runs short behind the sweep is filled at once, since the sweep will not return.
            while short <= k and 0 <= shares[row, short] < 1:
                while donor < size and shares[row, donor] < 1:
                    donor += 1
                if donor == size:
                    break
                table[row, short] = int(shares[row, short] * THRESHOLDS) << OUTCOME_BITS | donor
                shares[row, donor] -= 1 - shares[row, short]
                shares[row, short] = -1
                short = donor


@inlined
def mix(z: Vector) -> Vector:
    z = (z ^ (z >> 30)) * FIRST_MULTIPLIER
    z = (z ^ (z >> 27)) * SECOND_MULTIPLIER
    return z ^ (z >> 31)


@inlined
def draw(aliases: Ints, start: int, size: int, row: Vector, counter: Vector) -> Vector:
    """An outcome from the given row of the table at `start`, whose row size is a power of two."""
    bits = mix(counter)
    column = bits & (size - 1)
    entry = gather(aliases, (start,), row * size + column)
    return where(bits >> OUTCOME_BITS < entry >> OUTCOME_BITS, column, entry & OUTCOME_MASK)


@inlined
def normals(counter: Vector) -> tuple[Vector, Vector]:
    """Box and Muller's exact method, from this output and the next. The radius has 63 bits, so reaches 9.4.

    The angle covers half a circle, and the spare bit says which. A number that goes unused costs nothing.
    """
    bits, angle = mix(counter), to_float(mix(counter + GAMMA)) * (math.pi * 2.0**-64)
    radius = sqrt(-2.0 * log((to_float(bits >> 1) + 0.5) * 2.0**-63))
    cosine = sin(math.pi / 2 - maximum(angle, 0.0 - angle))
    return radius * sin(angle), radius * where(bits & 1 == 0, cosine, 0.0 - cosine)


@inlined
def uniform(counter: Vector) -> Vector:
    """Between 0 and 1, and never either."""
    return (to_float(mix(counter) >> 12) + 0.5) * 2.0**-52


@inlined
def store_from_keys(keys: Observations, stream: int, is_normal: bool, numbers: Floats, at: int, width: Width) -> None:
    counter = mix((to_int(load(keys, (at,), width)) + 1) * GAMMA) + stream * GAMMA
    if is_normal:
        first, second = normals(counter)
        store(numbers, (0, at), first)
        store(numbers, (1, at), second)
    else:
        store(numbers, (0, at), uniform(counter))


@kernel
def from_keys(keys: Observations, stream: int, is_normal: bool, numbers: Floats) -> None:
    """Output number `stream` of the generator that each key seeds, as a row of uniform numbers or two of normal."""
    whole = len(keys) - len(keys) % len(FLAT)
    for at in range(0, whole, len(FLAT)):
        store_from_keys(keys, stream, is_normal, numbers, at, FLAT)
    for at in range(whole, len(keys)):
        store_from_keys(keys, stream, is_normal, numbers, at, ONE)


@inlined
def store_gammas(keys: Observations, stream: int, shapes: Floats, numbers: Floats, at: int, width: Width) -> None:
    """Marsaglia and Tsang's (2000) method. A shape below 1 is raised by 1, and its value shrunk."""
    seed = mix(mix((to_int(load(keys, (at,), width)) + 1) * GAMMA) + stream * GAMMA)
    shape = load(shapes, (at,), width)
    centre = where(shape < 1.0, shape + 1.0, shape) - 1 / 3
    spread, value, counter = 1.0 / sqrt(9.0 * centre), splat(0.0, width), seed + GAMMA
    while any_lane(value == 0.0):
        z = normals(counter)[0]
        root = 1.0 + z * spread
        cube = where(root < 1e-9, 1e-27, root * root * root)
        is_rejected = log(uniform(counter + GAMMA + GAMMA)) > 0.5 * z * z + centre * (1.0 - cube + log(cube))
        value = where(value == 0.0, where(is_rejected, 0.0, centre * cube), value)
        counter = counter + GAMMA + GAMMA + GAMMA
    if any_lane(shape < 1.0):
        value = where(shape < 1.0, value * exp(log(uniform(seed)) / shape), value)
    store(numbers, (at,), value)


@kernel
def gammas_from_keys(keys: Observations, stream: int, shapes: Floats, numbers: Floats) -> None:
    """Gamma numbers with a scale of 1, each from a generator that output number `stream` seeds."""
    whole = len(keys) - len(keys) % len(FLAT)
    for at in range(0, whole, len(FLAT)):
        store_gammas(keys, stream, shapes, numbers, at, FLAT)
    for at in range(whole, len(keys)):
        store_gammas(keys, stream, shapes, numbers, at, ONE)


@kernel
def sample(
    aliases: Ints,
    starts: Ints,
    sizes: Ints,
    shapes: Floats | None,
    n: int,
    key: int,
    trials: Ints,
    offsets: Ints,
    states: Ints,
    observations: Observations,
    width: Width,
) -> None:
    """Fill states[t, lane] and observations[t, channel, lane]; steps offsets[s] on belong to trials[s, :].

    Table 0 holds the transitions, with the start as row n; table 1 + c holds column c. Its size is 0 if that
    draws a normal, and KEYS if it only gets keys for `from_keys`. Where observations are floats, shapes[c] has the
    column's shift and scale in each state.
    """
    for s in range(trials.shape[0]):
        counter = mix((load(trials, (s, 0), width) + 1) * GAMMA + key)
        state = splat(n, width)
        for t in range(offsets[s], offsets[s + 1]):
            counter += GAMMA
            state = draw(aliases, 0, sizes[0], state, counter)
            store(states, (t, 0), state)
            for c in range(observations.shape[1]):
                counter += GAMMA
                if shapes is None:
                    store(observations, (t, c, 0), draw(aliases, starts[c + 1], sizes[c + 1], state, counter))
                    continue
                if sizes[c + 1] == KEYS:
                    drawn = to_float(mix(counter) >> 11)
                elif sizes[c + 1]:
                    drawn = to_float(draw(aliases, starts[c + 1], sizes[c + 1], state, counter))
                else:
                    drawn = gather(shapes, (c, 1, 0), state) * normals(counter)[0]
                    counter += GAMMA
                store(observations, (t, c, 0), gather(shapes, (c, 0, 0), state) + drawn)


@kernel
def stop(aliases: Ints, size: int, n: int, key: int, first: int, stride: int, lengths: Ints, ends: Flags) -> None:
    """Shorten the lengths of consecutive trials to where each first draws n, the end, and flag those that do.

    It walks the states that `sample` will draw, which moves its counter on by `stride` at each step.
    """
    for s in range(len(lengths)):
        counter = mix((splat(first + s, ONE) + 1) * GAMMA + key) + GAMMA
        state = splat(n, ONE)
        for t in range(lengths[s] + 1):
            state = draw(aliases, 0, size, state, counter)
            if any_lane(to_float(state) == float(n)):
                lengths[s], ends[s] = t, True
                break
            counter += stride * GAMMA
