"""The report of `evaluate`."""

from functools import partial

from hmmcos.accuracy.evaluate import Evaluation
from hmmcos.model.scenario import Scenario
from hmmcos.report.accuracy import (
    FLATTERED,
    MATCHED,
    SEGMENT,
    confusion_tables,
    estimate_cells,
    estimates_table,
    outcome_figures,
    outcome_table,
)
from hmmcos.report.figures import draw_real_confusions
from hmmcos.report.table import Report, Row, Table, text_table
from hmmcos.report.wording import amount_read, assumptions, count, fixed, percent

FAILURES = {
    "impossible": "the data holds sequences that are impossible under the model",
    "likelihood": "the data's log-likelihood is much worse than that of the model's own samples",
    "order": "the order of the data's observations fits the model much worse than that of its own samples does",
}


def evaluation_report(scenario: Scenario, evaluation: Evaluation) -> Report:
    hmm, outcomes = scenario.model, evaluation.outcomes
    kind = "group" if evaluation.by_group else "state"
    tables = [_accuracy_table(scenario, evaluation, kind)]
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
        "predicted": evaluation.predicted.accuracy,
        "predicted_low": evaluation.predicted.low,
        "predicted_high": evaluation.predicted.high,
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
    }


def _accuracy_table(scenario: Scenario, evaluation: Evaluation, kind: str) -> Table:
    hmm = scenario.model
    lines = []
    if evaluation.measured:
        lines.append([f"Real, against the true {kind}s", *estimate_cells(evaluation.measured)])
    lines.append(["If the model is right (simulated)", *estimate_cells(evaluation.predicted)])
    lines.append(["The model's confidence on this data", percent(evaluation.label_free, 2), "", ""])
    data = amount_read(evaluation.steps, evaluation.sequences, evaluation.subjects)
    table = estimates_table(f"{hmm.name} on {data}, {evaluation.decoder} decoder", lines)
    table.notes += assumptions(scenario) + _verdicts(evaluation)
    if evaluation.may_be_training_data and hmm.fitted and hmm.fitted.held_out:
        table.notes.append(f"{FLATTERED}. Its held-out accuracy was {percent(hmm.fitted.held_out.accuracy, 2)}.")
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
