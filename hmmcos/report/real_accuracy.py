"""Accuracy on real data beside the model's own figure, and what to say when they differ."""

from collections.abc import Iterable, Mapping

from hmmcos.accuracy.on_data.track_record import TrackRecord
from hmmcos.intervals import Estimate
from hmmcos.model.hmm import HMM
from hmmcos.report.table import Headline, Row, Table, text_table
from hmmcos.report.wording import accuracy_percent, count, estimate_percent, listing, percent

BOUNDS = ("95% low", "95% high")


def estimate_cells(estimate: Estimate) -> list[str]:
    """The accuracy and its bounds. A figure from real data stands out; only the others may need more digits."""
    if estimate.method == "measured":
        return [Headline(percent(estimate.accuracy, 2)), percent(estimate.low, 2), percent(estimate.high, 2)]
    bounds = accuracy_percent(estimate.most_errors, 2), accuracy_percent(estimate.fewest_errors, 2)
    return [estimate_percent(estimate, 2), *(("", "") if estimate.method in ("exact", "closed-form") else bounds)]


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
    lines = [
        [
            f"Held out, in {hmm.fitted.folds} folds of {count(hmm.fitted.steps, 'step')}",
            *estimate_cells(record.held_out),
        ],
        [f"If the model is right, at length {record.length:,}", *estimate_cells(record.expected)],
    ]
    table = estimates_table(f"{hmm.name}: {estimate_percent(record.held_out, 2)} accurate on held-out data", lines)
    if record.agrees:
        verdict = "The two agree, within the doubt that this much data leaves."
    else:
        mood = "hopeful" if record.expected.accuracy > record.held_out.accuracy else "gloomy"
        verdict = (
            f"The two disagree: the data does not follow the model, whose own figures below are too {mood}. "
            "Expect the held-out accuracy."
        )
    table.notes.append(verdict)
    return table


def matching_notes(matching: Mapping[str, str | None]) -> list[str]:
    notes = ["States were matched one to one to the labels, in the way that makes the most steps of this data right."]
    if spare := [state for state, label in matching.items() if label is None]:
        notes.append(f"No label was left for {listing(spare)}, so the steps decoded as such count as wrong.")
    return notes
