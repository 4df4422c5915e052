"""The report of `evaluate`."""

from functools import partial

from hmmcos.accuracy.evaluate import Evaluation
from hmmcos.model.scenario import Scenario
from hmmcos.report.accuracy import (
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
from hmmcos.report.wording import assumptions, count, fixed, percent

FAILURES = {
    "impossible": "the data holds sequences that are impossible under the model",
    "likelihood": "the data's log-likelihood is much worse than that of the model's own samples",
    "order": "the order of the data's observations fits the model much worse than that of its own samples does",
}


def evaluation_report(scenario: Scenario, found: Evaluation, decoder: str, seed: int, is_training: bool) -> Report:
    hmm, measured, outcomes = scenario.model, found.measured, found.outcomes
    lines = [
        *(
            [["Real, against the true " + ("groups" if found.by_group else "states"), *estimate_cells(measured)]]
            if measured
            else []
        ),
        ["If the model is right (simulated)", *estimate_cells(found.predicted)],
        ["The model's confidence on this data", percent(found.label_free, 2), "", ""],
    ]
    title = f"{hmm.name} on {count(found.sequences, 'sequence')} ({count(found.steps, 'step')}), {decoder} decoder"
    tables = [estimates_table(title, lines)]
    tables[0].notes += assumptions(scenario) + _verdicts(found)
    if is_training and hmm.fitted and hmm.fitted.held_out:
        tables[0].notes.append(
            "This seems to be the data that the model was fitted to, which flatters it. "
            f"Its held-out accuracy was {percent(hmm.fitted.held_out.accuracy, 2)}."
        )
    if found.matching:
        tables.append(_matching_table(found.matching))
        if None in found.matching.values():
            tables[-1].notes.append(f"If states could share a label, {percent(found.many_to_one, 2)} would be right.")
    if outcomes:
        kind = "group" if found.by_group else "state"
        tables.append(outcome_table(outcomes, kind, "on this data"))
        tables[-1].notes += [
            f"The mean recall, or balanced accuracy, is {percent(outcomes.balanced_accuracy)}.",
            SEGMENT,
        ]
        tables += confusion_tables(outcomes, kind)
    settings = {"states": outcomes.labels if outcomes else hmm.states, "decoder": decoder, "seed": seed}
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
    }


def _matching_table(matching: dict[str, str | None]) -> Table:
    rows = [[state, "(none)" if label is None else label] for state, label in matching.items()]
    table = text_table(["Model's state", "True label"], rows, "The matching of states to labels", text=2)
    table.notes += matching_notes(matching)
    return table


def _verdicts(found: Evaluation) -> list[str]:
    verdicts = [] if found.measured else ["The data has no true states, so its real accuracy is unknown."]
    if found.measured and not found.prediction_holds:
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
