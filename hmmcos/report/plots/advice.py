"""The figure of `advise`: a row for each change, or for each set of channels."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from hmmcos.accuracy.advice.advising import Advice
from hmmcos.report.plots.style import CHARACTER, COLUMN_WIDTH, LINE, PALETTE, label

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_BARS = 60
LONGEST_NAME = 56


class Bar(NamedTuple):
    """`interval` has the low end, the figure and the high end, unless there is only the model's word."""

    name: str
    interval: tuple[float, float, float] | None
    by_model: float


def draw_advice(name: str, advice: Advice, bars: Sequence[Bar], figure: "Figure") -> None:
    title = label(name, 40)
    if len(bars) > MOST_BARS:
        ranked = [bar for bar in bars if bar.interval]
        bars = ranked if len(ranked) <= MOST_BARS else ranked[: MOST_BARS // 2] + ranked[-MOST_BARS // 2 :]
        title += f": {len(bars)} of {len(advice.changes):,} changes"
    names = [label(bar.name, LONGEST_NAME) for bar in bars]
    figure.set_size_inches(COLUMN_WIDTH + CHARACTER * max(map(len, names)), 1.3 + LINE * len(bars))
    axes, places = figure.add_subplot(), [i for i, bar in enumerate(bars) if bar.interval]
    low, middle, high = 100 * np.array([bars[i].interval for i in places]).T
    source = "Measured on the data" if advice.on_data else "If the model is right"
    errors = (middle - low).clip(min=0), (high - middle).clip(min=0)
    axes.errorbar(middle, places, xerr=errors, fmt="o", color=PALETTE[0], label=f"{source}, with 95% interval")
    if advice.on_data:
        expected = [100 * bar.by_model for bar in bars]
        axes.plot(expected, range(len(bars)), "D", color=PALETTE[1], fillstyle="none", label="The model's word")
    baseline = 100 * advice.baseline.accuracy if advice.sets else 0
    axes.axvline(baseline, color="0.5", linewidth=0.8, dashes=(3, 2), label="All channels" if advice.sets else None)
    what = advice.objective.wording
    axes.set_yticks(range(len(bars)), names)
    axes.set(ylim=(len(bars) - 0.4, -0.6), title=title)
    axes.set_xlabel(f"{what.capitalize()} (%)" if advice.sets else f"Gain in {what} (percentage points)")
    axes.grid(axis="y", color="0.92", linewidth=0.5)
    figure.legend(loc="outside lower center", ncols=2)
