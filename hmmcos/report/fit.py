"""The report of `fit`: how good the model is, and what each of its states is."""

from collections.abc import Iterator
from operator import itemgetter
from pathlib import Path
from typing import Any

from hmmcos.learning.fitting import Fit
from hmmcos.model.fit_record import BAUM_WELCH, COUNTING, PARTLY_LABELLED
from hmmcos.model.hmm import PLAIN_CHANNEL
from hmmcos.report.table import Column, Report, Row, Table
from hmmcos.report.wording import count, percent

METHODS = {
    COUNTING: "counting",
    BAUM_WELCH: "Baum-Welch",
    PARTLY_LABELLED: "Baum-Welch with the labelled steps held fixed",
}
MOST_STATES_SHOWN = 40


def fit_report(fit: Fit, output: Path) -> Report:
    record, states = fit.record, list(_state_rows(fit))
    rows = [_row(candidate, candidate.model is fit.model) for candidate in fit.candidates or [fit]]
    settings = {
        "output": str(output),
        **{key: getattr(record, key) for key in ("method", "sequences", "steps", "pseudocount", "seed", "folds")},
    }
    tables = [_comparison(rows)] if len(rows) > 1 else []
    return Report(
        settings | {"remarks": fit.remarks}, rows, [*tables, _state_table(fit, states, output)], {"states": states}
    )


def fit_summary(fit: Fit) -> str:
    record = fit.record
    amount = f"{count(record.sequences, 'sequence')} ({count(record.steps, 'step')})"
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
        "stopped": fit.stopped,
        "iterations": fit.iterations,
        **(agreement._asdict() if agreement else dict.fromkeys(("starts", "finalists", "agreed"))),
    }


def _state_rows(fit: Fit) -> Iterator[Row]:
    hmm = fit.model
    for i, (state, stay) in enumerate(zip(hmm.states, hmm.transition.diagonal().tolist(), strict=True)):
        yield {
            "state": state,
            "share": None if fit.shares is None else float(fit.shares[i]),
            "mean_stay": 1 / (1 - stay) if stay < 1 else None,
            "emits": {channel.name: channel.describe(i) for channel in hmm.channels},
        }


def _comparison(rows: list[Row]) -> Table:
    columns = [
        Column("States", lambda row: str(row["states"])),
        Column("Log-likelihood", lambda row: f"{row['log_likelihood']:,.2f}"),
        Column("Parameters", lambda row: f"{row['parameters']:,}"),
        Column("AIC", lambda row: f"{row['aic']:,.2f}"),
        Column("BIC", lambda row: f"{row['bic']:,.2f}"),
        Column("Chosen", lambda row: "yes" if row["chosen"] else "", is_text=True),
    ]
    notes = ["The model with the lowest BIC is the one written."]
    if rows[-1]["chosen"]:
        notes.append("It is the largest that was tried, so more states may fit better still.")
    return Table(columns, rows, "Numbers of states", notes)


def _state_table(fit: Fit, states: list[Row], output: Path) -> Table:
    def emits(name: str) -> Column:
        return Column("Emits" if name == PLAIN_CHANNEL else name, lambda row: row["emits"][name], is_text=True)

    def stay(row: Any) -> str:
        return "for ever" if row["mean_stay"] is None else f"{row['mean_stay']:,.1f}"

    columns = [
        Column("State", itemgetter("state"), is_text=True),
        Column("Share", lambda row: percent(row["share"])),
        Column("Mean stay", stay),
        *(emits(channel.name) for channel in fit.model.channels),
    ]
    notes = ["Share is of all steps, and mean stay is in steps.", fit_summary(fit), *_verdicts(fit), *fit.remarks]
    if len(states) > MOST_STATES_SHOWN:
        notes.insert(0, f"These are the {MOST_STATES_SHOWN} commonest states; --format json has all {len(states):,}.")
        states = sorted(states, key=lambda row: -(row["share"] or 0))[:MOST_STATES_SHOWN]
    return Table(columns, states, f"Wrote {output}", notes)


def _verdicts(fit: Fit) -> Iterator[str]:
    if fit.agreement and fit.agreement.starts > 1:
        starts, finalists, agreed = fit.agreement
        doubt = " More --restarts may find a better one." if agreed == 1 else ""
        yield (
            f"Of {starts:,} starts with seed {fit.record.seed}, the best {finalists} were followed to the end, "
            f"and {agreed} of those reached this optimum.{doubt}"
        )
    if held_out := fit.held_out:
        interval = f"95% interval {percent(held_out.low)} to {percent(held_out.high)}"
        yield (
            f"Held-out accuracy: {percent(held_out.accuracy)} ({interval}), from {fit.record.folds} contiguous folds, "
            "each decoded by a fit to the others."
        )
