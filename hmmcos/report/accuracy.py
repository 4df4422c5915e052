"""What the reports on accuracy share: estimates, held-out figures and confusions."""

from collections.abc import Iterable

import numpy as np

from hmmcos.accuracy.outcomes import FEWEST_SEGMENTS, Outcomes
from hmmcos.accuracy.predict import TrackRecord
from hmmcos.arrays import Ints
from hmmcos.intervals import Estimate
from hmmcos.model.hmm import HMM
from hmmcos.report.table import Column, Headline, Row, Shaded, Table, text_table
from hmmcos.report.wording import accuracy_percent, count, estimate_percent, percent

MOST_STATES_SHOWN = 8
FLATTERED = "This seems to be the data that the model was fitted to, which flatters it"
MATCHED = (
    "States were matched one to one to the labels, in the way that makes the most steps of this data right. "
    "Steps decoded as a state that is left over count as wrong."
)
SEGMENT = "A segment is an unbroken run of one true state, and is found if any of its steps is decoded rightly."


def outcome_figures(outcomes: Outcomes) -> dict[str, object]:
    """The confusion matrix is in the order of the labels, as shares of all steps, with a row for each true state."""
    return {
        "recall": outcomes.recall,
        "balanced_accuracy": outcomes.balanced_accuracy,
        "confusion": outcomes.shares,
        "segments_found": outcomes.segments_found,
    }


def outcome_table(outcomes: Outcomes, kind: str, where: str, most: int = MOST_STATES_SHOWN) -> Table:
    """`kind` is what to call a row: a state, or a group."""
    labels, recall, segments_found = outcomes.labels, outcomes.recall, outcomes.segments_found
    shares = outcomes.steps / outcomes.steps.sum()
    columns = [
        Column(kind.capitalize(), lambda i: labels[i], is_text=True),
        Column("Share of steps", lambda i: percent(shares[i]) if shares[i] >= 0.0005 else "<0.1%"),
        Column("Recall", lambda i: percent(recall[labels[i]])),
        Column("Segments found", lambda i: percent(segments_found[labels[i]])),
        Column("Most often taken for", lambda i: outcomes.taken_for(i) or "", is_text=True),
    ]
    shown, title = _rows_to_show(outcomes, kind, most)
    return Table(columns, shown, f"{title}, {where}")


def confusion_tables(outcomes: Outcomes, kind: str) -> list[Table]:
    """The matrix for a terminal, unless it is too large, or so small that the recalls say it all."""
    labels = outcomes.labels
    if not 2 < len(labels) <= MOST_STATES_SHOWN:
        return []
    rows = [
        [labels[i], *(Shaded(percent(share, 0) if share >= 0.005 else "", share) for share in outcomes.decoded_as[i])]
        for i in np.flatnonzero(outcomes.steps)
    ]
    table = text_table([f"True {kind}", *labels], rows, f"What the steps of each true {kind} are decoded as")
    table.is_for_screens = True
    return [table]


def _rows_to_show(outcomes: Outcomes, kind: str, most: int) -> tuple[Ints, str]:
    """All that occurred; or, of many, the worst of those that were seen often enough to judge."""
    occurred, judged = np.flatnonzero(outcomes.steps), np.flatnonzero(outcomes.segments >= FEWEST_SEGMENTS)
    if len(occurred) <= most:
        return occurred, f"Each {kind}"
    if len(judged) < most:
        return np.argsort(-outcomes.steps, kind="stable")[:most], f"The {most} commonest {kind}s"
    worst = np.argsort(outcomes.hits[judged] / outcomes.steps[judged], kind="stable")[:most]
    return judged[worst], f"The {most} well-sampled {kind}s with the lowest recall"


BOUNDS = ("95% low", "95% high")


def estimate_cells(estimate: Estimate) -> list[str]:
    """The accuracy and its bounds. A figure from real data stands out; only the others may need more digits."""
    if estimate.method == "measured":
        return [Headline(percent(estimate.accuracy, 2)), percent(estimate.low, 2), percent(estimate.high, 2)]
    if estimate.method in ("exact", "closed-form"):
        return [estimate_percent(estimate, 2), "", ""]
    low, high = accuracy_percent(estimate.most_errors, 2), accuracy_percent(estimate.fewest_errors, 2)
    return [estimate_percent(estimate, 2), low, high]


def estimates_table(title: str, lines: Iterable[list[str]]) -> Table:
    return text_table(["", "Accuracy", *BOUNDS], lines, title)


def held_out_figures(record: TrackRecord | None) -> Row:
    return {
        "held_out": record and record.held_out.accuracy,
        "held_out_low": record and record.held_out.low,
        "held_out_high": record and record.held_out.high,
        "agrees_with_held_out": record and record.agrees,
    }


def held_out_table(hmm: HMM, record: TrackRecord) -> Table:
    assert hmm.fitted
    folds = f"{hmm.fitted.folds} folds of {count(hmm.fitted.steps, 'step')}"
    lines = [
        [f"Held out, in {folds}", *estimate_cells(record.held_out)],
        [f"If the model is right, at length {record.length:,}", *estimate_cells(record.expected)],
    ]
    table = estimates_table(f"{hmm.name}: {estimate_percent(record.held_out, 2)} accurate on held-out data", lines)
    if record.agrees:
        table.notes.append("The two agree, within the doubt that this much data leaves.")
    else:
        table.notes.append("The two disagree: the data does not follow the model. Expect the held-out accuracy.")
    return table
