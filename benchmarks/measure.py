"""Timing, models and tables for every section."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hmmcos import HMM, Gamma, Gaussian, Multivariate, Poisson

ROOT = Path(__file__).parent.parent
HMMCOS = [shutil.which("hmmcos", path=Path(sys.executable).parent) or "hmmcos"]

# A child's peak memory starts at its parent's, so a bare interpreter goes between.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Timed(NamedTuple):
    seconds: float
    answer: Any


class Usage(NamedTuple):
    seconds: float
    megabytes: float


def timed(function: Callable[[], Any], patience: float = 0.5) -> Timed:
    """The best of at least three calls, after one that may compile."""
    answer, times = function(), []
    while len(times) < 3 or (sum(times) < patience and len(times) < 200):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return Timed(min(times), answer)


def process(*command: object, runs: int = 3, **environment: str) -> Usage:
    """The quickest of some runs of a whole process."""
    launch = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)]
    environment["PYTHONDONTWRITEBYTECODE"] = ""  # an installed package has its bytecode
    outputs = (subprocess.check_output(launch, env=os.environ | environment, cwd=ROOT) for _ in range(runs))
    seconds, peak = min(tuple(map(float, output.split())) for output in outputs)
    return Usage(seconds, peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024))


def random_model(states: int, symbols: int, stay: float = 0.5, band: int | None = None) -> HMM:
    random = np.random.default_rng([states, symbols])
    transition = stay * np.eye(states) + (1 - stay) * random.dirichlet(np.ones(states), states)
    if band:
        transition = np.triu(np.tril(transition, band), -band)
    emission = random.dirichlet(np.ones(symbols), states)
    return HMM(random.dirichlet(np.ones(states)), transition / transition.sum(axis=1, keepdims=True), emission)


def numeric_model(states: int, channels: int, family: str) -> HMM:
    random, chain = np.random.default_rng([states, channels]), random_model(states, 2, stay=0.8)
    if family == "Multivariate":  # the states overlap however many columns there are, so that decoding is not trivial
        mixing = np.eye(channels) + random.normal(0, 0.5 / channels, (states, channels, channels))
        means, names = random.normal(0, channels**-0.5, (states, channels)), [f"c{c}" for c in range(channels)]
        return chain.replace(channels=[Multivariate("c", names, means, mixing @ mixing.swapaxes(1, 2))])

    def channel(name: str) -> Gamma | Gaussian | Poisson:
        if family == "Gamma":
            return Gamma(name, random.uniform(1, 10, states), random.uniform(1, 3, states))
        if family == "Poisson":
            return Poisson(name, random.uniform(1, 20, states))
        return Gaussian(name, random.normal(0, 1, states), random.uniform(0.7, 1.5, states))

    return chain.replace(channels=[channel(f"c{c}") for c in range(channels)])


def graph_model(successors: np.ndarray, shuffled: bool = False) -> HMM:
    """State i moves only to the states in row i."""
    n, random = len(successors), np.random.default_rng(successors.shape)
    transition = np.zeros((n, n))
    np.add.at(transition, (np.arange(n)[:, None], successors), random.dirichlet(np.full(successors.shape[1], 3), n))
    hmm = HMM("uniform", transition, random.dirichlet(np.full(4, 2), n))
    return hmm.reordered(random.permutation(n).tolist()) if shuffled else hmm


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}" if value >= 10 else f"{value:#.2g}"


def ratio(value: float) -> str:
    return f"{figure(value)}x"


def table(title: str, headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n### {title}\n\n| {' | '.join(headers)} |\n|---|{'--:|' * (len(headers) - 1)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
