"""What each state of a model is: how common, how lasting, and what it emits."""

import math
from collections.abc import Iterator

import numpy as np

from hmmcos.arrays import Floats
from hmmcos.model.emissions.categorical import Channel
from hmmcos.model.emissions.family import Family
from hmmcos.model.hmm import HMM, PLAIN_CHANNEL
from hmmcos.report.table import Column, Row, Shaded, Table, text_table
from hmmcos.report.wording import percent

MOST_STATES_SHOWN, MOST_STATES_ACROSS = 40, 12
MOST_SYMBOLS_LISTED, COMMONEST_SYMBOLS = 10, 3


def state_rows(hmm: HMM, shares: Floats | None) -> list[Row]:
    return [
        {
            "state": state,
            "share": None if shares is None else float(shares[i]),
            "mean_stay": 1 / (1 - stay) if stay < 1 else None,
            "emits": {channel.name: _emitted(channel, i) for channel in hmm.channels},
        }
        for i, (state, stay) in enumerate(zip(hmm.states, hmm.transition.diagonal().tolist(), strict=True))
    ]


def _emitted(channel: Family, state: int) -> dict[str, float]:
    """A numeric channel's parameters, or the probabilities of the symbols; of many, only the commonest."""
    if not isinstance(channel, Channel):
        return {name: float(values[state]) for name, values in channel.parameters.items()}
    row = channel.emission[state]
    shown = range(len(row)) if len(row) <= MOST_SYMBOLS_LISTED else np.argsort(-row, kind="stable")[:COMMONEST_SYMBOLS]
    return {channel.symbols[k]: float(row[k]) for k in shown}


def state_table(hmm: HMM, shares: Floats | None, title: str) -> Table:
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
    if len(hmm.channels) == 1 or len(rows) > min(len(figures), MOST_STATES_ACROSS) or any(f.is_text for f in figures):
        return Table([Column("State", lambda row: row["state"], is_text=True), *figures], rows, title, notes)
    lines = [[figure.header, *map(figure.cell, rows)] for figure in figures]
    table = text_table(["State", *(row["state"] for row in rows)], lines, title)
    table.notes += notes
    return table


def _columns(channel: Family) -> Iterator[Column]:
    prefix = "" if channel.name == PLAIN_CHANNEL else f"{channel.name} "

    def number(key: str) -> Column:
        # Enough digits to tell the states apart, however large the offset that they share.
        values = channel.parameters[key]
        digits = 3 + max(0, math.floor(math.log10(np.abs(values).max() / np.ptp(values)))) if np.ptp(values) else 3
        digits = max(digits, len(f"{np.abs(values).max():.0f}"))
        return Column(prefix + key, lambda row: f"{row['emits'][channel.name][key]:,.{min(digits, 15)}g}")

    def chance(symbol: str) -> Column:
        header = f"P({prefix}= {symbol})" if prefix else f"P({symbol})"
        return Column(header, lambda row: Shaded(percent(p := row["emits"][channel.name][symbol], 0), p))

    def commonest(row: Row) -> str:
        return ", ".join(f"{symbol} {percent(p, 0)}" for symbol, p in row["emits"][channel.name].items())

    if not isinstance(channel, Channel):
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
