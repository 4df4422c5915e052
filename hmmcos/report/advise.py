"""The report of `advise`: single changes, or sets of sensors."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial

from hmmcos.accuracy.advise import Advice, Change, ChannelSet
from hmmcos.intervals import Estimate
from hmmcos.model.hmm import PLAIN_CHANNEL
from hmmcos.model.scenario import Scenario
from hmmcos.report.accuracy import (
    BOUNDS,
    FLATTERED,
    MATCHED,
    estimate_cells,
    fitted_settings,
    leading_tables,
    with_bounds,
)
from hmmcos.report.figures import Bar, draw_advice
from hmmcos.report.table import Column, Headline, Report, Row, Table
from hmmcos.report.wording import accuracy_percent, amount_read, assumptions, count, estimate_percent, percent, points

PURPOSES = {
    "subjects": "The intervals are for new subjects.",
    "sequences": "The intervals are for new recordings like these, and not for new subjects.",
    "steps": "The intervals are for more of the same recording, and not for new recordings or new subjects.",
}


def advice_report(scenario: Scenario, advice: Advice) -> Report:
    are_channels = list(advice.sensors.values()) == [[channel.name] for channel in scenario.model.channels]
    noun = "channel" if are_channels else "sensor"
    columns, conclusion, notes = _sets(advice, noun) if advice.sets else _changes(advice, noun)
    named = {name: members for name, members in advice.sensors.items() if members != [name]}
    notes += [f"The sensor {name} is {', '.join(members)}." for name, members in named.items()]
    title = _title(scenario.model.name, advice)
    notes = [Headline(conclusion), *_cautions(advice), *notes, *assumptions(scenario)]
    notes.append(
        f"The model's figures are simulated at length {advice.length:,}, on shared trials with seed {advice.seed}."
    )
    settings = {
        "scenario": scenario.model.name,
        "length": advice.length,
        "objective": advice.objective.name,
        "seed": advice.seed,
        **with_bounds("baseline", advice.baseline),
        "assumed_uniform_transitions": scenario.assumed_uniform,
        "conclusion": conclusion,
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
    table = Table(columns, advice.sets or advice.changes, title, notes)
    # With folds, the advice has a held-out figure of its own.
    tables = [table] if advice.folds else [*leading_tables(scenario.model), table]
    return Report(settings, rows, tables, draw=partial(draw_advice, scenario.model.name, advice, _bars(advice)))


def _decimals(estimate: Estimate) -> int:
    """`predict` simulates other trials, so a digit that is only noise would seem to contradict it."""
    if estimate.method != "simulated" or estimate.margin < 0.0005:
        return 2
    return 1 if estimate.margin < 0.005 else 0


def _without_margin(estimate: Estimate) -> str:
    """With no margin beside it, a simulated figure does not claim a second decimal."""
    return estimate_percent(estimate, min(_decimals(estimate), 1 if estimate.method == "simulated" else 2))


def _title(name: str, advice: Advice) -> str:
    baseline = advice.baseline
    start = f"{name}: {advice.objective.wording} is {estimate_percent(baseline, _decimals(baseline))}"
    if advice.steps and advice.sequences:
        data = amount_read(advice.steps, advice.sequences, advice.subjects)
        where = f"held out in {advice.folds} folds of {data}" if advice.folds else f"on {data}"
        interval = f"95% interval of {percent(baseline.low)} to {percent(baseline.high)}"
        return f"{start} {where}, with a {interval}; the model expects {_without_margin(advice.model_baseline)}"
    margin = f" +/-{100 * baseline.margin:.2g}" if baseline.method == "simulated" else ""
    return f"{start}{margin} at length {advice.length:,}, if the model is right"


def _cautions(advice: Advice) -> list[str]:
    notes = [PURPOSES[advice.units]] if advice.units else []
    if advice.matching:
        notes.append(MATCHED)
    elif advice.training_data and not advice.folds:
        notes.append(f"{FLATTERED}; --folds 5 refits.")
    record = advice.track_record
    if record and not record.agrees:
        notes.append(
            f"Warning: the model expects {_without_margin(record.expected)} but scored "
            f"{estimate_percent(record.held_out, 2)} on held-out data, so check this advice with --data."
        )
    return notes


def _rank(row: Change | ChannelSet) -> str:
    return f"{row.rank}-{row.last_rank} tied" if row.tied else str(row.rank or "untested")


def _action(change: Change) -> str:
    if change.change == "posterior":
        return "decode by posterior"
    if change.change == "drop":
        return f"drop {change.channel}"
    return "observe twice per step" if change.channel == PLAIN_CHANNEL else f"observe {change.channel} twice"


def _changes(advice: Advice, noun: str) -> tuple[list[Column], str, list[str]]:
    ranked, baseline = [change for change in advice.changes if change.rank], advice.baseline
    largest = max(max(-change.low, change.high) for change in ranked)
    gain = partial(points, decimals=max(2, -math.floor(math.log10(largest)) - 1), signed=True)

    def accuracy(change: Change) -> str:
        if not change.gain:
            return estimate_percent(baseline, _decimals(baseline))
        return accuracy_percent(min(1, max(0, baseline.error_rate - change.gain)), _decimals(baseline))

    def if_ranked(header: str, cell: Callable[[Change], str]) -> Column:
        return Column(header, lambda change: cell(change) if change.rank else "")

    columns = [
        Column("Rank", _rank, is_text=True),
        Column("Change", _action, is_text=True),
        if_ranked("Gain", lambda change: gain(change.gain)),
        if_ranked(BOUNDS[0], lambda change: gain(change.low)),
        if_ranked(BOUNDS[1], lambda change: gain(change.high)),
        if_ranked("Accuracy", accuracy),
    ]
    note = "Gains are in percentage points."
    if advice.on_data:
        columns.append(Column("Model", lambda change: gain(change.model_gain)))
        note += (
            " They are measured on the data, and Model is what the model expects. The data cannot show a second "
            "observation, so that change is untested."
        )
    return columns, _conclusion(ranked, gain, noun), [note]


def _conclusion(ranked: Sequence[Change], gain: Callable[[float], str], noun: str) -> str:
    def figure(change: Change, rivals: Sequence[Change]) -> str:
        level = ranked[(change.rank or 1) - 1 : change.last_rank]
        is_tied = any(rival in level for rival in rivals if rival is not change)
        return f"({gain(change.gain)} points{', in a tie' if is_tied else ''})"

    clear = [change for change in ranked if change.low > 0]
    sentence = "No change gives a clear gain."
    if clear:
        sentence = f"The best change with a clear gain is to {_action(clear[0])} {figure(clear[0], ranked)}."
    drops = [change for change in ranked if change.change == "drop"]
    if drops:
        sentence += f" The {noun} that costs most to lose is {drops[-1].channel} {figure(drops[-1], drops)},"
        sentence += f" and the one that costs least to lose is {drops[0].channel} {figure(drops[0], drops)}."
    return sentence


def _sets(advice: Advice, noun: str) -> tuple[list[Column], str, list[str]]:
    search, best = advice.search, advice.sets[0]
    assert search
    columns = [
        Column("Rank", _rank, is_text=True),
        Column("Accuracy", lambda chosen: str(estimate_cells(chosen)[0])),
        Column(BOUNDS[0], lambda chosen: estimate_cells(chosen)[1]),
        Column(BOUNDS[1], lambda chosen: estimate_cells(chosen)[2]),
        Column(f"{noun.capitalize()}s", lambda chosen: ", ".join(chosen.channels), is_text=True),
    ]
    ties = f", which cannot be told from {count(best.last_rank - 1, 'other set')} here" if best.tied else ""
    conclusion = f"Keep {', '.join(best.channels)} ({estimate_percent(best, 2)}){ties}."
    of_sensors = f"{search.keep} of the {count(len(search.sensors), noun)}"
    if search.is_exhaustive:
        notes = [f"The search was exhaustive: it tried {count(search.possible_sets, 'set')} of {of_sensors}."]
    else:
        how = "with swaps" if search.rounds_of_swaps else f"{search.stride} at a time"
        notes = [f"There are too many sets of {of_sensors} to try them all, so the search was greedy, {how}."]
    if best.raw_accuracy - best.accuracy >= 5e-5:
        notes.append(
            f"The first set scored {percent(best.raw_accuracy, 2)}, but the best of many is partly the luckiest. So "
            f"every accuracy is lowered by the {points(best.raw_accuracy - best.accuracy)} points that luck would add."
        )
    if advice.on_data:
        columns.insert(-1, Column("Model", lambda chosen: accuracy_percent(1 - chosen.model_accuracy, 2)))
        notes.append("Accuracy is measured on the data, and Model is what the model expects.")
    return columns, conclusion, notes


def _set_row(chosen: ChannelSet) -> Row:
    fields = "channels", "accuracy", "low", "high", "rank", "last_rank", "tied", "raw_accuracy", "model_accuracy"
    return {field: getattr(chosen, field) for field in fields}


def _bars(advice: Advice) -> list[Bar]:
    return [
        *(Bar(_action(c), (c.low, c.gain, c.high) if c.rank else None, c.model_gain) for c in advice.changes),
        *(Bar(", ".join(s.channels), (s.low, s.accuracy, s.high), s.model_accuracy) for s in advice.sets),
    ]
