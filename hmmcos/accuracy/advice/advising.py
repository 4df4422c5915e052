"""Advice on a model: from its own samples, unless it is known to be far off, or from labelled data."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from numpy.typing import ArrayLike

from hmmcos import costs, limits
from hmmcos.accuracy.advice.changes import Change, measurable_changes, possible_changes, ranked_changes
from hmmcos.accuracy.advice.channel_sets import ChannelSet, choose_by_data, choose_by_model
from hmmcos.accuracy.advice.losses import Variant
from hmmcos.accuracy.advice.measured import MeasuredLosses
from hmmcos.accuracy.advice.objectives import OVERALL, Objective, objective_named
from hmmcos.accuracy.advice.search import Search
from hmmcos.accuracy.advice.simulated import Simulator
from hmmcos.accuracy.exact.survivors import exact_accuracy
from hmmcos.accuracy.monte_carlo.runner import PRECISION
from hmmcos.accuracy.monte_carlo.task import Task
from hmmcos.accuracy.on_data.arguments import labelled_data
from hmmcos.accuracy.on_data.labelling import Truth
from hmmcos.accuracy.on_data.track_record import TrackRecord, track_record, typical_length
from hmmcos.errors import InputError, quote
from hmmcos.intervals import Estimate
from hmmcos.model.hmm import HMM
from hmmcos.model.sequences import Sequences

LENGTH = 1000


@dataclass(frozen=True, repr=False)
class Advice:
    """Either `changes`, or `sets` and the `search` that found them; the best is first.

    `baseline` is the objective as the model stands: on the data if there is any, and otherwise `model_baseline`,
    which is what the model expects at `length`.
    """

    objective: Objective
    length: int
    baseline: Estimate
    model_baseline: Estimate
    changes: list[Change]
    sets: list[ChannelSet]
    search: Search | None
    matching: dict[str, str | None] | None
    track_record: TrackRecord | None

    def __repr__(self) -> str:
        found = f"{len(self.sets)} .sets" if self.sets else f"{len(self.changes)} .changes"
        baseline = f"{self.objective.wording} {self.baseline.accuracy:.2%} ({self.baseline.method})"
        return f"<Advice: {baseline}; the first of {found} is {(self.sets or self.changes)[0]!r}>"

    @property
    def on_data(self) -> bool:
        return self.baseline.method == "measured"


def advise(
    hmm: HMM,
    length: int | None = None,
    objective: str = "overall",
    *,
    sequences: Iterable[ArrayLike] | ArrayLike | None = None,
    states: Iterable[ArrayLike] | ArrayLike | None = None,
    lengths: ArrayLike | None = None,
    folds: int | None = None,
    keep: int | None = None,
    assume_model: bool = False,
    precision: float = PRECISION,
    seed: int = 0,
    jobs: int | None = None,
) -> Advice:
    """Rank single changes, or with `keep` the sets of that many channels.

    With `sequences` and their true `states` they are measured on that data, and `folds` refits the model in each
    fold. The model's own figures are at `length`: by default the data's mean, or else 1,000.
    """
    if (sequences is None) != (states is None) or (sequences is None and (folds, lengths is None) != (None, True)):
        raise InputError("sequences= and states= go together, and lengths= and folds= go with them")
    labelled = None if sequences is None else labelled_data(hmm, sequences, states, lengths, None)
    return advise_on(hmm, length, objective, labelled, folds, keep, assume_model, precision, seed, jobs)


def advise_on(
    hmm: HMM,
    length: int | None,
    objective: str,
    labelled: tuple[Sequences, Truth | None] | None,
    folds: int | None,
    keep: int | None,
    assume_model: bool,
    precision: float,
    seed: int,
    jobs: int | None,
    progress: Callable[[float], None] = lambda work: None,
) -> Advice:
    goal, unchanged = objective_named(objective, hmm), Variant.unchanged(hmm)
    if keep is not None:
        limits.require_between("the number of channels to keep", keep, 1, len(hmm.channels))
    if length is None:
        length = typical_length(labelled[0].steps, len(labelled[0])) if labelled else LENGTH
    task, simulator = Task(hmm, hmm, length, seed=seed), Simulator(hmm, length, goal, precision, seed, jobs, progress)
    record = None if labelled else track_record(hmm, jobs)
    if record and record.far_off and not assume_model:
        raise _far_off(hmm, record)
    measured = MeasuredLosses(hmm, *labelled, goal, folds, jobs) if labelled else None
    if measured:
        measured.measure([unchanged, *([] if keep else measurable_changes(hmm))])
    if keep:
        changes = []
        sets, search, simulated = (
            choose_by_data(simulator, measured, keep) if measured else choose_by_model(simulator, keep)
        )
    else:
        budget = costs.ADVICE_BUDGET * (costs.SIDE_FIGURE_SHARE if measured else 1)
        simulated = simulator.precisely(list(possible_changes(hmm)), budget, against=unchanged)
        changes, sets, search = ranked_changes(hmm, simulated, measured), [], None
    exact = exact_accuracy(task, costs.SIDE_FIGURE_SHARE * costs.EXACT_BUDGET) if goal == OVERALL else None
    expected = exact or simulated.estimate(unchanged)
    baseline, matching = (measured.estimate(unchanged), measured.labelling.matching) if measured else (expected, None)
    return Advice(goal, length, baseline, expected, changes, sets, search, matching, record)


def _far_off(hmm: HMM, record: TrackRecord) -> InputError:
    return InputError(
        f"{quote(hmm.name)} expects to get {100 * record.expected.error_rate:.3g}% of steps wrong, but got "
        f"{100 * record.held_out.error_rate:.3g}% of held-out steps wrong, so advice from the model alone would "
        "mislead; give labelled data with --data (and --folds 5 if the model was fitted to it), or --assume-model "
        "to go on regardless. In Python these are sequences= with states=, and assume_model=True"
    )
