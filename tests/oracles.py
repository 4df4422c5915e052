"""Slow, plain answers that share no code with the package."""

import itertools
import math
import statistics

import numpy as np

from hmmcos import HMM, Channel

M = HMM([0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], [[0.8, 0.2], [0.3, 0.7]], states="XY", symbols="ab")
CASINO = HMM([0.5, 0.5], [[0.95, 0.05], [0.1, 0.9]], [[1 / 6] * 6, [0.1] * 5 + [0.5]])


def coarse_rows(random, rows, columns):
    """Small whole-number weights, so that zeros, ties and unreachable states are common."""
    weights = random.integers(0, 3, (rows, columns)).astype(float)
    weights[weights.sum(axis=1) == 0, random.integers(columns)] = 1
    return weights / weights.sum(axis=1, keepdims=True)


def coarse_model(seed, n=None, m=None):
    random = np.random.default_rng(seed)
    n, m = n or random.integers(2, 5), m or random.integers(2, 4)
    return HMM(coarse_rows(random, 1, n)[0], coarse_rows(random, n, n), coarse_rows(random, n, m))


def dense_model(seed, n, m, stay=0.0):
    random = np.random.default_rng(seed)
    transition = stay * np.eye(n) + (1 - stay) * random.dirichlet(np.ones(n), n)
    return HMM(random.dirichlet(np.ones(n)), transition, random.dirichlet(np.ones(m), n))


def with_channels(hmm, *emissions):
    channels = [Channel(f"c{i}", emission) for i, emission in enumerate(emissions)]
    return HMM(hmm.initial, hmm.transition, channels=channels)


def factors(hmm, path, x):
    moves = [hmm.transition[i, j] for i, j in itertools.pairwise(path)]
    return [hmm.initial[path[0]], *moves, *(hmm.emission[i, k] for i, k in zip(path, x, strict=True) if k is not None)]


def joint(hmm, x):
    """P(path, x) for every path; None in x is a missing observation."""
    paths = itertools.product(range(len(hmm.states)), repeat=len(x))
    return {path: math.prod(factors(hmm, path, x)) for path in paths}


def best_path(hmm, x):
    """By rounded scores. The lowest state wins at the end and at each step back: the least reversed path."""

    def score(path):
        return sum(round(math.log(p) * 2**32) if p else -math.inf for p in factors(hmm, path, x))

    return min(joint(hmm, x), key=lambda path: (-score(path), path[::-1]))


def posteriors(hmm, x):
    return marginals(joint(hmm, x), len(hmm.states))


def accuracy(hmm, length, decode=None):
    """The expected share of right positions, over every sequence and every path."""
    total = 0.0
    for x in itertools.product(range(len(hmm.symbols)), repeat=length):
        paths = joint(hmm, x)
        if any(paths.values()):
            decoded = decode(x) if decode else best_path(hmm, x)
            total += sum(p * np.equal(path, decoded).mean() for path, p in paths.items())
    return total


def log_forward_backward(hmm, x):
    """The textbook recursions in log space, for sequences too long to enumerate."""
    with np.errstate(divide="ignore"):
        start, moves, emission = np.log(hmm.initial), np.log(hmm.transition), np.log(hmm.emission)
    alpha, beta = np.zeros((2, len(x), len(start)))
    alpha[0] = start + emission[:, x[0]]
    for t in range(1, len(x)):
        alpha[t] = np.logaddexp.reduce(alpha[t - 1, :, None] + moves, axis=0) + emission[:, x[t]]
        beta[-t - 1] = np.logaddexp.reduce(moves + emission[:, x[-t]] + beta[-t], axis=1)
    return alpha, beta, np.logaddexp.reduce(alpha[-1])


def plain_viterbi(hmm, x):
    with np.errstate(divide="ignore"):
        start, moves, emission = (np.round(np.log(p) * 2**32) for p in (hmm.initial, hmm.transition, hmm.emission))
    score, pointers = start + emission[:, x[0]], []
    for k in x[1:]:
        candidates = (score - score.max())[:, None] + moves
        pointers.append(candidates.argmax(axis=0))
        score = candidates.max(axis=0) + emission[:, k]
    path = [score.argmax()]
    for step in reversed(pointers):
        path.append(step[path[-1]])
    return path[::-1]


def density(channel, state, x):
    """From the textbook formulas; None or NaN is missing."""
    if channel.family == "multivariate":
        seen = [j for j, value in enumerate(x) if value is not None and value == value]
        gap = np.array([x[j] for j in seen]) - channel.mean[state, seen]
        covariance = channel.covariance[state][np.ix_(seen, seen)]
        return math.exp(-gap @ np.linalg.solve(covariance, gap) / 2) / np.linalg.det(2 * math.pi * covariance) ** 0.5
    if x is None or x != x:
        return 1.0
    if channel.family == "gaussian":
        return statistics.NormalDist(channel.mean[state], channel.sd[state]).pdf(x)
    if channel.family == "poisson":
        return float(channel.rate[state]) ** x * math.exp(-channel.rate[state]) / math.factorial(int(x))
    if channel.family == "negative_binomial":
        mean, size = channel.mean[state], 1 / channel.dispersion[state]
        ways = math.exp(math.lgamma(x + size) - math.lgamma(size) - math.lgamma(x + 1))
        return ways * (size / (size + mean)) ** size * (mean / (size + mean)) ** x
    if channel.family == "gamma":
        mean, sd, zero = channel.mean[state], channel.sd[state], channel.zero[state]
        shape, rate = (mean / sd) ** 2, mean / sd**2
        return (1 - zero) * rate**shape * x ** (shape - 1) * math.exp(-rate * x) / math.gamma(shape) if x else zero
    if channel.family == "von_mises":
        concentration = channel.concentration[state]
        bessel = sum(((concentration / 2) ** k / math.factorial(k)) ** 2 for k in range(40))
        return math.exp(concentration * math.cos(x - channel.mean[state])) / (2 * math.pi * bessel)
    return channel.emission[state, int(x)]


def joint_of_channels(hmm, x):
    """P(path, x) for every path, where a step of x has an observation for each column."""

    def emitted(state, step):
        cells = dict(zip(hmm.column_names, step, strict=True))
        return math.prod(
            density(c, state, [cells[name] for name in c.columns] if c.is_joint else cells[c.name])
            for c in hmm.channels
        )

    table = [[emitted(i, step) for i in range(len(hmm.states))] for step in x]
    return {
        path: hmm.initial[path[0]]
        * math.prod(hmm.transition[i, j] for i, j in itertools.pairwise(path))
        * math.prod(row[i] for i, row in zip(path, table, strict=True))
        for path in itertools.product(range(len(hmm.states)), repeat=len(x))
    }


def marginals(paths, n):
    table = np.zeros((len(next(iter(paths))), n))
    for path, probability in paths.items():
        table[np.arange(len(path)), path] += probability
    return table / table[0].sum()


def sparse_model(seed, n, successors=3, ties=False):
    """A random graph, in which some states have no way in."""
    random = np.random.default_rng(seed)
    transition = np.zeros((n, n))
    for row in transition:
        row[random.choice(n, successors, replace=False)] = (
            1 / successors if ties else random.dirichlet(np.ones(successors))
        )
    return HMM("uniform", transition, coarse_rows(random, n, 3) if ties else random.dirichlet(np.ones(4), n))
