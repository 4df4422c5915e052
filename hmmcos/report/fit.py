"""The report of `fit`: what each state is, how good the model is, and how it was found."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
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
from hmmcos.report.wording import PURPOSES, amount_read, count, interval_text, listing, percent, plain_digits
from hmmcos.report.writers import fits_across, on_one_screen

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


def _state_table(fit: Fit, details: bool) -> Table:
    """A row for each state, or else a column. What they emit is a detail if it fits the screen neither way."""
    hmm, recall = fit.model, fit.held_out_recall
    rows = state_rows(hmm, fit.shares)
    figures = [
        Column("Share", lambda row: percent(row["share"])),
        Column("Mean stay", lambda row: "for ever" if row["mean_stay"] is None else f"{row['mean_stay']:,.1f}"),
    ]
    meanings = ["Share is of all steps", "stay is in steps"]
    if recall:
        figures.append(Column("Recall", lambda row: percent(recall[row["state"]])))
        meanings.append("recall is on held-out steps")
    if hmm.final is not None:
        figures.append(Column("Final", lambda row: percent(row["final"], 2)))
        meanings.append("final is the chance of stopping after a step")
    title, notes = _title(fit), ["; ".join(meanings) + "."]
    emissions = [column for channel in hmm.channels for column in _columns(channel)]
    names = Column("State", lambda row: row["state"], is_text=True)
    by_row = Table([names, *figures, *emissions], rows, title, notes)
    if fits_across(by_row):
        return by_row
    lines = [[figure.header, *map(figure.cell, rows)] for figure in (*figures, *emissions)]
    by_column = replace(text_table(["State", *hmm.states], lines, title), notes=notes)
    if fits_across(by_column):
        return by_column
    if details:
        return by_column if len(rows) < len(lines) else by_row
    return Table([names, *figures], rows, title, [*notes, "--details shows what the states emit."])


def _title(fit: Fit) -> str:
    states = count(len(fit.model.states), "state")
    if fit.held_out:
        return f"Held-out accuracy: {percent(fit.held_out.accuracy, 2)} ({interval_text(fit.held_out)})"
    return f"The lowest BIC is that of {states}" if len(fit.candidates) > 1 else f"A model of {states}"


def _columns(channel: Family) -> Iterator[Column]:
    prefix = "" if channel.name == PLAIN_CHANNEL else f"{channel.name} "

    def number(key: str) -> Column:
        return Column(prefix + key, lambda row: _number(row["emits"][channel.name], key))

    def moment(name: str, key: str) -> Column:
        return Column(f"{name} {key}", lambda row: _number(row["emits"][channel.name][name], key))

    def chance(symbol: str) -> Column:
        def cell(row: Row) -> Shaded:
            probability = row["emits"][channel.name][symbol]
            return Shaded(percent(probability, 0), probability)

        return Column(f"P({prefix}= {symbol})" if prefix else f"P({symbol})", cell)

    def commonest(row: Row) -> str:
        return ", ".join(f"{symbol} {percent(p, 0)}" for symbol, p in row["emits"][channel.name].items())

    if isinstance(channel, Multivariate):
        yield from (moment(name, key) for name in channel.columns for key in ("mean", "sd"))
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


def _number(parameters: Mapping[str, float], key: str) -> str:
    """Three digits, or all before the point; a mean also to within its sd. Only extreme units need an exponent."""
    value = parameters[key]
    digits = max(3, len(f"{abs(value):.0f}"))
    if key == "mean" and value and "sd" in parameters:
        digits = max(digits, 2 + math.floor(math.log10(abs(value) / parameters["sd"])))
    return plain_digits(value, min(digits, 15)) if 1e-6 <= abs(value) < 1e15 else f"{value:.{min(digits, 15)}g}"


METHODS = {
    COUNTING: "counting",
    BAUM_WELCH: "Baum-Welch",
    PARTLY_LABELLED: "Baum-Welch with the labelled steps held fixed",
}
RECORDED = ("method", "sequences", "steps", "pseudocount", "seed", "folds")


def fit_report(fit: Fit, output: Path, details: bool = False) -> Report:
    """A row for each number of states that was tried, and the states of the model that was written to `output`."""
    # The chosen candidate is as it was before the fit was finished.
    fits = [fit if each.model.states == fit.model.states else each for each in fit.candidates or [fit]]
    rows = [_row(each, each is fit) for each in fits]
    recorded = {key: getattr(fit.record, key) for key in RECORDED}
    settings = {"output": str(output), **recorded, "subjects": fit.subjects, "remarks": fit.remarks}
    if fit.choices:
        settings["choices"] = fit.choices
    states = _state_table(fit, details)
    states.notes += [*_verdicts(fit), *fit.remarks, *_choices(fit), f"{fit_summary(fit)} Wrote {output}."]
    tables = [_comparison(rows)] if len(rows) > 1 else []
    tables.insert(0, states if details else on_one_screen(states, tables))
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
        rising = f", the last gaining {plain_digits(np.diff(fit.objectives)[-1])} nats" if fit.iterations else ""
        text += f" Stopped at the limit of {count(fit.iterations, 'iteration')}{rising}."
    return f"{text} Log-likelihood {fit.log_likelihood:,.2f}."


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
        "stopped": fit.stopped,
        "iterations": fit.iterations,
        **(agreement._asdict() if agreement else dict.fromkeys(("starts", "finalists", "agreed"))),
        "misfit": fit.misfit and fit.misfit._asdict(),
        "held_out_for": fit.record.held_out_for,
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
    notes = []
    if outdone := [str(row["states"]) for row in rows if row["stopped"] == OUTDONE]:
        notes.append(f"Far behind, so searched only briefly (see --restarts): {', '.join(outdone)}.")
    if rows[-1]["chosen"]:
        notes.append("The largest that was tried won, so more states may fit better still.")
    return Table(columns, rows, "Numbers of states", notes)


def _choices(fit: Fit) -> Iterator[str]:
    for name, chosen in fit.choices.items():
        covariances = f"{chosen['covariance']} covariances"
        if chosen["shrinkage"]:
            covariances += f", shrunk {percent(chosen['shrinkage'], 0)} toward the pooled one,"
        yield f"For {name} it chose {covariances} and a log scale for {listing(chosen['log_scale'], 6) or 'no column'}."


def _verdicts(fit: Fit) -> Iterator[str]:
    if fit.agreement and fit.agreement.starts > 1:
        starts, finalists, agreed = fit.agreement
        tried = f"Of {starts:,} starts with seed {fit.record.seed}"
        if fit.stopped == "converged":
            doubt = " More --restarts may find a better one." if agreed == 1 else ""
            yield f"{tried}, the best {finalists} ran on, and {agreed} reached this optimum.{doubt}"
        else:
            yield f"{tried}, this is the best so far. More --iterations may find a better one."
    if fit.validation:
        _, _, folds, kind = fit.validation
        yield f"The accuracy, from {folds} folds of {kind}, is for {PURPOSES[kind]}."
