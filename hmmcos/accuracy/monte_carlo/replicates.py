"""A model's own samples in the shape of some real data: its lengths, and its missing observations."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hmmcos import costs
from hmmcos.accuracy.monte_carlo.rare_states import occupancy
from hmmcos.accuracy.monte_carlo.runner import Experiment, PerTrial, Stopping, run_trials
from hmmcos.accuracy.monte_carlo.task import sampler_for
from hmmcos.arrays import Flags, Floats, Ints
from hmmcos.inference.decoders import VITERBI, Decoder
from hmmcos.inference.forward_backward import scores
from hmmcos.model.hmm import HMM
from hmmcos.model.sequences import Sequences, offsets_of
from hmmcos.parallel import threads

FEWEST, MOST = 4, 200_000


@dataclass(frozen=True)
class Replicates(Experiment[PerTrial]):
    """A trial is a whole data set. Its figures, per step, are "accuracy", "log_likelihood" and "unordered".

    With `group_of`, a step is right if its group is.
    """

    hmm: HMM
    data: Sequences
    decoder: Decoder
    seed: int
    group_of: Ints | None = None

    def simulate(self, jobs: int | None) -> PerTrial:
        count = min(MOST, max(FEWEST, int(costs.REPLICATES_BUDGET / self.trial_work)))
        with threads(jobs) as workers:
            return run_trials([self], Stopping(count), workers)[0]

    @property
    def trial_work(self) -> float:
        return self.data.steps * (6 + self.decoder.step_work(self.hmm) + VITERBI.step_work(self.hmm))

    def nothing(self) -> PerTrial:
        return PerTrial()

    def run(self, first: int, stop: int) -> PerTrial:
        count, offsets = stop - first, offsets_of(np.tile(self.data.lengths, stop - first))
        states, drawn = sampler_for(self.hmm, self.seed).sequences(first * len(self.data), offsets)
        for c, (channel, missing) in enumerate(zip(self.hmm.channels, self._missing, strict=True)):
            drawn.observations.reshape(count, self.data.steps, -1)[:, missing, c] = channel.missing
        path = self.decoder.paths(self.hmm, drawn)
        figures = {
            "accuracy": path == states if self.group_of is None else self.group_of[path] == self.group_of[states],
            "log_likelihood": scores(self.hmm, drawn).log_likelihood,
            "unordered": self.unordered_log_likelihoods(drawn),
        }
        return PerTrial(
            count, {first: {name: x.reshape(count, -1).sum(axis=1) / self.data.steps for name, x in figures.items()}}
        )

    def unordered_log_likelihoods(self, data: Sequences) -> Floats:
        """Each step's, if it were drawn by itself at the model's overall frequencies."""
        return scores(self._at_a_random_step, Sequences(data.observations, np.arange(data.steps + 1))).log_likelihood

    @cached_property
    def _at_a_random_step(self) -> HMM:
        return self.hmm.replace(initial=occupancy(self.hmm, int(self.data.lengths.max())).clip(min=1e-300))

    @cached_property
    def _missing(self) -> list[Flags]:
        columns = zip(self.hmm.channels, self.data.observations.T, strict=True)
        return [channel.is_missing(column) for channel, column in columns]
