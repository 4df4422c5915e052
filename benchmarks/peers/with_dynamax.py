"""dynamax's recursions, each compiled together with the log-likelihoods, the sampler or the M-step around it."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from dynamax.hidden_markov_model import hmm_filter, hmm_posterior_mode, hmm_smoother

from benchmarks.peers.job import ITERATIONS, Call, Job, parameters_of
from hmmcos import HMM

jax.config.update("jax_enable_x64", True)


def _log_likelihoods(family: str, emissions: list[jax.Array], x: jax.Array) -> jax.Array:
    if family == "categorical":
        return jnp.log(emissions[0].T)[x]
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
    else:
        sums = [weights.T @ x**power for power in range(1, len(emissions) + 1)]
    return [weights[0], found.trans_probs, weights.sum(axis=0)[:, None], *sums]


def _m_step(batches: list[list[jax.Array]]) -> tuple[Any, ...]:
    start, moves, steps, *sums = (sum(parts) for parts in zip(*batches, strict=True))
    means = sums[0] / steps
    sds = [jnp.sqrt(squares / steps - means**2) for squares in sums[1:]]
    return start / start.sum(), moves / moves.sum(axis=1, keepdims=True), [means, *sds]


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
        maximised = jax.jit(_m_step)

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
