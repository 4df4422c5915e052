"""The report of `predict`: a column for each length, on one screen."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from hmmcos.accuracy.confusion import Outcomes
from hmmcos.accuracy.prediction import Prediction
from hmmcos.accuracy.predictors.cosine import Cosines
from hmmcos.model.scenario import Scenario
from hmmcos.report.plots.confusion import draw_confusions
from hmmcos.report.table import Report, Row, text_table
from hmmcos.report.wording import accuracy_percent, assumptions, estimate_percent, listing, percent

MOST_STATES_SHOWN = 8
MOST_CONFUSIONS = 3


def prediction_report(scenario: Scenario, formula: Cosines, predictions: Sequence[Prediction]) -> Report:
    hmm, task = scenario.model, predictions[0].task
    settings = {
        "scenario": hmm.name,
        "states": hmm.states,
        "seed": task.seed,
        "cosine": scenario.cosine.over,
        "assumed_uniform_transitions": scenario.assumed_uniform,
    }
    lines = _accuracy_lines(scenario, formula, predictions)
    lines += _outcome_lines(predictions, lambda p: p.details.states, lambda p: p.details.spread)
    if hmm.groups:
        lines.append(_line("By group: accuracy*", predictions, lambda p: _beside_accuracy(p, p.group_error_rate or 0)))
        by_group = _outcome_lines(predictions, lambda p: p.details.groups, lambda p: p.details.group_spread)
        lines += [[f"  {label}", *cells] for label, *cells in by_group]
    headers = ["Length", *(f"{prediction.task.length:,}" for prediction in predictions)]
    table = text_table(headers, lines, f"{hmm.name}: expected accuracy of Viterbi decoding")
    table.notes += _notes(scenario, formula, predictions)
    rows = [_row(prediction, formula) for prediction in predictions]
    return Report(settings, rows, [table], draw=partial(draw_confusions, predictions))


def outcome_figures(outcomes: Outcomes) -> dict[str, object]:
    """The confusion matrix is in state order, as shares of all steps, with a row for each true state."""
    return {"recall": outcomes.recall, "balanced_accuracy": outcomes.balanced_accuracy, "confusion": outcomes.shares}


def _balanced(prediction: Prediction, outcomes: Outcomes) -> float | None:
    """Unknown if a state that can occur was hardly sampled: its recall counts as much as any other's."""
    return None if prediction.undersampled else outcomes.balanced_accuracy


def _row(prediction: Prediction, formula: Cosines) -> Row:
    details, groups = prediction.details, prediction.details.groups
    return {
        "length": prediction.task.length,
        "accuracy": prediction.accuracy,
        "low": prediction.low,
        "high": prediction.high,
        "method": prediction.method,
        "error_rate": prediction.error_rate,
        "cosine": formula.predicted,
        "commonest_state": prediction.commonest_state,
        "each_position_alone": prediction.each_position_alone,
        "posterior": 1 - prediction.posterior_error_rate,
        "unreachable": prediction.unreachable,
        "simulated_trials": details.trials,
        **outcome_figures(details.states),
        "balanced_accuracy": _balanced(prediction, details.states),
        "segments_found": details.states.segments_found,
        "spread": details.spread,
        "groups": groups
        and {
            "accuracy": 1 - (prediction.group_error_rate or 0),
            **outcome_figures(groups),
            "balanced_accuracy": _balanced(prediction, groups),
            "segments_found": groups.segments_found,
            "spread": details.group_spread,
        },
    }


def _line(label: str, predictions: Sequence[Prediction], cell: Callable[[Prediction], str]) -> list[str]:
    return [label, *map(cell, predictions)]


def _baseline(accuracy: float | None) -> str:
    return "" if accuracy is None else accuracy_percent(round(1 - accuracy, 13), 2)


def _beside_accuracy(prediction: Prediction, error_rate: float) -> str:
    """A figure that is at least the accuracy, and is known no better where it equals it."""
    same = error_rate == prediction.error_rate
    return estimate_percent(prediction, 2) if same else accuracy_percent(error_rate, 2)


