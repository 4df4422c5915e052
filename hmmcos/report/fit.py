"""The report of `fit`: what each state is, how good the model is, and how it was found."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from hmmcos.arrays import Floats
from hmmcos.learning.fit import OUTDONE, Fit
from hmmcos.model.emissions.categorical import Channel
from hmmcos.model.emissions.family import Family
from hmmcos.model.emissions.multivariate import Multivariate
from hmmcos.model.hmm import BAUM_WELCH, COUNTING, HMM, PARTLY_LABELLED, PLAIN_CHANNEL
from hmmcos.report.table import Column, Headline, Report, Row, Shaded, Table, text_table
from hmmcos.report.wording import amount_read, count, percent

MOST_STATES_SHOWN, MOST_STATES_ACROSS = 40, 12
MOST_SYMBOLS_LISTED, COMMONEST_SYMBOLS = 10, 3


def state_rows(hmm: HMM, shares: Floats | None) -> list[Row]:
    """Each state's share of the steps, its mean stay (None if it is never left), any `final`, and what it emits."""
    return [
        {
            "state": state,
            "share": None if shares is None else float(shares[i]),
            "mean_stay": 1 / (1 - stay) if stay < 1 else None,
            **({} if hmm.final is None else {"final": float(hmm.final[i])}),
            "emits": {channel.name: _emitted(channel, i) for channel in hmm.channels},
        }
        for i, (state, stay) in enumerate(zip(hmm.states, hmm.transition.diagonal().tolist(), strict=True))
    ]


def _emitted(channel: Family, state: int) -> dict[str, Any]:
    """A numeric channel's parameters, or the probabilities of the symbols; of many, only the commonest."""
    if isinstance(channel, Multivariate):
        means, sds = (values[state].tolist() for values in channel.moments())
        return {name: {"mean": mean, "sd": sd} for name, mean, sd in zip(channel.columns, means, sds, strict=True)}
    if not isinstance(channel, Channel):
        return {name: float(values[state]) for name, values in channel.parameters.items()}
    row = channel.emission[state]
    shown = range(len(row)) if len(row) <= MOST_SYMBOLS_LISTED else np.argsort(-row, kind="stable")[:COMMONEST_SYMBOLS]
    return {channel.symbols[k]: float(row[k]) for k in shown}


def state_table(hmm: HMM, shares: Floats | None, title: str, recall: Mapping[str, float | None] | None = None) -> Table:
    """One row per state; or a column, where there are more figures than states."""
    rows, notes = state_rows(hmm, shares), ["The share is of all steps, and the mean stay is in steps."]
    if len(rows) > MOST_STATES_SHOWN:
        notes.append(f"These are the {MOST_STATES_SHOWN} commonest states; --format json has all {len(rows):,}.")
        rows = sorted(rows, key=lambda row: -(row["share"] or 0))[:MOST_STATES_SHOWN]
    figures = [
        Column("Share", lambda row: percent(row["share"])),
        Column("Mean stay", lambda row: "for ever" if row["mean_stay"] is None else f"{row['mean_stay']:,.1f}"),
        *(column for channel in hmm.channels for column in _columns(channel)),
    ]
    if hmm.final is not None:
        figures.insert(2, Column("Final", lambda row: percent(row["final"], 2)))
        notes.append("Final is the chance that a sequence stops after a step in the state.")
    if recall:
        figures.insert(2, Column("Recall", lambda row: percent(recall[row["state"]])))
        notes.append("Recall is the share of a state's held-out steps that were decoded rightly.")
    has_few_states = len(rows) <= min(len(figures), MOST_STATES_ACROSS)
    if len(hmm.column_names) == 1 or not has_few_states or any(figure.is_text for figure in figures):
        return Table([Column("State", lambda row: row["state"], is_text=True), *figures], rows, title, notes)
    lines = [[figure.header, *map(figure.cell, rows)] for figure in figures]
    table = text_table(["State", *(row["state"] for row in rows)], lines, title)
    table.notes += notes
    return table


