"""The report of `evaluate`."""

from functools import partial

from hmmcos.accuracy.evaluate import Evaluation
from hmmcos.model.scenario import Scenario
from hmmcos.report.accuracy import (
    FLATTERED,
    SEGMENT,
    confusion_tables,
    estimate_cells,
    estimates_table,
    matching_notes,
    outcome_figures,
    outcome_table,
)
from hmmcos.report.plots.accuracy import draw_real_confusions
from hmmcos.report.table import Report, Row, Table, text_table
from hmmcos.report.wording import amount_read, assumptions, count, fixed, percent

FAILURES = {
    "impossible": "the data holds sequences that are impossible under the model",
    "likelihood": "the data's log-likelihood is much worse than that of the model's own samples",
    "order": "the order of the data's observations fits the model much worse than that of its own samples does",
}


def evaluation_report(scenario: Scenario, found: Evaluation) -> Report:
    hmm, outcomes = scenario.model, found.outcomes
    tables = [_accuracy_table(scenario, found)]
    if found.matching:
        tables.append(_matching_table(found.matching, found.many_to_one))
    if outcomes:
        by_label = outcome_table(outcomes, _kind(found), "on this data")
        by_label.notes.append(f"The mean recall, or balanced accuracy, is {percent(outcomes.balanced_accuracy)}.")
        by_label.notes.append(SEGMENT)
        tables += [by_label, *confusion_tables(outcomes, _kind(found))]
    settings = {
        "states": outcomes.labels if outcomes else hmm.states,
        "decoder": str(found.decoder),
        "seed": found.seed,
    }
    return Report(settings, [_row(hmm.name, found)], tables, draw=partial(draw_real_confusions, hmm.name, found))


def misfit_warning(found: Evaluation) -> str:
    return ", and ".join(FAILURES[test] for test in found.failed_tests)


def _row(name: str, found: Evaluation) -> Row:
    measured, outcomes = found.measured, found.outcomes
    no_outcomes = dict.fromkeys(("recall", "balanced_accuracy", "confusion", "segments_found"))
    return {
        "scenario": name,
        "sequences": found.sequences,
        "steps": found.steps,
        "accuracy": found.accuracy,
        "low": measured and measured.low,
        "high": measured and measured.high,
        "predicted": found.predicted.accuracy,
        "predicted_low": found.predicted.low,
        "predicted_high": found.predicted.high,
        "label_free": found.label_free,
        "log_likelihood_per_step": found.log_likelihood,
        "expected_log_likelihood_per_step": found.expected_log_likelihood,
        "misfit": found.misfit,
        "impossible": found.impossible,
        **(outcome_figures(outcomes) if outcomes else no_outcomes),
        "failed_tests": found.failed_tests,
        "prediction_holds": found.prediction_holds,
        "by_group": found.by_group,
        "matching": found.matching,
        "many_to_one": found.many_to_one,
        "subjects": found.subjects,
    }


def _kind(found: Evaluation) -> str:
    return "group" if found.by_group else "state"


def _accuracy_table(scenario: Scenario, found: Evaluation) -> Table:
    hmm = scenario.model
    lines = []
    if found.measured:
        lines.append([f"Real, against the true {_kind(found)}s", *estimate_cells(found.measured)])
    lines.append(["If the model is right (simulated)", *estimate_cells(found.predicted)])
    lines.append(["The model's confidence on this data", percent(found.label_free, 2), "", ""])
    data = amount_read(found.steps, found.sequences, found.subjects)
    table = estimates_table(f"{hmm.name} on {data}, {found.decoder} decoder", lines)
    table.notes += assumptions(scenario) + _verdicts(found)
    if found.may_be_training_data and hmm.fitted and hmm.fitted.held_out:
        table.notes.append(f"{FLATTERED}. Its held-out accuracy was {percent(hmm.fitted.held_out.accuracy, 2)}.")
    return table


def _matching_table(matching: dict[str, str | None], many_to_one: float | None) -> Table:
    rows = [[state, "(none)" if label is None else label] for state, label in matching.items()]
    table = text_table(["Model's state", "True label"], rows, "The matching of states to labels", text=2)
    table.notes += matching_notes(matching)
    if None in matching.values():
        table.notes.append(f"If states could share a label, {percent(many_to_one, 2)} would be right.")
    return table


def _verdicts(found: Evaluation) -> list[str]:
    verdicts = []
    if not found.measured:
        verdicts.append("The data has no true states, so its real accuracy is unknown.")
    elif not found.prediction_holds:
        side = "lower" if found.measured.accuracy < found.predicted.accuracy else "higher"
        verdicts.append(f"The model's own figure does not hold for this data: the real accuracy is clearly {side}.")
    if found.log_likelihood is not None:
        ours, own = fixed(found.log_likelihood, 3), fixed(found.expected_log_likelihood, 3)
        verdicts.append(f"The log-likelihood per step is {ours} on this data, and {own} on the model's own samples.")
    if found.impossible:
        verdicts.append(f"Every step of {count(found.impossible, 'impossible sequence')} counts as wrong.")
    if found.misfit:
        verdicts.append(f"Warning: {misfit_warning(found)}, so do not trust the model's own figure or its confidence.")
    return verdicts
