"""The reports of `predict`: the accuracy at each length, and how much data a fit needs."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from hmmcos.accuracy.chain_cosine import chain_cosines
from hmmcos.accuracy.outcomes import SimulatedOutcomes
from hmmcos.accuracy.predict import Prediction, TrackRecord, Trained
from hmmcos.accuracy.predictors import Cosines, cosines, each_position_alone
from hmmcos.accuracy.trials import Task
from hmmcos.intervals import Estimate
from hmmcos.model.hmm import HMM
from hmmcos.model.lengths import share_cut
from hmmcos.model.scenario import Scenario
from hmmcos.report.accuracy import (
    SEGMENT,
    all_outcomes,
    brief_outcomes,
    confusion_tables,
    fit_findings,
    fitted_settings,
    held_out_figures,
    outcome_figures,
)
from hmmcos.report.figures import draw_predictions, draw_training_curve
from hmmcos.report.table import Column, Headline, Report, Row, Table, text_table
from hmmcos.report.wording import (
    accuracy_percent,
    assumptions,
    estimate_percent,
    listing,
    percent,
    plus_or_minus,
    roughly,
    size_of_gap,
)

RARE_ERRORS = 1e-3

# The cell of each length, by the row's label.
Lines = dict[str, Callable[[Prediction], str]]
STATE_BASELINES: Lines = {
    "Baseline: each step alone": lambda p: _one_step(each_position_alone(p.task.source, p.task.length)),
    "Baseline: commonest state": lambda p: _baseline(p.commonest_state),
}


def prediction_report(scenario: Scenario, predictions: Sequence[Prediction], details: bool = False) -> Report:
    """Without `details`, the tables fit one screen."""
    hmm = scenario.model
    formula = cosines(hmm, scenario.cosine.over, as_written=scenario.cosine_entries)
    settings = _settings(scenario, predictions[0], precision=predictions[0].precision, cosine=scenario.cosine.over)
    typical = _typical(predictions)
    tables = [_answer(scenario, formula, predictions)]
    if details:
        tables += [_further_figures(predictions), *_detailed_states(typical, predictions)]
    else:
        tables.append(_brief_states(typical, tables))
    draw = partial(draw_predictions, predictions, typical, formula.predicted)
    return Report(settings, _Rows(formula, predictions), tables, draw=draw)


def _typical(predictions: Sequence[Prediction]) -> Prediction:
    """The longest, or the nearest to a fitted model's data: far beyond that, its chain may drift into a few states."""
    fitted = predictions[0].task.source.fitted
    if fitted:
        return min(predictions, key=lambda p: abs(math.log(p.task.length * fitted.sequences / fitted.steps)))
    return max(predictions, key=lambda p: p.task.length)


def _track_record(predictions: Sequence[Prediction]) -> TrackRecord | None:
    """If a column is at the record's length, both show the same figure."""
    return next((each for each in predictions if each.is_at_fitted_length), predictions[0]).track_record


def _settings(scenario: Scenario, prediction: Prediction, **own: object) -> Row:
    common = {"scenario": scenario.model.name, "states": scenario.model.states, "seed": prediction.task.seed}
    return {**common, **own, **fitted_settings(scenario.model), "assumed_uniform_transitions": scenario.assumed_uniform}


def _figures(estimate: Estimate) -> Row:
    return {field: getattr(estimate, field) for field in ("accuracy", "low", "high", "method", "error_rate")}


@dataclass(frozen=True)
class _Rows:
    """Made only if they are written, and one at a time, because each holds a whole confusion matrix."""

    formula: Cosines
    predictions: Sequence[Prediction]

    def __iter__(self) -> Iterator[Row]:
        return map(self._row, self.predictions)

    def _row(self, prediction: Prediction) -> Row:
        details = prediction.details
        groups: Row | None = None
        if details.groups:
            by_group = _by_label(prediction, details.groups, details.group_spread)
            groups = {
                "accuracy": 1 - (prediction.group_error_rate or 0),
                **by_group,
                **_shares_and_margins(details.groups),
                "commonest_group": prediction.commonest_group,
                "each_position_alone": prediction.each_position_by_group.accuracy,
            }
        return {
            "length": prediction.task.length,
            **_figures(prediction),
            "cosine": self.formula.predicted,
            "commonest_state": prediction.commonest_state,
            "each_position_alone": prediction.each_position_alone,
            "posterior": 1 - prediction.posterior_error_rate,
            "unreachable": prediction.unreachable,
            "simulated_trials": details.trials,
            **_by_label(prediction, details.states, details.spread),
            "groups": groups,
            "switching": prediction.switching,
            "filtering": 1 - prediction.filtering_error_rate,
            **held_out_figures(_track_record(self.predictions)),
            "chain_cosine": prediction.chain_cosine,
            **_shares_and_margins(details.states),
        }


def _by_label(prediction: Prediction, outcomes: SimulatedOutcomes, spread: tuple[float, float] | None) -> Row:
    return {**outcome_figures(outcomes), "balanced_accuracy": _balanced(prediction, outcomes), "spread": spread}


