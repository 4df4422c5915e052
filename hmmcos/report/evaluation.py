"""The report of `evaluate`."""

from hmmcos.accuracy.on_data.evaluation import Evaluation
from hmmcos.intervals import Estimate
from hmmcos.model.scenario import Scenario
from hmmcos.report.prediction import confusion_note, outcome_figures
from hmmcos.report.table import Report, text_table
from hmmcos.report.wording import assumptions, count, fixed, percent

# Real accuracy this far below the prediction, beyond both intervals, is worth a sentence.
SHORTFALL = 0.02


def evaluation_report(scenario: Scenario, found: Evaluation, decoder: str, seed: int) -> Report:
    hmm, measured, outcomes = scenario.model, found.measured, found.outcomes
    row = {
        "scenario": hmm.name,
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
        **(outcome_figures(outcomes) if outcomes else dict.fromkeys(("recall", "balanced_accuracy", "confusion"))),
    }
    lines = [
        *([_line("Real, against the true states", measured)] if measured else []),
        _line("Predicted at these lengths (simulated)", found.predicted),
        ["Label-free estimate", percent(found.label_free, 2), ""],
    ]
    title = f"{hmm.name} on {count(found.sequences, 'sequence')} ({count(found.steps, 'step')}), {decoder} decoder"
    table = text_table(["", "Accuracy", "95% interval"], lines, title)
    if outcomes:
        table.notes += [f"Balanced accuracy: {percent(outcomes.balanced_accuracy)}.", *confusion_note(outcomes)]
    table.notes += assumptions(scenario) + _verdicts(found)
    settings = {"states": outcomes.labels if outcomes else hmm.states, "decoder": decoder, "seed": seed}
    return Report(settings, [row], [table])


def _line(name: str, estimate: Estimate) -> list[str]:
    return [name, percent(estimate.accuracy, 2), f"{percent(estimate.low, 2)} to {percent(estimate.high, 2)}"]


def _verdicts(found: Evaluation) -> list[str]:
    verdicts = [] if found.measured else ["The data has no true states, so its real accuracy is unknown."]
    if found.log_likelihood is not None:
        ours, own = fixed(found.log_likelihood, 3), fixed(found.expected_log_likelihood, 3)
        verdicts.append(f"Log-likelihood a step: {ours} on this data, {own} on the model's own samples.")
    if found.impossible:
        verdicts.append(f"Impossible under the model, and counted as wrong: {count(found.impossible, 'sequence')}.")
    if found.misfit:
        verdicts.append(
            "Warning: the data fits the model much worse than the model's own samples do, "
            "so do not trust the predicted or the label-free accuracy."
        )
    elif found.measured and found.measured.high + SHORTFALL < found.predicted.low:
        verdicts.append("The real accuracy is clearly below the prediction: the model misses something in the data.")
    return verdicts
