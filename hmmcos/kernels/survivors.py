"""One step of the exact method: every prefix of observations that leaves Viterbi the same scores is one node.

A node has scores[j], mass[i] = P(its prefixes, true state i), and misses[j, i]: that probability weighted
by the number of errors on the survivor that ends in j. Edge u * m + k is node u followed by symbol k.
With that edge's back-pointers b[j], the child gets

    mass'[i']      = sum over i of mass[i] B[i, k] A[i, i']
    misses'[j, i'] = sum over i of (misses[b[j], i] + mass[i] [i != b[j]]) B[i, k] A[i, i']
"""

from collections.abc import Sized

import numpy as np

from hmmcos.arrays import Floats, Ints
from hmmcos.kernels.compiler import kernel

NO_NODE = -1
UNDECODABLE = -1
HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
# Scores are multiples of 2^-32; any that fall further behind than this hash alike.
HASH_SCALE, HASH_FLOOR = 2.0**32, -(2.0**30)


@kernel
def branch(
    scores: Floats,
    mass: Floats,
    log_A: Floats,
    log_B: Floats,
    B: Floats,
    slots: Ints,
    child_scores: Floats,
    child_weight: Floats,
    child_of: Ints,
    pointers: Ints,
    states: Sized,
) -> int:
    """Find each edge's child and back-pointers, and return the number of children.

    `slots` is a hash table of children: full of NO_NODE, and a power of two in size.
    """
    n, m, children = len(states), B.shape[0], 0
    mask = np.uint64(len(slots) - 1)
    for u in range(scores.shape[0]):
        for k in range(m):
            edge, new, weight = np.uint64(u * m + k), np.uint64(children), 0.0
            for i in range(n):
                weight += mass[u, i] * B[k, i]
            child_of[edge] = NO_NODE
            if weight == 0:
                continue
            top = -np.inf
            for j in range(n):
                best, source = -np.inf, 0
                for i in range(n):
                    candidate = scores[u, i] + log_B[k, i] + log_A[i, j]
                    best, source = (candidate, i) if candidate > best else (best, source)
                child_scores[new, j], pointers[edge, j] = best, source
                top = best if best > top else top
            if top == -np.inf:
                return UNDECODABLE
            code = np.uint64(0)
            for j in range(n):
                score = child_scores[new, j] = child_scores[new, j] - top
                code = (code + np.uint64((score if score > HASH_FLOOR else HASH_FLOOR) * -HASH_SCALE)) * HASH_MULTIPLIER
                code ^= code >> np.uint64(32)
            while True:
                child = slots[code & mask]
                if child == NO_NODE:
                    child = slots[code & mask] = children
                    child_weight[new] = 0.0
                    children += 1
                    break
                same = True
                for j in range(n):
                    same &= child_scores[np.uint64(child), j] == child_scores[new, j]
                if same:
                    break
                code += np.uint64(1)
            child_of[edge] = child
            child_weight[np.uint64(child)] += weight
    return children


@kernel
def inherit(
    mass: Floats,
    misses: Floats,
    A: Floats,
    B: Floats,
    child_of: Ints,
    pointers: Ints,
    place: Ints,
    child_mass: Floats,
    child_misses: Floats,
    scratch: Floats,
    states: Sized,
) -> None:
    """Add every edge to row place[child] of the zeroed child arrays, then move the true state one step on."""
    n, m = len(states), B.shape[0]
    for u in range(mass.shape[0]):
        for k in range(m):
            edge = np.uint64(u * m + k)
            if child_of[edge] == NO_NODE or place[np.uint64(child_of[edge])] == NO_NODE:
                continue
            v = np.uint64(place[np.uint64(child_of[edge])])
            for j in range(n):
                decoded = pointers[edge, j]
                child_mass[v, j] += mass[u, j] * B[k, j]
                for i in range(n):
                    child_misses[v, j, i] += B[k, i] * (misses[u, decoded, i] + mass[u, i] * (i != decoded))
    for child in range(child_mass.shape[0]):
        for row in range(n + 1):
            for i in range(n):
                scratch[i] = child_misses[child, row, i] if row < n else child_mass[child, i]
            for j in range(n):
                total = 0.0
                for i in range(n):
                    total += scratch[i] * A[i, j]
                if row < n:
                    child_misses[child, row, j] = total
                else:
                    child_mass[child, j] = total
