"""The report of `evaluate`, and what it shares with the others: estimates, held-out figures and confusions."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from hmmcos.accuracy.evaluate import Evaluation
from hmmcos.accuracy.outcomes import Outcomes, SimulatedOutcomes
from hmmcos.accuracy.predict import TrackRecord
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
    interval_text,
    listing,
    percent,
    plus_or_minus,
    size_of_gap,
)
from hmmcos.report.writers import rows_that_fit

MOST_STATES_ACROSS = 8
BOUNDS = ("95% low", "95% high")
FLATTERED = "This is the data that the model was fitted to, which flatters it"
MATCHED = "States were matched one to one to the labels, so that the most steps are right"
SEGMENT = "A segment is an unbroken run of one true state, and is found if any of its steps is decoded rightly."


def outcome_figures(outcomes: Outcomes) -> dict[str, object]:
    """The confusion matrix is in the order of the labels, as shares of all steps, with a row for each true state."""
    return {
        "recall": outcomes.recall,
        "balanced_accuracy": outcomes.balanced_accuracy,
        "confusion": outcomes.shares,
        "segments_found": outcomes.segments_found,
    }


def all_outcomes(outcomes: Outcomes, kind: str, where: str) -> Table:
    """`kind` is what to call a row: a state, or a group."""
    columns = _outcome_columns(outcomes, kind)
    columns.insert(-1, _rate_column("Segments found", outcomes.segments_found, outcomes))
    return Table(columns, np.flatnonzero(outcomes.steps), f"Each {kind}, {where}")


def brief_outcomes(outcomes: Outcomes, kind: str, where: str, notes: list[str], others: Sequence[Table]) -> Table:
    """All that occurred if there is room beside the `others`; else the worst of those seen often enough to judge."""
    occurred, judged = np.flatnonzero(outcomes.steps), np.flatnonzero(outcomes.well_sampled)
    table = Table(_outcome_columns(outcomes, kind), occurred, f"Each {kind}, {where}", notes)
    most = rows_that_fit(table, others)
    if len(occurred) <= most:
        return table
    if len(judged) < most:
        commonest = np.argsort(-outcomes.steps, kind="stable")[:most]
        return replace(table, rows=commonest, title=f"The {most} commonest {kind}s, {where}")
    worst = np.argsort(outcomes.hits[judged] / outcomes.steps[judged], kind="stable")[:most]
    return replace(table, rows=judged[worst], title=f"The {most} {kind}s with the lowest recall, {where}")


def _outcome_columns(outcomes: Outcomes, kind: str) -> list[Column]:
    labels, shares = outcomes.labels, outcomes.occupancy
    return [
        Column(kind.capitalize(), lambda i: labels[i], is_text=True),
        Column("Share of steps", lambda i: _share(shares[i])),
        _rate_column("Recall", outcomes.recall, outcomes),
        Column("Most often taken for", lambda i: outcomes.taken_for(i) or "", is_text=True),
    ]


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
    """The matrix, unless it is too large, or so small that the recalls say it all."""
    labels = outcomes.labels
    if not 2 < len(labels) <= MOST_STATES_ACROSS:
        return []
    rows = [
        [labels[i], *(Shaded(percent(share, 0) if share >= 0.005 else "", share) for share in outcomes.decoded_as[i])]
        for i in np.flatnonzero(outcomes.steps)
    ]
    return [text_table([f"True {kind}", *labels], rows, f"What the steps of each true {kind} are decoded as")]


def estimate_cells(estimate: Estimate, decimals: int = 2) -> list[str]:
    """The accuracy and its bounds. A figure from real data stands out; only the others may need more digits."""
    if estimate.method == "measured":
        return [Headline(percent(estimate.accuracy, 2)), percent(estimate.low, 2), percent(estimate.high, 2)]
    if estimate.method in ("exact", "closed-form"):
        return [estimate_percent(estimate, 2), "", ""]
    low, high = accuracy_percent(estimate.most_errors, decimals), accuracy_percent(estimate.fewest_errors, decimals)
    return [estimate_percent(estimate, decimals), low, high]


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


def fit_findings(hmm: HMM) -> list[str]:
    """What to read before any of a fitted model's own figures: its held-out accuracy, and its misfit."""
    held_out = hmm.fitted and hmm.fitted.held_out
    if not held_out:
        return training_misfit(hmm)
    figure = f"{estimate_percent(held_out, 2)} accurate on held-out data ({interval_text(held_out)})"
    return [f"{hmm.name}: {figure}.", *training_misfit(hmm)]


