"""The training curve: accuracy against the steps that a model is fitted to."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from hmmcos.accuracy.monte_carlo.training import Trained
from hmmcos.report.plots.scales import set_percent_limits, set_x_axis, tick_text
from hmmcos.report.plots.style import COLUMN_WIDTH, distinct_colours, label

if TYPE_CHECKING:
    from matplotlib.figure import Figure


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
    axes.set(title=f"{label(name, 40)}, if the model is right", xlabel=f"{kind} training steps", ylabel="Accuracy (%)")
    shown = [100 * x for point in curve for x in (*point.training_spread, point.accuracy, point.true_model.accuracy)]
    set_percent_limits(axes, min(shown), max(shown))
    if len(sizes) > 1:
        set_x_axis(axes, sizes)
    else:
        axes.set_xticks(sizes, [tick_text(sizes[0])])
    figure.legend(loc="outside lower center", ncols=3)
