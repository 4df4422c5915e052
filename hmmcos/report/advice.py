"""The report of `advise`."""

import math
from collections.abc import Callable
from dataclasses import asdict
from functools import partial

from hmmcos.accuracy.advice import Advice, Change
from hmmcos.model.hmm import PLAIN_CHANNEL
from hmmcos.model.scenario import Scenario
from hmmcos.report.table import Column, Report, Table
from hmmcos.report.wording import accuracy_percent, assumptions, estimate_percent, listing, points


def advice_report(scenario: Scenario, advice: Advice, length: int, objective: str, seed: int) -> Report:
    baseline = advice.baseline
    largest = max(max(-change.low, change.high) for change in advice.changes)
    gain = partial(points, decimals=max(2, -math.floor(math.log10(largest)) - 1), signed=True)

    def accuracy(change: Change) -> str:
        if not change.gain:
            return estimate_percent(baseline, 2)
        return accuracy_percent(min(1, max(0, baseline.error_rate - change.gain)), 2)

    columns = [
        Column("Rank", lambda c: f"{c.rank}-{c.last_rank} tied" if c.tied else str(c.rank), is_text=True),
        Column("Change", _action, is_text=True),
        Column("Gain", lambda c: gain(c.gain)),
        Column("95% interval", lambda c: f"{gain(c.low)} to {gain(c.high)}"),
        Column("Accuracy", accuracy),
    ]
    title = f"{scenario.model.name}: {objective} accuracy at length {length:,} is {estimate_percent(baseline, 2)}"
    if baseline.method == "simulated":
        title += f" +/-{100 * baseline.margin:.2g}"
    conclusion = _conclusion(advice, gain)
    notes = [f"Gains are in points, simulated on shared trials with seed {seed}.", *assumptions(scenario), conclusion]
    settings = {
        "scenario": scenario.model.name,
        "length": length,
        "objective": objective,
        "seed": seed,
        "baseline": baseline.accuracy,
        "baseline_low": baseline.low,
        "baseline_high": baseline.high,
        "assumed_uniform_transitions": scenario.assumed_uniform,
        "conclusion": conclusion,
    }
    rows = [asdict(change) | {"tied": change.tied} for change in advice.changes]
    return Report(settings, rows, [Table(columns, advice.changes, title, notes)])


def _action(change: Change) -> str:
    if change.change == "repeat":
        return "take two readings a step" if change.channel == PLAIN_CHANNEL else f"read {change.channel} twice"
    return f"drop {change.channel}" if change.change == "drop" else "decode by posterior"


def _conclusion(advice: Advice, gain: Callable[[float], str]) -> str:
    def with_ties(change: Change, rivals: list[Change], name: Callable[[Change], str]) -> str:
        level = advice.changes[change.rank - 1 : change.last_rank]
        tied = [name(rival) for rival in rivals if rival in level and rival is not change]
        return f"({gain(change.gain)} points" + (f", tied with {listing(tied, 3)})" if tied else ")")

    best = advice.changes[0]
    sentence = "No change gives a clear gain"
    if best.low > 0:
        sentence = f"The best change is to {_action(best)} {with_ties(best, advice.changes, _action)}"
    if drops := [change for change in advice.changes if change.change == "drop"]:
        cost = with_ties(drops[0], drops, lambda change: str(change.channel))
        sentence += f", and the channel that costs least to lose is {drops[0].channel} {cost}"
    return sentence + "."
