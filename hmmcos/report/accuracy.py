"""The report of `evaluate`, and what it shares with the others: estimates, held-out figures and confusions."""

from functools import partial

import numpy as np

from hmmcos.accuracy.evaluate import Evaluation
from hmmcos.accuracy.outcomes import Outcomes, SimulatedOutcomes
from hmmcos.accuracy.predict import TrackRecord
from hmmcos.arrays import Ints
from hmmcos.intervals import Estimate
from hmmcos.model.hmm import HMM
from hmmcos.model.scenario import Scenario
from hmmcos.report.figures import draw_real_confusions
from hmmcos.report.table import Column, Headline, Report, Row, Shaded, Table, text_table
from hmmcos.report.wording import (
    accuracy_percent,
    amount_read,
    assumptions,
    count,
    estimate_percent,
    fixed,
    listing,
    percent,
    plus_or_minus,
)

MOST_STATES_SHOWN = 8
BOUNDS = ("95% low", "95% high")
HEADERS = ("", "Accuracy", *BOUNDS)
FLATTERED = "This is the data that the model was fitted to, which flatters it"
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


def outcome_table(
    outcomes: Outcomes, kind: str, where: str, most: int = MOST_STATES_SHOWN, segments: bool = True
) -> Table:
    """`kind` is what to call a row: a state, or a group."""
    labels, shares = outcomes.labels, outcomes.occupancy
    columns = [
        Column(kind.capitalize(), lambda i: labels[i], is_text=True),
        Column("Share of steps", lambda i: _share(shares[i])),
        _rate_column("Recall", outcomes.recall, outcomes),
    ]
    if segments:
        columns.append(_rate_column("Segments found", outcomes.segments_found, outcomes))
    columns.append(Column("Most often taken for", lambda i: outcomes.taken_for(i) or "", is_text=True))
    shown, title = _rows_to_show(outcomes, kind, most)
    return Table(columns, shown, f"{title}, {where}")


def _share(share: float) -> str:
    if share >= 0.01:
        return percent(share)
    return percent(share, 2) if share >= 0.00005 else "<0.01%"


def _rate_column(header: str, rates: dict[str, float | None], outcomes: Outcomes) -> Column:
    margins = outcomes.margins(rates) if isinstance(outcomes, SimulatedOutcomes) else {}

    def cell(i: int) -> str:
        rate, margin = rates[outcomes.labels[i]], margins.get(outcomes.labels[i])
        if rate is None:
            return "too rare" if margins else ""
        return percent(rate) if margin is None else f"{percent(rate)} {plus_or_minus(margin)}"

    return Column(header, cell)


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
    occurred, judged = np.flatnonzero(outcomes.steps), np.flatnonzero(outcomes.well_sampled)
    if len(occurred) <= most:
        return occurred, f"Each {kind}"
    if len(judged) < most:
        return np.argsort(-outcomes.steps, kind="stable")[:most], f"The {most} commonest {kind}s"
    worst = np.argsort(outcomes.hits[judged] / outcomes.steps[judged], kind="stable")[:most]
    return judged[worst], f"The {most} {kind}s with the lowest recall"


def estimate_cells(estimate: Estimate) -> list[str]:
    """The accuracy and its bounds. A figure from real data stands out; only the others may need more digits."""
    if estimate.method == "measured":
        return [Headline(percent(estimate.accuracy, 2)), percent(estimate.low, 2), percent(estimate.high, 2)]
    if estimate.method in ("exact", "closed-form"):
        return [estimate_percent(estimate, 2), "", ""]
    low, high = accuracy_percent(estimate.most_errors, 2), accuracy_percent(estimate.fewest_errors, 2)
    return [estimate_percent(estimate, 2), low, high]


def with_bounds(name: str, estimate: Estimate | None) -> Row:
    """The fields for an accuracy and its interval."""
    figures = (estimate.accuracy, estimate.low, estimate.high) if estimate else (None, None, None)
    return dict(zip((name, f"{name}_low", f"{name}_high"), figures, strict=True))


def held_out_figures(record: TrackRecord | None) -> Row:
    held_out = record.held_out if record else None
    return {**with_bounds("held_out", held_out), "agrees_with_held_out": record and record.agrees}


def fitted_settings(hmm: HMM) -> Row:
    """What a fit found out about the model; None where it did not."""
    held_out, misfit = (hmm.fitted.held_out, hmm.fitted.misfit) if hmm.fitted else (None, None)
    return {"held_out": held_out and held_out.accuracy, "misfit": misfit and misfit._asdict()}


def leading_tables(hmm: HMM, record: TrackRecord | None = None) -> list[Table]:
    """What to read before any of a fitted model's own figures: its held-out accuracy, and its misfit."""
    tables = []
    if hmm.fitted and hmm.fitted.held_out:
        tables.append(_held_out_table(hmm, hmm.fitted.held_out, record))
    if hmm.fitted and hmm.fitted.misfit:
        family, columns = hmm.fitted.misfit
        title = f"Warning: {hmm.name} does not describe its training data, so do not trust its own figures"
        tables.append(text_table(["Columns", "Fit much better as"], [[listing(columns), family]], title, text=2))
    return tables