def _columns(channel: Family) -> Iterator[Column]:
    prefix = "" if channel.name == PLAIN_CHANNEL else f"{channel.name} "

    def number(key: str) -> Column:
        digits = _significant_digits(channel.parameters[key])
        return Column(prefix + key, lambda row: f"{row['emits'][channel.name][key]:,.{digits}g}")

    def chance(symbol: str) -> Column:
        def cell(row: Row) -> Shaded:
            probability = row["emits"][channel.name][symbol]
            return Shaded(percent(probability, 0), probability)

        return Column(f"P({prefix}= {symbol})" if prefix else f"P({symbol})", cell)

    def commonest(row: Row) -> str:
        return ", ".join(f"{symbol} {percent(p, 0)}" for symbol, p in row["emits"][channel.name].items())

    def mean_and_sd(name: str, means: Floats) -> Column:
        digits = _significant_digits(means)

        def cell(row: Row) -> str:
            mean, sd = row["emits"][channel.name][name].values()
            return f"{mean:,.{digits}g} ({float(f'{sd:.2g}'):,g})"

        return Column(f"{name} mean (sd)", cell)

    if isinstance(channel, Multivariate):
        yield from map(mean_and_sd, channel.columns, channel.moments()[0].T)
    elif not isinstance(channel, Channel):
        yield from map(number, channel.parameters)
    elif channel.width > MOST_SYMBOLS_LISTED:
        yield Column(f"Commonest {prefix}symbols", commonest, is_text=True)
    else:
        seen = [
            symbol
            for symbol, most in zip(channel.symbols, channel.emission.max(axis=0), strict=True)
            if symbol != channel.unknown or most >= 0.005
        ]
        # Of two symbols, one says it all.
        yield from map(chance, seen[1:] if len(seen) == 2 else seen)


def _significant_digits(values: Floats) -> int:
    """Enough to tell the states' values apart, however large the offset that they share."""
    largest, spread, digits = np.abs(values).max(), np.ptp(values), 3
    if spread:
        digits += max(0, math.floor(math.log10(largest / spread)))
    return min(max(digits, len(f"{largest:.0f}")), 15)


METHODS = {
    COUNTING: "counting",
    BAUM_WELCH: "Baum-Welch",
    PARTLY_LABELLED: "Baum-Welch with the labelled steps held fixed",
}
RECORDED = ("method", "sequences", "steps", "pseudocount", "seed", "folds")
# What the held-out accuracy is for, and what its folds are made of.
HELD_OUT_FOR = {
    "subjects": ("new subjects", "whole subjects"),
    "sequences": ("new recordings", "whole sequences"),
    "steps": ("more of the same recording", "contiguous steps"),
}


def fit_report(fit: Fit, output: Path) -> Report:
    """A row for each number of states that was tried, and the states of the model that was written to `output`."""
    # The chosen candidate is as it was before the fit was finished.
    fits = [fit if each.model.states == fit.model.states else each for each in fit.candidates or [fit]]
    rows = [_row(each, each is fit) for each in fits]
    recorded = {key: getattr(fit.record, key) for key in RECORDED}
    settings = {"output": str(output), **recorded, "subjects": fit.subjects, "remarks": fit.remarks}
    if fit.choices:
        settings["choices"] = fit.choices
    states = state_table(fit.model, fit.shares, f"Wrote {output}", fit.held_out_recall)
    states.notes += [fit_summary(fit), *_choices(fit), *_verdicts(fit), *fit.remarks]
    tables = [_comparison(rows), states] if len(rows) > 1 else [states]
    recall = fit.held_out_recall
    by_state = [{**row, "held_out_recall": recall.get(row["state"])} for row in state_rows(fit.model, fit.shares)]
    return Report(settings, rows, tables, {"states": by_state})


