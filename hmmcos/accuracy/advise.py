"""Advice on a model: from its own samples, unless it is known to be far off, or from labelled data."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from numpy.typing import ArrayLike

from hmmcos import costs, limits
from hmmcos.accuracy.arguments import labelled_data
from hmmcos.accuracy.channel_sets import ChannelSet, Search, choose_by_data, choose_by_model
from hmmcos.accuracy.exact import exact_accuracy
from hmmcos.accuracy.losses import OVERALL, Gain, Losses, MeasuredLosses, Objective, Simulator, Variant, objective_named
from hmmcos.accuracy.outcomes import Truth
from hmmcos.accuracy.predict import TrackRecord, track_record, typical_length
from hmmcos.accuracy.runner import PRECISION
from hmmcos.accuracy.trials import Task
from hmmcos.data.sequences import Sequences
from hmmcos.errors import InputError, quote
from hmmcos.inference.decoders import POSTERIOR
from hmmcos.intervals import Estimate
from hmmcos.model.hmm import HMM

Basis = Literal["model", "data"]


@dataclass(frozen=True, repr=False)
class Change:
    """`change` is "drop", "repeat" or "posterior". Ties put its place anywhere from `rank` to `last_rank`.

    `basis` says where `gain` comes from, and `trials` counts its trials or blocks. Beside changes that were
    measured on data, one that rests on the model has no rank.
    """

    change: str
    channel: str | None
    gain: float
    low: float
    high: float
    rank: int | None
    last_rank: int | None
    trials: int
    basis: Basis
    model_gain: float

    def __repr__(self) -> str:
        what = self.change if self.channel is None else f"{self.change} {self.channel!r}"
        return f"<Change: {what} gains {self.gain:+.4f}, {self.low:+.4f} to {self.high:+.4f}, by the {self.basis}>"

    @property
    def tied(self) -> bool:
        return self.rank != self.last_rank


def possible_changes(hmm: HMM) -> dict[Variant, tuple[str, str | None]]:
    present = Variant.unchanged(hmm).columns
    changes: dict[Variant, tuple[str, str | None]] = {Variant(present, POSTERIOR): ("posterior", None)}
    for c, channel in enumerate(hmm.channels):
        changes[Variant((*present, len(present) + c))] = "repeat", channel.name
        if rest := present[:c] + present[c + 1 :]:
            changes[Variant(rest)] = "drop", channel.name
    return changes


def measurable_changes(hmm: HMM) -> list[Variant]:
    """Data holds no second observation of a channel."""
    return [variant for variant, (change, _) in possible_changes(hmm).items() if change != "repeat"]


def ranked_changes(hmm: HMM, simulated: Losses, measured: Losses | None) -> list[Change]:
    """The best first, and last those that the data cannot show."""
    names, unchanged = possible_changes(hmm), Variant.unchanged(hmm)
    by_model = {variant: simulated.gain(variant, unchanged) for variant in names}
    gains = (
        {variant: measured.gain(variant, unchanged) for variant in measurable_changes(hmm)} if measured else by_model
    )

    def change(variant: Variant, gain: Gain, ranks: tuple[int | None, int | None], basis: Basis) -> Change:
        figures = gain.value, gain.low, gain.high
        return Change(*names[variant], *figures, *ranks, gain.units, basis, by_model[variant].value)

    ordered = sorted(gains, key=lambda variant: -gains[variant].value)
    ranked = zip(ordered, (measured or simulated).ranks(ordered), strict=True)
    unranked = sorted((variant for variant in names if variant not in gains), key=lambda v: -by_model[v].value)
    return [
        *(change(variant, gains[variant], ranks, "data" if measured else "model") for variant, ranks in ranked),
        *(change(variant, by_model[variant], (None, None), "model") for variant in unranked),
    ]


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
