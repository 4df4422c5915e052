"""The report of `advise`: single changes, or sets of sensors."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial

from hmmcos.accuracy.advise import Advice, Change, ChannelSet
from hmmcos.model.hmm import PLAIN_CHANNEL
from hmmcos.model.scenario import Scenario
from hmmcos.report.accuracy import (
    BOUNDS,
    FLATTERED,
    MATCHED,
    estimate_cells,
    fit_findings,
    fitted_settings,
    with_bounds,
)
from hmmcos.report.figures import Bar, draw_advice
from hmmcos.report.table import Column, Report, Row, Table
from hmmcos.report.wording import (
    PURPOSES,
    accuracy_percent,
    amount_read,
    assumptions,
    count,
    estimate_percent,
    interval_text,
    listing,
    plus_or_minus,
    points,
    size_of_gap,
)
from hmmcos.report.writers import on_one_screen


def advice_report(scenario: Scenario, advice: Advice, details: bool = False) -> Report:
    """Without `details`, the tables fit one screen."""
    table = _sets(advice) if advice.sets else _changes(advice)
    named = {name: members for name, members in advice.sensors.items() if members != [name]}
    table.notes[:0] = [_as_it_stands(scenario.model.name, advice), *_cautions(advice)]
    table.notes += [f"The sensor {name} is {listing(members, 4)}." for name, members in named.items()]
    table.notes += assumptions(scenario)
    settings = {
        "scenario": scenario.model.name,
        "length": advice.length,
        "objective": advice.objective.name,
        "seed": advice.seed,
        **with_bounds("baseline", advice.baseline),
        "assumed_uniform_transitions": scenario.assumed_uniform,
        "conclusion": table.title,
        "basis": "data" if advice.on_data else "model",
        "model_baseline": advice.model_baseline.accuracy,
        "sensors": named or None,
        "folds": advice.folds,
        "matching": advice.matching,
        "search": advice.search and ("exhaustive" if advice.search.is_exhaustive else "greedy"),
        "sequences": advice.sequences,
        "steps": advice.steps,
        "subjects": advice.subjects,
        "training_data": advice.training_data,
        **fitted_settings(scenario.model),
        "units": advice.units,
    }
    rows = [*(asdict(change) | {"tied": change.tied} for change in advice.changes), *map(_set_row, advice.sets)]
    if not advice.folds:  # with them, the advice has a held-out figure of its own
        table.title = " ".join([*fit_findings(scenario.model), table.title])
    tables = [table if details else on_one_screen(table, [], both_ends=not advice.sets)]
    return Report(settings, rows, tables, draw=partial(draw_advice, scenario.model.name, advice, _bars(advice)))


def _as_it_stands(name: str, advice: Advice) -> str:
    baseline = advice.baseline
    start = f"As it stands, {name} has {advice.objective.wording} {estimate_percent(baseline, 2)}"
    if advice.steps and advice.sequences:
        data = amount_read(advice.steps, advice.sequences, advice.subjects)
        where = f"held out in {advice.folds} folds of {data}" if advice.folds else f"on {data}"
        return f"{start} ({interval_text(baseline)}), {where}."
    margin = f" {plus_or_minus(baseline.margin)}" if baseline.method == "simulated" else ""
    return f"{start}{margin} at length {advice.length:,}, if the model is right. The seed was {advice.seed}."


def _cautions(advice: Advice) -> list[str]:
    notes = [f"The intervals are for {PURPOSES[advice.units]}."] if advice.units else []
    if advice.matching:
        notes.append(f"{MATCHED}.")
    elif advice.training_data and not advice.folds:
        notes.append(f"{FLATTERED}; --folds 5 refits.")
    record = advice.track_record
    if record and not record.agrees:
        gap = size_of_gap(record.held_out.accuracy - record.expected.accuracy)
        notes.append(f"Warning: the held-out accuracy is {gap}, than the model expects. Check this advice with --data.")
    return notes


def _rank(row: Change | ChannelSet) -> str:
    return f"{row.rank}-{row.last_rank} tied" if row.tied else str(row.rank)


def _action(change: Change) -> str:
    if change.change == "posterior":
        return "decode by posterior"
    if change.change == "drop":
        return f"drop {change.channel}"
    return "observe twice per step" if change.channel == PLAIN_CHANNEL else f"observe {change.channel} twice"


def _changes(advice: Advice) -> Table:
    """Those that have a rank: data cannot show a second observation."""
    ranked, baseline = [change for change in advice.changes if change.rank], advice.baseline
    largest = max(max(-change.low, change.high) for change in ranked)
    gain = partial(points, decimals=max(2, -math.floor(math.log10(largest)) - 1), signed=True)

    def accuracy(change: Change) -> str:
        if not change.gain:
            return estimate_percent(baseline, 2)
        return accuracy_percent(min(1, max(0, baseline.error_rate - change.gain)), 2)

    columns = [
        Column("Rank", _rank, is_text=True),
        Column("Change", _action, is_text=True),
        Column("Gain", lambda change: gain(change.gain)),
        Column(BOUNDS[0], lambda change: gain(change.low)),
        Column(BOUNDS[1], lambda change: gain(change.high)),
        Column("Accuracy", accuracy),
    ]
    note = "Gains are in percentage points."
    if advice.on_data:
        columns.append(Column("Expected", lambda change: gain(change.model_gain)))
        note += " Expected is the gain if the model is right."
    return Table(columns, ranked, _conclusion(ranked, gain), [note])


def _conclusion(ranked: Sequence[Change], gain: Callable[[float], str]) -> str:
    def figure(change: Change, rivals: Sequence[Change]) -> str:
        level = ranked[(change.rank or 1) - 1 : change.last_rank]
        is_tied = any(rival in level for rival in rivals if rival is not change)
        return f"({gain(change.gain)} points{', in a tie' if is_tied else ''})"

    certain = [change for change in ranked if change.low > 0]
    sentence = "No change is sure to gain anything."
    if certain:
        sentence = f"The best change is to {_action(certain[0])} {figure(certain[0], ranked)}."
    drops = [change for change in ranked if change.change == "drop"]
    if drops:
        sentence += f" The sensor that costs most to lose is {drops[-1].channel} {figure(drops[-1], drops)},"
        sentence += f" and the one that costs least to lose is {drops[0].channel} {figure(drops[0], drops)}."
    return sentence


def _sets(advice: Advice) -> Table:
    search, best = advice.search, advice.sets[0]
    assert search
    columns = [
        Column("Rank", _rank, is_text=True),
        Column("Accuracy", lambda chosen: str(estimate_cells(chosen)[0])),
        Column(BOUNDS[0], lambda chosen: estimate_cells(chosen)[1]),
        Column(BOUNDS[1], lambda chosen: estimate_cells(chosen)[2]),
        Column("Sensors", lambda chosen: ", ".join(chosen.channels), is_text=True),
    ]
    ties = f", which cannot be told from {count(best.last_rank - 1, 'other set')} here" if best.tied else ""
    conclusion = f"Keep {', '.join(best.channels)} ({advice.objective.wording} {estimate_percent(best, 2)}){ties}."
    of_sensors = f"{search.keep} of the {count(len(search.sensors), 'sensor')}"
    if search.is_exhaustive:
        notes = [f"Every set of {of_sensors} was tried."]
    else:
        how = "with swaps" if search.rounds_of_swaps else f"{search.stride} at a time"
        notes = [f"There are too many sets of {of_sensors} to try them all, so the search was greedy, {how}."]
    if best.raw_accuracy - best.accuracy >= 5e-5:
        luck = points(best.raw_accuracy - best.accuracy, 2)
        notes.append(f"The best of many is partly the luckiest, so each is lowered by {luck} points.")
    if advice.on_data:
        columns.insert(-1, Column("Expected", lambda chosen: accuracy_percent(1 - chosen.model_accuracy)))
        notes.append("Expected is the accuracy if the model is right.")
    return Table(columns, advice.sets, conclusion, notes)


def _set_row(chosen: ChannelSet) -> Row:
    fields = "channels", "accuracy", "low", "high", "rank", "last_rank", "tied", "raw_accuracy", "model_accuracy"
    return {field: getattr(chosen, field) for field in fields}


def _bars(advice: Advice) -> list[Bar]:
    return [
        *(Bar(_action(c), (c.low, c.gain, c.high), c.model_gain) for c in advice.changes if c.rank),
        *(Bar(", ".join(s.channels), (s.low, s.accuracy, s.high), s.model_accuracy) for s in advice.sets),
    ]
