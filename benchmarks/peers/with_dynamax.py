"""dynamax's recursions, each compiled together with the log-likelihoods, the sampler or the M-step around it."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from dynamax.hidden_markov_model import hmm_filter, hmm_posterior_mode, hmm_smoother
from jax.scipy.special import digamma, gammaln, polygamma

from benchmarks.peers.job import ITERATIONS, Call, Job, parameters_of
from hmmcos import HMM

jax.config.update("jax_enable_x64", True)


def _log_likelihoods(family: str, emissions: list[jax.Array], x: jax.Array) -> jax.Array:
    if family == "categorical":
        return jnp.log(emissions[0].T)[x]
    if family == "multivariate":  # as one matrix product, which is faster than dynamax's own densities
        with jax.ensure_compile_time_eval():  # where the model is fixed, it is factorised once
            means, whitening = emissions[0], jnp.linalg.inv(jnp.linalg.cholesky(emissions[1]))
            log_volumes = jnp.linalg.slogdet(2 * jnp.pi * emissions[1])[1]
        z = jnp.einsum("iab,tb->tia", whitening, x) - jnp.einsum("iab,ib->ia", whitening, means)
        return -(log_volumes + (z * z).sum(axis=2)) / 2
    if family == "gamma":
        shape, rate = (values[:, 0] for values in emissions)
        return shape * jnp.log(rate) - gammaln(shape) + (shape - 1) * jnp.log(x) - rate * x
    logpdf = jax.scipy.stats.norm.logpdf if family == "gaussian" else jax.scipy.stats.poisson.logpmf
    return logpdf(x[:, None, :], *emissions).sum(axis=2)


def _model(hmm: HMM) -> tuple[Any, ...]:
    return jnp.array(hmm.initial), jnp.array(hmm.transition), [jnp.array(p) for p in parameters_of(hmm)]


def _e_step(family: str, model: tuple[Any, ...], x: jax.Array) -> list[jax.Array]:
    start, moves, emissions = model
    found = hmm_smoother(start, moves, _log_likelihoods(family, emissions, x))
    weights = found.smoothed_probs
    if family == "categorical":
        sums = [jax.ops.segment_sum(weights, x, emissions[0].shape[1]).T]
    elif family == "multivariate":
        sums = [weights.T @ x, jnp.einsum("ti,ta,tb->iab", weights, x, x)]
    elif family == "gamma":
        sums = [weights.T @ x, weights.T @ jnp.log(x)]
    else:
        sums = [weights.T @ x**power for power in range(1, len(emissions) + 1)]
    return [weights[0], found.trans_probs, weights.sum(axis=0)[:, None], *sums]


def _m_step(family: str, batches: list[list[jax.Array]]) -> tuple[Any, ...]:
    start, moves, steps, *sums = (sum(parts) for parts in zip(*batches, strict=True))
    means = sums[0] / steps
    if family == "multivariate":
        emissions = [means, sums[1] / steps[:, None] - means[:, None] * means[:, :, None]]
    elif family == "gamma":
        gap = jnp.log(means) - sums[1] / steps
        shape = (3 - gap + jnp.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)
        for _ in range(3):
            shape -= (jnp.log(shape) - digamma(shape) - gap) / (1 / shape - polygamma(1, shape))
        emissions = [shape, shape / means]
    else:
        emissions = [means, *(jnp.sqrt(squares / steps - means**2) for squares in sums[1:])]
    return start / start.sum(), moves / moves.sum(axis=1, keepdims=True), emissions


def contestant(job: Job) -> Call:
    """Each distinct length is one batch, which beats padding. Sorting the batches out is not timed."""
    model, family, lengths = _model(job.hmm), job.hmm.channels[0].family, job.lengths
    starts = np.cumsum(lengths) - lengths
    places = [starts[lengths == length][:, None] + np.arange(length) for length in np.unique(lengths)]
    alone = len(lengths) == 1
    batches = [jnp.array(job.x[place[0] if alone else place]) for place in places]

    if job.operation == "Baum-Welch":
        one = partial(_e_step, family)
        summed = jax.jit(
            one if alone else lambda *given: [part.sum(axis=0) for part in jax.vmap(one, (None, 0))(*given)]
        )
        maximised = jax.jit(partial(_m_step, family))

        def fitted() -> np.ndarray:
            current = model
            for _ in range(ITERATIONS):
                current = maximised([summed(current, batch) for batch in batches])
            return np.asarray(current[1])

        return fitted

    algorithm = {
        "Viterbi": hmm_posterior_mode,
        "likelihood": lambda *given: hmm_filter(*given).marginal_loglik,
        "posteriors": lambda *given: hmm_smoother(*given).smoothed_probs,
    }[job.operation]

    def of_sequence(x: jax.Array) -> jax.Array:
        return algorithm(*model[:2], _log_likelihoods(family, model[2], x))

    run = jax.jit(of_sequence if alone else jax.vmap(of_sequence))
    if alone:
        return lambda: np.asarray(run(batches[0]))
    if job.operation == "likelihood":
        return lambda: sum(np.asarray(found).sum() for found in [run(batch) for batch in batches])

    def paths() -> np.ndarray:
        path = np.empty(len(job.x), np.int64)
        for place, found in zip(places, [run(batch) for batch in batches], strict=True):
            path[place] = found
        return path

    return paths


def trials(hmm: HMM, count: int, length: int) -> Call:
    (start, moves, emissions), family = _model(hmm), hmm.channels[0].family
    rows = jnp.vstack([moves, start]).cumsum(axis=1)[:, :-1]

    def emitted(key: jax.Array, states: jax.Array) -> jax.Array:
        if family == "gaussian":
            return emissions[0][states] + emissions[1][states] * jax.random.normal(
                key, (count, length, len(hmm.channels))
            )
        if family == "multivariate":
            normals = jax.random.normal(key, (count, length, len(hmm.column_names)))
            factors = jnp.array(np.linalg.cholesky(emissions[1]))[states]
            return emissions[0][states] + (factors * normals[:, :, None]).sum(axis=3)
        if family == "gamma":
            return jax.random.gamma(key, emissions[0][states]) / emissions[1][states]
        if family == "poisson":
            return jax.random.poisson(key, emissions[0][states])
        return (emissions[0].cumsum(axis=1)[states, :-1] < jax.random.uniform(key, (count, length, 1))).sum(axis=2)

    def walk(draws: jax.Array) -> jax.Array:
        return jax.lax.scan(lambda state, u: ((rows[state] < u).sum(),) * 2, len(start), draws)[1]

    @jax.jit
    def run(first: jax.Array, second: jax.Array) -> jax.Array:
        states = jax.vmap(walk)(jax.random.uniform(first, (count, length)))
        decode = jax.vmap(lambda x: hmm_posterior_mode(start, moves, _log_likelihoods(family, emissions, x)))
        return (decode(emitted(second, states)) == states).mean()

    return lambda: float(run(jax.random.key(0), jax.random.key(1)))