def _accuracy_lines(scenario: Scenario, formula: Cosines, predictions: Sequence[Prediction]) -> list[list[str]]:
    def margin(prediction: Prediction) -> str:
        return f"+/-{100 * prediction.margin:.2g}" if prediction.method in ("bounded", "simulated") else ""

    lines = [
        _line("Accuracy", predictions, lambda p: estimate_percent(p, 2)),
        _line("  method", predictions, lambda p: p.method),
    ]
    if any(map(margin, predictions)):
        lines.append(_line("  margin, points", predictions, margin))
    if any(prediction.error_rate < 1e-3 and prediction.most_errors for prediction in predictions):
        lines.append(_line("  error rate", predictions, lambda p: f"{p.error_rate:.2e}" if p.error_rate else ""))
        if any(prediction.most_errors > 1.1 * prediction.error_rate for prediction in predictions):
            lines.append(_line("    at most", predictions, lambda p: f"{p.most_errors:.2e}"))
    return [
        *lines,
        _line(f"Cosine formula ({scenario.cosine.over})", predictions, lambda p: percent(formula.predicted, 2)),
        _line("Guessing the commonest state", predictions, lambda p: _baseline(p.commonest_state)),
        _line("Each position alone", predictions, lambda p: _baseline(p.each_position_alone)),
        _line("Posterior (overall ceiling)*", predictions, lambda p: _beside_accuracy(p, p.posterior_error_rate)),
    ]


def _outcome_lines(
    predictions: Sequence[Prediction], outcomes_of: Callable[[Prediction], Any], spread_of: Callable[[Prediction], Any]
) -> list[list[str]]:
    def pair(label: str, recall: dict[str, float | None], found: dict[str, float | None]) -> str:
        figures = recall[label], found[label]
        return "" if None in figures else "{:>4} {:>4}".format(*(percent(figure, 0) for figure in figures))

    def spread(prediction: Prediction) -> str:
        return "-".join(percent(bound, 0) for bound in spread_of(prediction)).replace("%", "", 1)

    by_length = [(outcomes.recall, outcomes.segments_found) for outcomes in map(outcomes_of, predictions)]
    last = outcomes_of(predictions[-1])
    labels, most = list(last.labels), MOST_STATES_SHOWN // (2 if predictions[0].details.groups else 1)
    heading = "Recall, segments found*"
    if len(labels) > most:
        recall = np.nan_to_num(last.decoded_as.diagonal(), nan=2)
        labels = [labels[i] for i in np.argsort(recall, kind="stable")[:most]]
        heading = "Lowest recall, segments found*"
    return [
        _line("Balanced accuracy*", predictions, lambda p: percent(_balanced(p, outcomes_of(p)))),
        _line("90% of single sequences*", predictions, spread),
        _line(heading, predictions, lambda p: ""),
        *([f"  {label}", *(pair(label, *figures) for figures in by_length)] for label in labels),
    ]


def confusion_note(outcomes: Outcomes, where: str = "") -> list[str]:
    pairs = [f"{true} as {seen} {100 * share:.2g}%" for true, seen, share in outcomes.most_confused(MOST_CONFUSIONS)]
    return [f"Most confused{where}, as a share of all steps: {'; '.join(pairs)}."] if pairs else []


def _notes(scenario: Scenario, formula: Cosines, predictions: Sequence[Prediction]) -> list[str]:
    last = predictions[-1]
    notes = confusion_note(last.details.states, f" at length {last.task.length:,}*")
    if last.details.groups:
        notes += confusion_note(last.details.groups, " groups*")
    for unreachable in dict.fromkeys(tuple(p.unreachable) for p in predictions if p.unreachable):
        longest = max(p.task.length for p in predictions if tuple(p.unreachable) == unreachable)
        notes.append(f"Unreachable at length {longest:,}: {listing(unreachable)}.")
    if undersampled := list(dict.fromkeys(state for prediction in predictions for state in prediction.undersampled)):
        notes.append(
            f"Sampled too rarely to trust their recall, or to give a balanced accuracy: {listing(undersampled)}."
        )
    if formula.undefined:
        notes.append(f"No cosine: {formula.undefined}.")
    notes += assumptions(scenario)
    return [*notes, f"* Simulated, seed {last.task.seed}. A segment is found if any of its steps is right."]
