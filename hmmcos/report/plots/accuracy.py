"""The figures of `predict`, `evaluate` and `advise`."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from hmmcos.accuracy.advise import Advice
from hmmcos.accuracy.evaluate import Evaluation
from hmmcos.accuracy.learning_curve import Trained
from hmmcos.accuracy.outcomes import Outcomes
from hmmcos.accuracy.predict import Prediction
from hmmcos.errors import InputError
from hmmcos.report.plots.style import (
    CHARACTER,
    COLUMN_WIDTH,
    LINE,
    PALETTE,
    distinct_colours,
    letter_panels,
    set_x_axis,
    share_percent_limits,
    shortened,
)
from hmmcos.report.wording import estimate_percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.image import AxesImage


MOST_LABELLED_STATES = 40
MOST_ANNOTATED_STATES = 20


def draw_predicted_confusions(predictions: Sequence[Prediction], figure: "Figure") -> None:
    """A confusion matrix for each length."""
    panels = {f"Length {p.task.length:,}: {estimate_percent(p)} ({p.method})": p.details.states for p in predictions}
    figure.suptitle(f"{shortened(predictions[0].task.source.name, 40)}, if the model is right")
    _draw_panels(panels, "state", "%, simulated", figure)


def draw_real_confusions(name: str, found: Evaluation, figure: "Figure") -> None:
    """The confusion matrix of the labelled steps."""
    if found.outcomes is None or found.measured is None:
        raise InputError("the data has no true states, so there are no confusions to plot")
    title = f"{shortened(name)}: {estimate_percent(found.measured)} on {found.outcomes.steps.sum():,.0f} labelled steps"
    _draw_panels({title: found.outcomes}, "group" if found.by_group else "state", "%", figure)


def _draw_panels(panels: Mapping[str, Outcomes], kind: str, unit: str, figure: "Figure") -> None:
    last = [*panels.values()][-1]
    n = len(last.labels)
    columns = min(2, len(panels))
    rows = math.ceil(len(panels) / columns)
    side = min(7.5, 2.6 + 0.2 * n)
    figure.set_size_inches(side * columns + 1, side * rows)
    # With many states the shares are small, and would be invisible on a scale to 100.
    darkest = 100 if n <= MOST_LABELLED_STATES else float(np.nanquantile(last.decoded_as, 0.99)) * 100 + 0.1
    for i, (title, outcomes) in enumerate(panels.items()):
        axes = figure.add_subplot(rows, columns, i + 1)
        image = _draw_matrix(outcomes, darkest, axes)
        axes.set(title=title, xlabel=f"Decoded {kind}", ylabel=f"True {kind}")
    letter_panels(figure.axes)
    extend = "neither" if darkest >= 100 else "max"
    figure.colorbar(
        image, ax=figure.axes, shrink=0.7, extend=extend, label=f"Share of the true {kind}'s steps ({unit})"
    )


def _draw_matrix(outcomes: Outcomes, darkest: float, axes: "Axes") -> "AxesImage":
    """Where there is room for names, a state that never occurred has no row."""
    names, shares = [shortened(name) for name in outcomes.labels], 100 * outcomes.decoded_as
    n = len(names)
    if n <= MOST_LABELLED_STATES:
        occurred = outcomes.steps.nonzero()[0]
        shares = shares[occurred]
        axes.set_xticks(range(1, n + 1), names, rotation=90 if max(map(len, names)) * n > 30 else 0)
        axes.set_yticks(range(1, len(occurred) + 1), [names[i] for i in occurred])
    if n <= MOST_ANNOTATED_STATES:
        for true, decoded in np.argwhere(shares >= 0.5):
            share = shares[true, decoded]
            axes.text(decoded + 1, true + 1, f"{share:.0f}", ha="center", va="center", color="w" if share > 55 else "k")
    axes.spines[:].set_visible(True)
    return axes.imshow(shares, vmin=0, vmax=darkest, cmap="Blues", extent=(0.5, n + 0.5, len(shares) + 0.5, 0.5))


def draw_training_curve(name: str, curve: Sequence[Trained], figure: "Figure") -> None:
    """A line for each length, with the spread over training sets and the level of the true model."""
    lengths, sizes = sorted({point.length for point in curve}), sorted({point.trained_on for point in curve})
    figure.set_size_inches(1.3 * COLUMN_WIDTH, 3.3)
    axes = figure.add_subplot()
    for length, colour in zip(lengths, distinct_colours(len(lengths)), strict=True):
        points = sorted((point for point in curve if point.length == length), key=lambda point: point.trained_on)
        low, high = 100 * np.array([point.training_spread for point in points]).T
        axes.plot(
            sizes, [100 * point.accuracy for point in points], "o-", color=colour, label=f"Mean, length {length:,}"
        )
        if len(sizes) > 1:
            axes.fill_between(sizes, low, high, color=colour, alpha=0.15, linewidth=0)
        else:
            axes.vlines(sizes, low, high, color=colour, alpha=0.15, linewidth=10)
        axes.axhline(100 * points[0].true_model.accuracy, color=colour, linewidth=0.8, dashes=(3, 2))
    neutral = "0.3" if len(lengths) > 1 else colour
    axes.fill([], [], color=neutral, alpha=0.15, linewidth=0, label="90% of training sets")
    axes.plot([], [], color=neutral, linewidth=0.8, dashes=(3, 2), label="The true model")
    kind = "Unlabelled" if curve[0].unlabelled else "Labelled"
    axes.set(
        title=f"{shortened(name, 40)}, if the model is right", xlabel=f"{kind} training steps", ylabel="Accuracy (%)"
    )
    share_percent_limits([axes])
    set_x_axis(axes, sizes)
    figure.legend(loc="outside lower center", ncols=3)


MOST_BARS = 60
LONGEST_NAME = 56


class Bar(NamedTuple):
    """`interval` has the low end, the figure and the high end, unless there is only the model's word."""

    name: str
    interval: tuple[float, float, float] | None
    by_model: float


def draw_advice(name: str, advice: Advice, bars: Sequence[Bar], figure: "Figure") -> None:
    """A row for each change, with its interval. Of too many, the two ends of the ranking are drawn."""
    title = shortened(name, 40)
    if len(bars) > MOST_BARS:
        ranked = [bar for bar in bars if bar.interval]
        bars = ranked if len(ranked) <= MOST_BARS else ranked[: MOST_BARS // 2] + ranked[-MOST_BARS // 2 :]
        title += f": {len(bars)} of {len(advice.changes):,} changes"
    names = [shortened(bar.name, LONGEST_NAME) for bar in bars]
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
