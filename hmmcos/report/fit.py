"""The report of `fit`: how good the model is, and how it was found."""

from collections.abc import Iterator
from pathlib import Path

from hmmcos.learning.fitting import Fit
from hmmcos.model.fit_record import BAUM_WELCH, COUNTING, PARTLY_LABELLED
from hmmcos.report.states import state_rows, state_table
from hmmcos.report.table import Column, Headline, Report, Row, Table
from hmmcos.report.wording import count, percent

METHODS = {
    COUNTING: "counting",
    BAUM_WELCH: "Baum-Welch",
    PARTLY_LABELLED: "Baum-Welch with the labelled steps held fixed",
}
RECORDED = ("method", "sequences", "steps", "pseudocount", "seed", "folds")


def fit_report(fit: Fit, output: Path) -> Report:
    rows = [_row(candidate, candidate.model is fit.model) for candidate in fit.candidates or [fit]]
    settings = {"output": str(output), **{key: getattr(fit.record, key) for key in RECORDED}, "remarks": fit.remarks}
    states = state_table(fit.model, fit.shares, f"Wrote {output}")
    states.notes += [fit_summary(fit), *_verdicts(fit), *fit.remarks]
    tables = [_comparison(rows), states] if len(rows) > 1 else [states]
    return Report(settings, rows, tables, {"states": state_rows(fit.model, fit.shares)})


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
    if rows[-1]["chosen"]:
        notes.append("It is the largest that was tried, so more states may fit better still.")
    return Table(columns, rows, "Numbers of states", notes)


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
    if held_out := fit.held_out:
        interval = f"95% interval {percent(held_out.low)} to {percent(held_out.high)}"
        yield Headline(
            f"Held-out accuracy: {percent(held_out.accuracy)} ({interval}), from {fit.record.folds} contiguous folds, "
            "each decoded by a fit to the others."
        )