def fit_summary(fit: Fit) -> str:
    """What was read and how it was fitted, for the report and for the model's file."""
    record = fit.record
    amount = amount_read(record.steps, record.sequences, fit.subjects)
    text = f"Fitted {count(len(fit.model.states), 'state')} to {amount} by {METHODS[record.method]}"
    text += f", pseudocount {record.pseudocount:g}."
    if fit.stopped == "converged":
        text += f" Converged after {count(fit.iterations, 'iteration')}."
    elif fit.stopped == "iteration limit":
        rising = f", still gaining {fit.objectives[-1] - fit.objectives[-2]:.2g} each" if fit.iterations else ""
        text += f" Stopped at the limit of {count(fit.iterations, 'iteration')}{rising}."
    return f"{text} Log-likelihood {fit.log_likelihood:.6f}."


def _row(fit: Fit, chosen: bool) -> Row:
    held_out, agreement = fit.held_out, fit.agreement
    return {
        "states": len(fit.model.states),
        "log_likelihood": fit.log_likelihood,
        "parameters": fit.parameters,
        "aic": fit.aic,
        "bic": fit.bic,
        "chosen": chosen,
        "held_out": held_out and held_out.accuracy,
        "held_out_low": held_out and held_out.low,
        "held_out_high": held_out and held_out.high,
        "misfit": fit.misfit and fit.misfit._asdict(),
        "held_out_for": fit.record.held_out_for,
        "stopped": fit.stopped,
        "iterations": fit.iterations,
        **(agreement._asdict() if agreement else dict.fromkeys(("starts", "finalists", "agreed"))),
    }


def _comparison(rows: list[Row]) -> Table:
    columns = [
        Column("States", lambda row: str(row["states"])),
        Column("Log-likelihood", lambda row: f"{row['log_likelihood']:,.2f}"),
        Column("Parameters", lambda row: f"{row['parameters']:,}"),
        Column("AIC", lambda row: f"{row['aic']:,.2f}"),
        Column("BIC", lambda row: f"{row['bic']:,.2f}"),
        Column("Chosen", lambda row: Headline("yes") if row["chosen"] else "", is_text=True),
    ]
    notes = ["The model with the lowest BIC is the one written."]
    if outdone := [str(row["states"]) for row in rows if row["stopped"] == OUTDONE]:
        notes.append(f"Far behind, so searched only briefly (see --restarts): {', '.join(outdone)}.")
    if rows[-1]["chosen"]:
        notes.append("It is the largest that was tried, so more states may fit better still.")
    return Table(columns, rows, "Numbers of states", notes)


def _choices(fit: Fit) -> Iterator[str]:
    for name, chosen in fit.choices.items():
        covariances = f"{chosen['covariance']} covariances"
        if chosen["shrinkage"]:
            covariances += f", shrunk {percent(chosen['shrinkage'], 0)} toward the pooled one,"
        yield f"For {name} it chose {covariances} and a log scale for {', '.join(chosen['log_scale']) or 'no column'}."


def _verdicts(fit: Fit) -> Iterator[str]:
    if fit.agreement and fit.agreement.starts > 1:
        starts, finalists, agreed = fit.agreement
        tried = f"Of {starts:,} starts with seed {fit.record.seed}"
        if fit.stopped == "converged":
            doubt = " More --restarts may find a better one." if agreed == 1 else ""
            followed = f"the best {finalists} were followed to the end"
            yield f"{tried}, {followed}, and {agreed} of those reached this optimum.{doubt}"
        else:
            yield f"{tried}, this is the best so far. More --iterations may find a better one."
    if fit.validation:
        held_out, _, folds, kind = fit.validation
        purpose, parts = HELD_OUT_FOR[kind]
        interval = f"95% interval {percent(held_out.low)} to {percent(held_out.high)}"
        yield Headline(
            f"Held-out accuracy: {percent(held_out.accuracy)} ({interval}) for {purpose}, "
            f"from {folds} folds of {parts}, each decoded by a fit to the others."
        )
        if kind != "subjects" and fit.subjects:
            yield "Only one subject has labels, so this figure is not for new subjects."
        elif kind == "steps":
            yield "The folds cut through recordings, so this figure is not for new recordings or new subjects."
