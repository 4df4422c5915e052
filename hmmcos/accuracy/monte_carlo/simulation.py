"""The accuracy of one model by sampling and decoding."""

from dataclasses import dataclass

from hmmcos.accuracy.monte_carlo.runner import Stopping, run_trials
from hmmcos.accuracy.monte_carlo.task import Task
from hmmcos.inference.decoders import decoder_named
from hmmcos.intervals import Estimate
from hmmcos.model.alignment import aligned_with
from hmmcos.model.hmm import HMM
from hmmcos.parallel import threads


@dataclass(frozen=True, repr=False)
class Simulation(Estimate):
    trials: int


def simulate(
    hmm: HMM,
    trials: int = 1000,
    length: int = 15,
    seed: int = 0,
    *,
    decoder: str | None = None,
    lag: int | None = None,
    decode_with: HMM | None = None,
    precision: float | None = None,
    jobs: int | None = None,
) -> Simulation:
    """Sample `trials` sequences, decode them, and report the share of positions that are right."""
    task = Task(
        hmm, aligned_with(decode_with, hmm) if decode_with else hmm, length, decoder_named(decoder, lag=lag), seed
    )
    with threads(jobs) as workers:
        [tally] = run_trials([task], Stopping(trials, precision), workers)
    return Simulation(**vars(task.estimate(tally)), trials=tally.trials)