def _shares_and_margins(outcomes: SimulatedOutcomes) -> Row:
    return {
        "shares": dict(zip(outcomes.labels, outcomes.occupancy.tolist(), strict=True)),
        "recall_margin": outcomes.margins(outcomes.recall),
        "segments_found_margin": outcomes.margins(outcomes.segments_found),
    }


def _balanced(prediction: Prediction, outcomes: SimulatedOutcomes | None) -> float | None:
    """Unknown if a state that can occur was hardly sampled: its recall counts as much as any other's."""
    return None if prediction.undersampled or not outcomes else outcomes.balanced_accuracy


def _by_length(title: str, lines: Lines, predictions: Sequence[Prediction]) -> Table:
    """A row that is wholly blank is left out."""
    rows = [[label, *map(cell, predictions)] for label, cell in lines.items()]
    headers = ["Length", *(f"{prediction.task.length:,}" for prediction in predictions)]
    return text_table(headers, [row for row in rows if any(row[1:])], title)


def _answer(scenario: Scenario, formula: Cosines, predictions: Sequence[Prediction]) -> Table:
    hmm = scenario.model
    lines: Lines = {"Accuracy": _accuracy, "  method": lambda p: p.method, "  95% margin, in points": _margin}
    if hmm.groups:
        lines["Accuracy by group (simulated)"] = lambda p: _beside_accuracy(p, p.group_error_rate)
        lines["Baseline: group from one step"] = lambda p: _one_step(p.each_position_by_group)
        lines["Baseline: commonest group"] = lambda p: _baseline(p.commonest_group)
    else:
        lines |= STATE_BASELINES
    lines[f"Formula: cosine ({scenario.cosine.over})"] = lambda p: _baseline(formula.predicted)
    lines["Formula: chain cosine"] = lambda p: _baseline(p.chain_cosine)
    table = _by_length(f"{hmm.name}: accuracy of Viterbi decoding, if the model is right", lines, predictions)
    _lead_with_the_fit(table, hmm, _track_record(predictions))
    missed = [f"{p.task.length:,}" for p in predictions if p.precision and p.margin > p.precision]
    if missed:
        table.notes.append(f"The work ran out before that precision was reached at length {listing(missed)}.")
    if hmm.fitted and not hmm.fitted.labelled:
        table.notes.append("The model was fitted without labels, so its states may not be the real ones.")
    table.notes += _ending_notes([prediction.task for prediction in predictions]) + assumptions(scenario)
    if formula.undefined:
        table.notes.append(f"The cosine formula does not apply, because {formula.undefined}.")
    reasons = [chain_cosines((hmm,), p.task.length)[0].undefined for p in predictions if not p.chain_cosine]
    table.notes += [f"The chain cosine is left out, because {reason}." for reason in dict.fromkeys(reasons) if reason]
    return table


def _lead_with_the_fit(table: Table, hmm: HMM, record: TrackRecord | None) -> None:
    """A fitted model's held-out accuracy, and any misfit, come before its own figures."""
    if record:
        table.notes.insert(0, _agreement(record))
    if lead := fit_findings(hmm):
        table.title = " ".join([*lead, "Below is the", table.title.removeprefix(f"{hmm.name}: ")])


def _agreement(record: TrackRecord) -> str:
    held_out, expected = record.held_out, record.expected
    own = f"At length {record.length:,}, as in its data, the model expects {estimate_percent(expected, 2)}"
    if record.agrees:
        return f"{own}, which agrees."
    gap = size_of_gap(held_out.accuracy - expected.accuracy)
    return f"{own}. The two disagree: expect the held-out accuracy, which is {gap}."


def _ending_notes(tasks: Sequence[Task]) -> list[str]:
    if not tasks[0].has_ends:
        return []
    notes = ["Sequences stop by themselves, so a length is only a cap."]
    for task in dict.fromkeys(tasks):
        cut = share_cut(task.source, task.length)
        how_many = percent(cut) if cut >= 0.001 else "under 0.1%"
        notes.append(f"A cap of {task.length:,} cuts {how_many} of them; the mean length is {task.mean_length:,.1f}.")
    return notes


def _further_figures(predictions: Sequence[Prediction]) -> Table:
    lines: Lines = {
        "Posterior decoding (the best)": lambda p: _beside_accuracy(p, p.posterior_error_rate),
        "Filtering (in real time)": lambda p: _beside_accuracy(p, p.filtering_error_rate),
        "One sequence, 5th percentile": lambda p: _percentile(p, 0),
        "One sequence, 95th percentile": lambda p: _percentile(p, 1),
        "Mean recall of the states": lambda p: percent(_balanced(p, p.details.states)),
        "Mean recall of the groups": lambda p: percent(_balanced(p, p.details.groups)),
    }
    if predictions[0].task.source.groups:
        lines |= STATE_BASELINES
    if any(0 < prediction.most_errors < RARE_ERRORS for prediction in predictions):
        lines["Steps for each wrong step"] = _steps_per_error
    return _by_length(f"Other decoders and figures, simulated with seed {predictions[0].task.seed}", lines, predictions)


def _margin(prediction: Prediction) -> str:
    if prediction.method not in ("bounded", "simulated"):
        return ""
    return plus_or_minus(prediction.margin)