def _held_out_table(hmm: HMM, held_out: Estimate, record: TrackRecord | None) -> Table:
    assert hmm.fitted
    folds = f"{hmm.fitted.folds} folds of {count(hmm.fitted.steps, 'step')}"
    lines, notes = [[f"Held out, in {folds}", *estimate_cells(held_out)]], []
    if record:
        lines.append([f"If the model is right, at length {record.length:,}", *estimate_cells(record.expected)])
        if record.agrees:
            notes.append("The two agree, within the doubt that this much data leaves.")
        else:
            notes.append("The two disagree: the data does not follow the model. Expect the held-out accuracy.")
    table = text_table(HEADERS, lines, f"{hmm.name}: {estimate_percent(held_out, 2)} accurate on held-out data")
    table.notes += notes
    return table


FAILURES = {
    "impossible": "the data holds sequences that are impossible under the model",
    "likelihood": "the data's log-likelihood is much worse than that of the model's own samples",
    "order": "the order of the data's observations fits the model much worse than that of its own samples does",
}


def evaluation_report(scenario: Scenario, evaluation: Evaluation) -> Report:
    hmm, outcomes = scenario.model, evaluation.outcomes
    kind = "group" if evaluation.by_group else "state"
    tables = [*leading_tables(hmm), _accuracy_table(scenario, evaluation, kind)]
    if evaluation.matching:
        tables.append(_matching_table(evaluation.matching, evaluation.many_to_one))
    if outcomes:
        by_label = outcome_table(outcomes, kind, "on this data")
        by_label.notes.append(f"The mean recall, or balanced accuracy, is {percent(outcomes.balanced_accuracy)}.")
        by_label.notes.append(SEGMENT)
        tables += [by_label, *confusion_tables(outcomes, kind)]
    settings = {
        "states": outcomes.labels if outcomes else hmm.states,
        "decoder": str(evaluation.decoder),
        "seed": evaluation.seed,
        **fitted_settings(hmm),
    }
    draw = partial(draw_real_confusions, hmm.name, evaluation)
    return Report(settings, [_row(hmm.name, evaluation)], tables, draw=draw)


def misfit_warning(evaluation: Evaluation) -> str:
    return ", and ".join(FAILURES[test] for test in evaluation.failed_tests)


def _row(name: str, evaluation: Evaluation) -> Row:
    measured, outcomes = evaluation.measured, evaluation.outcomes
    no_outcomes = dict.fromkeys(("recall", "balanced_accuracy", "confusion", "segments_found"))
    return {
        "scenario": name,
        "sequences": evaluation.sequences,
        "steps": evaluation.steps,
        "accuracy": evaluation.accuracy,
        "low": measured and measured.low,
        "high": measured and measured.high,
        **with_bounds("predicted", evaluation.predicted),
        "label_free": evaluation.label_free,
        "log_likelihood_per_step": evaluation.log_likelihood,
        "expected_log_likelihood_per_step": evaluation.expected_log_likelihood,
        "misfit": evaluation.misfit,
        "impossible": evaluation.impossible,
        **(outcome_figures(outcomes) if outcomes else no_outcomes),
        "failed_tests": evaluation.failed_tests,
        "prediction_holds": evaluation.prediction_holds,
        "by_group": evaluation.by_group,
        "matching": evaluation.matching,
        "many_to_one": evaluation.many_to_one,
        "subjects": evaluation.subjects,
        "training_data": evaluation.training_data,
    }


def _accuracy_table(scenario: Scenario, evaluation: Evaluation, kind: str) -> Table:
    hmm = scenario.model
    lines = []
    if evaluation.measured:
        lines.append([f"Real, against the true {kind}s", *estimate_cells(evaluation.measured)])
    lines.append(["If the model is right (simulated)", *estimate_cells(evaluation.predicted)])
    lines.append(["The model's confidence on this data", percent(evaluation.label_free, 2), "", ""])
    data = amount_read(evaluation.steps, evaluation.sequences, evaluation.subjects)
    table = text_table(HEADERS, lines, f"{hmm.name} on {data}, {evaluation.decoder} decoder")
    table.notes += assumptions(scenario) + _verdicts(evaluation)
    if evaluation.training_data:
        table.notes.insert(0, f"{FLATTERED}.")
    return table


def _matching_table(matching: dict[str, str | None], many_to_one: float | None) -> Table:
    rows = [[state, "(none)" if label is None else label] for state, label in matching.items()]
    table = text_table(["Model's state", "True label"], rows, "The matching of states to labels", text=2)
    table.notes.append(MATCHED)
    if None in matching.values():
        table.notes.append(f"If states could share a label, {percent(many_to_one, 2)} would be right.")
    return table


def _verdicts(evaluation: Evaluation) -> list[str]:
    verdicts = []
    if not evaluation.measured:
        verdicts.append("The data has no true states, so its real accuracy is unknown.")
    elif not evaluation.prediction_holds:
        side = "lower" if evaluation.measured.accuracy < evaluation.predicted.accuracy else "higher"
        verdicts.append(f"The model's own figure does not hold for this data: the real accuracy is clearly {side}.")
    if evaluation.log_likelihood is not None:
        ours, own = fixed(evaluation.log_likelihood, 3), fixed(evaluation.expected_log_likelihood, 3)
        verdicts.append(f"The log-likelihood per step is {ours} on this data, and {own} on the model's own samples.")
    if evaluation.impossible:
        verdicts.append(f"Every step of {count(evaluation.impossible, 'impossible sequence')} counts as wrong.")
    if evaluation.misfit:
        verdicts.append(f"Warning: {misfit_warning(evaluation)}, so do not trust the model's own figures.")
    return verdicts
