"""How a fitted model did on held-out data, beside what it expects of itself."""

from dataclasses import dataclass

from hmmcos import costs
from hmmcos.accuracy.expected import expected_accuracy
from hmmcos.accuracy.monte_carlo.task import Task
from hmmcos.intervals import Estimate, overlap
from hmmcos.model.hmm import HMM
from hmmcos.model.sequences import Sequences

# Accuracy changes little with the length past this, and longer trials would be too few.
LONGEST_TRIAL = 10_000


@dataclass(frozen=True)
class TrackRecord:
    """`expected` is the model's own figure at `length`, that of the sequences it was fitted to."""

    held_out: Estimate
    expected: Estimate
    length: int

    @property
    def agrees(self) -> bool:
        return overlap(self.held_out, self.expected)

    @property
    def far_off(self) -> bool:
        return self.expected.error_rate < min(self.held_out.fewest_errors, self.held_out.error_rate / 2)


def typical_length(steps: int, sequences: int) -> int:
    return min(LONGEST_TRIAL, round(steps / sequences))


def track_record(hmm: HMM, jobs: int | None) -> TrackRecord | None:
    """The seed is fixed, so that the verdict belongs to the model."""
    if hmm.fitted is None or hmm.fitted.held_out is None:
        return None
    length = typical_length(hmm.fitted.steps, hmm.fitted.sequences)
    expected = expected_accuracy(Task(hmm, hmm, length), jobs, share=costs.SIDE_FIGURE_SHARE)
    return TrackRecord(hmm.fitted.held_out, expected, length)


def may_be_training_data(hmm: HMM, data: Sequences) -> bool:
    """The record holds only the size of the data."""
    return hmm.fitted is not None and (hmm.fitted.sequences, hmm.fitted.steps) == (len(data), data.steps)
