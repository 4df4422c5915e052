"""What a config file describes, and the rows it expands to."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from hmmcos.accuracy.monte_carlo.simulation import Stopping
from hmmcos.accuracy.monte_carlo.task import Task
from hmmcos.inference.decoders import decoder_named
from hmmcos.model.hmm import HMM
from hmmcos.model.scenario import Scenario, Setting


@dataclass(frozen=True, slots=True)
class Case:
    """One row of a study: a scenario at one setting."""

    scenario: Scenario
    setting: Setting
    task: Task


@dataclass(frozen=True)
class Study:
    """The grid runs over `stays`, `noises`, `lengths` and `decoders`; the first two may be empty."""

    title: str
    scenarios: Sequence[Scenario]
    stopping: Stopping = field(default_factory=Stopping)
    seed: int = 0
    lengths: Sequence[int] = (15,)
    decoders: Sequence[str] = ("viterbi",)
    stays: Sequence[float] = ()
    noises: Sequence[float] = ()
    decode_with: Callable[[HMM], HMM] | None = None
    decimals: int = 3

    def cases(self) -> Iterator[Case]:
        stays: list[float | None] = [*self.stays] or [None]
        noises: list[float | None] = [*self.noises] or [None]
        for base, stay, noise in itertools.product(self.scenarios, stays, noises):
            scenario, setting = base, dict(base.family)
            if stay is not None:
                scenario, setting["stay"] = scenario.with_stay(stay), stay
            if noise is not None:
                scenario, setting["noise"] = scenario.with_noise(noise), noise
            believed = self.decode_with(scenario.model) if self.decode_with else scenario.model
            for length, decoder in itertools.product(self.lengths, self.decoders):
                task = Task(scenario.model, believed, length, decoder_named(decoder), self.seed)
                yield Case(scenario, setting | {"length": length, "decoder": decoder}, task)