def _steps_per_error(prediction: Prediction) -> str:
    """Where all that is known of the error rate is a bound, that is shown."""
    if not prediction.most_errors:
        return ""
    if prediction.most_errors > 2 * prediction.error_rate:
        return f"over {roughly(1 / prediction.most_errors)}"
    return roughly(1 / prediction.error_rate)


def _accuracy(prediction: Prediction) -> str:
    """A held-out accuracy is the better answer, where there is one."""
    text = estimate_percent(prediction, 2)
    return text if prediction.held_out else Headline(text)


def _percentile(prediction: Prediction, end: int) -> str:
    spread = prediction.details.spread
    return percent(spread[end]) if spread else ""


def _baseline(accuracy: float | None) -> str:
    return "" if accuracy is None else accuracy_percent(round(1 - accuracy, 13), 2)


def _one_step(baseline: Estimate) -> str:
    return f"about {percent(baseline.accuracy)}" if baseline.method == "simulated" else _baseline(baseline.accuracy)


def _beside_accuracy(prediction: Prediction, error_rate: float | None) -> str:
    """A figure that comes from the accuracy is known no better where it equals it."""
    if error_rate is None:
        return ""
    return estimate_percent(prediction, 2) if error_rate == prediction.error_rate else accuracy_percent(error_rate, 2)


def _brief_states(typical: Prediction, others: Sequence[Table]) -> Table:
    """The groups if there are any, or else the states."""
    outcomes, kind = typical.details.states, "state"
    if typical.details.groups:
        outcomes, kind = typical.details.groups, "group"
    notes = [f"Recall is the share of a {kind}'s steps that is right; +/- is its 95% margin."]
    if typical.unreachable:
        notes.append(_unreachable(typical))
    return brief_outcomes(outcomes, kind, _simulated_at(typical), notes, others)


def _simulated_at(prediction: Prediction) -> str:
    return f"simulated at length {prediction.task.length:,}"


def _unreachable(prediction: Prediction) -> str:
    return f"No sequence of length {prediction.task.length:,} can reach {listing(prediction.unreachable, 4)}."


def _detailed_states(typical: Prediction, predictions: Sequence[Prediction]) -> list[Table]:
    states, groups = typical.details.states, typical.details.groups
    tables = [all_outcomes(states, "state", _simulated_at(typical))]
    if groups:
        tables.insert(0, all_outcomes(groups, "group", _simulated_at(typical)))
    notes = tables[-1].notes
    if typical.unreachable:
        notes.append(_unreachable(typical))
    rare = list(dict.fromkeys(state for prediction in predictions for state in prediction.undersampled))
    if rare:
        lengths = listing([f"{p.task.length:,}" for p in predictions if p.undersampled])
        notes.append(f"At length {lengths}, these came up too rarely to give their recall: {listing(rare)}.")
    notes += ["Shares are exact, and +/- is a 95% margin, in points.", SEGMENT]
    return tables + confusion_tables(states, "state")


def learning_curve_report(scenario: Scenario, curve: Sequence[Trained]) -> Report:
    record, seed = _track_record([point.true_model for point in curve]), curve[0].true_model.task.seed
    hmm, unlabelled = scenario.model, curve[0].unlabelled
    columns = [
        Column("Length", lambda point: f"{point.length:,}"),
        Column("Trained on", lambda point: f"{point.trained_on:,}"),
        Column("Accuracy", lambda point: Headline(estimate_percent(point, 2))),
        Column("Margin", lambda point: plus_or_minus(point.margin)),
        Column("Unlucky", lambda point: accuracy_percent(1 - point.training_spread[0])),
        Column("Lucky", lambda point: accuracy_percent(1 - point.training_spread[1])),
        Column("Sets", lambda point: f"{point.training_sets:,}"),
        Column("True model", lambda point: estimate_percent(point.true_model, 2)),
    ]
    how = "by Baum-Welch, with its states then matched to the true ones" if unlabelled else "by counting"
    notes = [
        f"Training sets were sampled in sequences of the same length, with seed {seed}, and each was fitted {how}.",
        "Accuracy is the mean over the sets, and its 95% margin is in percentage points. One set in 20 does worse "
        "than the unlucky figure, and one in 20 better than the lucky one.",
        *_ending_notes([point.true_model.task for point in curve]),
        *assumptions(scenario),
    ]
    kind = "unlabelled" if unlabelled else "labelled"
    table = Table(columns, curve, f"{hmm.name}: accuracy of a fit to {kind} steps, if the model is right", notes)
    settings = _settings(scenario, curve[0].true_model, unlabelled=unlabelled)
    _lead_with_the_fit(table, hmm, record)
    rows = [_training_row(point, record) for point in curve]
    return Report(settings, rows, [table], draw=partial(draw_training_curve, hmm.name, curve))


def _training_row(point: Trained, record: TrackRecord | None) -> Row:
    return {
        "length": point.length,
        "trained_on": point.trained_on,
        **_figures(point),
        "training_spread": point.training_spread,
        "training_sets": point.training_sets,
        "model_accuracy": point.true_model.accuracy,
        **held_out_figures(record),
    }