def training_misfit(hmm: HMM) -> list[str]:
    """A warning, if `fit` found one."""
    if not (hmm.fitted and hmm.fitted.misfit):
        return []
    family, columns = hmm.fitted.misfit
    distrust = f"{hmm.name} does not describe its training data, so do not trust its own figures"
    return [f"Warning: {distrust}. The {family} family suits {listing(columns, 3)} much better."]


FAILURES = {
    "impossible": "the data holds sequences that are impossible under the model",
    "likelihood": "the data's log-likelihood is worse than that of the model's own samples",
    "order": "the order of the data's observations fits the model much worse than that of its own samples does",
}


def evaluation_report(scenario: Scenario, evaluation: Evaluation, details: bool = False) -> Report:
    """Without `details`, the tables fit one screen."""
    hmm, outcomes = scenario.model, evaluation.outcomes
    kind = "group" if evaluation.by_group else "state"
    tables = [_accuracy_table(scenario, evaluation, kind, details)]
    if outcomes:
        mean = percent(outcomes.balanced_accuracy)
        notes = [f"Recall is the share of a {kind}'s steps that is right. Its mean is {mean}."]
        if details:
            by_label = replace(all_outcomes(outcomes, kind, "on this data"), notes=[*notes, SEGMENT])
            tables += [by_label, *confusion_tables(outcomes, kind)]
        else:
            tables.append(brief_outcomes(outcomes, kind, "on this data", notes, tables))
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


def _accuracy_table(scenario: Scenario, evaluation: Evaluation, kind: str, details: bool) -> Table:
    hmm = scenario.model
    lines = []
    if evaluation.measured:
        lines.append([f"Real, against the true {kind}s", *estimate_cells(evaluation.measured)])
    if hmm.fitted and hmm.fitted.held_out:
        lines.append(["Held out, when the model was fitted", *estimate_cells(hmm.fitted.held_out)])
    # `predict` simulates other trials, so a digit that is only noise would seem to contradict it.
    lines.append(["If the model is right (simulated)", *estimate_cells(evaluation.predicted, decimals=1)])
    lines.append(["The model's confidence on this data", percent(evaluation.label_free), "", ""])
    data = amount_read(evaluation.steps, evaluation.sequences, evaluation.subjects)
    table = text_table(["", "Accuracy", *BOUNDS], lines, f"{hmm.name} on {data}, {evaluation.decoder} decoder")
    table.notes += training_misfit(hmm) + assumptions(scenario) + _verdicts(evaluation)
    if evaluation.training_data:
        table.notes.insert(0, f"{FLATTERED}.")
    if evaluation.matching:
        table.notes.append(_matching(evaluation.matching, evaluation.many_to_one, details))
    return table


def _matching(matching: dict[str, str | None], many_to_one: float | None, details: bool) -> str:
    pairs = [f"{state} is {label}" for state, label in matching.items() if label is not None]
    text = f"{MATCHED}: {', '.join(pairs) if details else listing(pairs)}."
    if len(pairs) < len(matching):
        text += f" The others count as wrong; if states could share a label, {percent(many_to_one, 2)} would be right."
    return text


def _verdicts(evaluation: Evaluation) -> list[str]:
    verdicts = []
    if not evaluation.measured:
        verdicts.append("The data has no true states, so its real accuracy is unknown.")
    elif not evaluation.prediction_holds:
        gap = size_of_gap(evaluation.measured.accuracy - evaluation.predicted.accuracy)
        verdicts.append(f"The model's own figure does not hold: the real accuracy is {gap}.")
    if evaluation.log_likelihood is not None:
        ours, own = fixed(evaluation.log_likelihood, 3), fixed(evaluation.expected_log_likelihood, 3)
        verdicts.append(f"The log-likelihood per step is {ours} here, and {own} on the model's samples.")
    if evaluation.impossible:
        verdicts.append(f"Every step of {count(evaluation.impossible, 'impossible sequence')} counts as wrong.")
    if evaluation.misfit:
        verdicts.append(f"Warning: {misfit_warning(evaluation)}, so do not trust the model's own figures.")
    return verdicts
