"""Seeded families of random models."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from hmmcos.model.hmm import HMM
from hmmcos.model.scenario import CosineRule, Scenario, Setting

TRANSITION_KINDS = ("uniform", "dirichlet")


@dataclass(frozen=True)
class RandomModels:
    """`count` models for each combination of the lists. Without `symbols` the matrices are square."""

    count: int
    states: Sequence[int]
    symbols: Sequence[int] = ()
    concentration: Sequence[float] = (1.0,)
    transitions: Sequence[str] = ("uniform",)

    def families(self) -> list[tuple[int, int, float, str]]:
        shapes = [(n, m) for n in self.states for m in self.symbols or [n]]
        grid = itertools.product(shapes, self.concentration, self.transitions)
        return [(n, m, concentration, kind) for (n, m), concentration, kind in grid]

    def scenarios(self, seed: int, cosine: CosineRule) -> Iterator[Scenario]:
        for n, m, concentration, kind in self.families():
            # Each family has its own streams, so more models or more families leave the others as they were.
            entropy = [seed, n, m, int(np.float64(concentration).view(np.uint64))]
            emissions, moves = np.random.default_rng(entropy).spawn(2)
            family: Setting = {"states": n, "symbols": m, "concentration": concentration, "transitions": kind}
            name = f"{n}x{m}" + (f"-c{concentration:g}" if len(self.concentration) > 1 else "")
            name += f"-{kind}" if len(self.transitions) > 1 else ""
            # One call draws the same rows as one for each model would.
            matrices = emissions.dirichlet(np.full(m, concentration), (self.count, n))
            chains = moves.dirichlet(np.ones(n), (self.count, n)) if kind == "dirichlet" else None
            for i, emission in enumerate(matrices):
                model = HMM("uniform", "uniform" if chains is None else chains[i], emission, name=f"{name}#{i + 1}")
                yield Scenario(model, cosine=cosine, assumed_uniform=kind == "uniform", family=family)
