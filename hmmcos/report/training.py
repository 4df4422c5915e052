"""The report of `predict --trained-on`: how much data a fit needs."""

from collections.abc import Sequence
from functools import partial

from hmmcos.accuracy.monte_carlo.training import Trained
from hmmcos.accuracy.on_data.track_record import TrackRecord
from hmmcos.model.scenario import Scenario
from hmmcos.report.plots.training import draw_training_curve
from hmmcos.report.real_accuracy import held_out_figures, held_out_table
from hmmcos.report.table import Column, Headline, Report, Row, Table
from hmmcos.report.wording import accuracy_percent, assumptions, estimate_percent


def training_report(scenario: Scenario, curve: Sequence[Trained], record: TrackRecord | None, seed: int) -> Report:
    hmm, unlabelled = scenario.model, curve[0].unlabelled
    columns = [
        Column("Length", lambda point: f"{point.length:,}"),
        Column("Trained on", lambda point: f"{point.trained_on:,}"),
        Column("Accuracy", lambda point: Headline(estimate_percent(point, 2))),
        Column("Margin", lambda point: f"+/-{100 * point.margin:.2g}"),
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
        *assumptions(scenario),
    ]
    kind = "unlabelled" if unlabelled else "labelled"
    table = Table(columns, curve, f"{hmm.name}: accuracy of a fit to {kind} steps, if the model is right", notes)
    settings = {
        "scenario": hmm.name,
        "states": hmm.states,
        "seed": seed,
        "unlabelled": unlabelled,
        "assumed_uniform_transitions": scenario.assumed_uniform,
    }
    tables = [held_out_table(hmm, record), table] if record else [table]
    rows = [_row(point, record) for point in curve]
    return Report(settings, rows, tables, draw=partial(draw_training_curve, hmm.name, curve))


def _row(point: Trained, record: TrackRecord | None) -> Row:
    return {
        "length": point.length,
        "trained_on": point.trained_on,
        "accuracy": point.accuracy,
        "low": point.low,
        "high": point.high,
        "method": point.method,
        "error_rate": point.error_rate,
        "training_spread": point.training_spread,
        "training_sets": point.training_sets,
        "model_accuracy": point.true_model.accuracy,
        **held_out_figures(record),
    }
