"""The kinds of panel in a study's figure."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from hmmcos.arrays import Floats
from hmmcos.experiment.results import Result
from hmmcos.intervals import margin_of_mean
from hmmcos.report.plots.scales import set_percent_limits, set_x_axis
from hmmcos.report.plots.series import Arrangement, Values, grouped, mean_of, measured, predicted, value_of
from hmmcos.report.plots.style import label
from hmmcos.report.settings import setting_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Style = dict[str, Any]
UNJOINED: Style = {"linestyle": "none"}
MOST_MARKED_POINTS = 25
MOST_POINTS_WITH_INTERVALS = 60


def _mean_accuracy(group: Sequence[Result]) -> Sequence[float]:
    """With its 95% interval: that of the trials for one model, and that of the mean for several."""
    accuracy, low, high = measured(group)
    if len(group) == 1:
        return accuracy[0], low[0], high[0]
    mean, half = accuracy.mean(), margin_of_mean(accuracy)
    return mean, max(0, mean - half), min(100, mean + half)


def _along(plan: Arrangement, key: str, results: Sequence[Result]) -> tuple[Floats, list[list[Result]]]:
    """The places on the axis that these results have, and the results at each."""
    groups, values = grouped(results, [key]), plan.values[key]
    found = [
        (value if plan.is_numeric(key) else i, groups[value,]) for i, value in enumerate(values) if (value,) in groups
    ]
    return np.array([place for place, _ in found], float), [group for _, group in found]


def draw_accuracy(
    axes: "Axes",
    plan: Arrangement,
    results: Sequence[Result],
    series: Mapping[Values, Style],
    predictors: Mapping[str, Style],
) -> None:
    """A line for each series. Rows to which the x axis does not apply, as a lag to Viterbi, make a level line."""
    key, marked = plan.axes[0], len(plan.values[plan.axes[0]]) <= MOST_MARKED_POINTS
    for values, line in grouped(results, plan.colour_keys).items():
        style = series[values]
        split = {
            name: predictors[name] | {"color": style["color"]} for name in predictors if name in plan.split_predictors
        }
        if level := [result for result in line if value_of(result, key) is None]:
            accuracy, low, high = _mean_accuracy(level)
            axes.axhline(accuracy, color=style["color"])
            axes.axhspan(low, high, color=style["color"], alpha=0.15, linewidth=0)
            for name, dashed in split.items():
                axes.axhline(mean_of(predicted(level, name)), **dashed)
        x, groups = _along(plan, key, line)
        if not groups:
            continue
        # Words have no line between them, so at each the series and their predictions stand side by side.
        gap = 0 if plan.is_numeric(key) else 0.6 / (len(series) * (len(predictors) + 1))
        x = x + (gap and gap * (list(series).index(values) * (len(predictors) + 1) + 0.5) - 0.3)
        accuracy, low, high = np.array([_mean_accuracy(group) for group in groups]).T
        if marked:
            axes.errorbar(x, accuracy, (accuracy - low, high - accuracy), elinewidth=0.8, **style)
        else:
            axes.plot(x, accuracy, **style)
            axes.fill_between(x, low, high, color=style["color"], alpha=0.2, linewidth=0)
        for i, (name, dashed) in enumerate({**predictors, **split}.items(), 1):
            y = [mean_of(predicted(group, name)) for group in groups]
            axes.plot(x + i * gap, y, zorder=1.9, markevery=len(x) // MOST_MARKED_POINTS + 1, **dashed)
    set_x_axis(axes, plan.values[key])
    axes.set(xlabel=setting_label(key), ylabel="Accuracy (%)" if plan.by_name else "Mean accuracy (%)")


def draw_errors(axes: "Axes", plan: Arrangement, key: str, predictors: Mapping[str, Style]) -> None:
    """Each predictor's mean absolute error, over all the rows at each value of one setting."""
    x, groups = _along(plan, key, plan.results)
    joining = {} if plan.is_numeric(key) else UNJOINED
    accuracies = [measured(group)[0] for group in groups]
    for name, style in predictors.items():
        errors = [
            mean_of(np.abs(predicted(g, name) - accuracy)) for g, accuracy in zip(groups, accuracies, strict=True)
        ]
        axes.plot(x, errors, clip_on=False, markevery=len(x) // MOST_MARKED_POINTS + 1, **style | joining)
    set_x_axis(axes, plan.values[key])
    axes.set(xlabel=setting_label(key), ylabel="Mean error (percentage points)", ylim=(0, None))


def draw_agreement(axes: "Axes", results: Sequence[Result], name: str, styles: Sequence[Style]) -> None:
    """Measured against predicted accuracy, a point for each row, in that row's style."""
    x, (y, low, high) = predicted(results, name), measured(results)
    if len(results) > MOST_POINTS_WITH_INTERVALS:
        # In any fixed order, the last series would bury the others.
        order = np.random.default_rng(0).permutation(len(results))
        colours, size = [styles[i]["color"] for i in order], np.clip(6000 / len(results), 1, 8)
        axes.scatter(x[order], y[order], size, colours, linewidths=0, alpha=0.7, rasterized=True)
    else:
        for i, style in enumerate(styles):
            interval = [[y[i] - low[i]], [high[i] - y[i]]]
            axes.errorbar(x[i], y[i], interval, elinewidth=0.8, **style | UNJOINED)
    if np.isnan(x).all():
        axes.text(0.5, 0.5, "Undefined for these models", ha="center", transform=axes.transAxes)
    else:
        axes.axline((y[0], y[0]), slope=1, color="0.45", linewidth=0.6)
    axes.set(xlabel="Predicted accuracy (%)", ylabel="Measured accuracy (%)")


def draw_ranking(axes: "Axes", results: Sequence[Result], style: Style) -> None:
    """Where nothing is swept or predicted: each scenario's accuracy, or how they are spread if there are many."""
    accuracy, low, high = measured(results)
    if len(results) > MOST_MARKED_POINTS:
        axes.hist(accuracy, "sturges", color=style["color"])
        axes.set(xlabel="Accuracy (%)", ylabel="Models")
        return
    places = range(len(results))
    axes.errorbar(accuracy, places, xerr=(accuracy - low, high - accuracy), **style | UNJOINED)
    axes.set_yticks(places, [label(result.case.task.source.name) for result in results])
    axes.set(xlabel="Accuracy (%)", ylim=(len(results) - 0.5, -0.5))


def share_limits(panels: Sequence["Axes"], both: bool = False) -> None:
    """The same range in each panel, and with `both` on each axis, so that they can be compared by eye."""
    ends = np.array([(axes.dataLim.intervaly, axes.dataLim.intervalx)[: 1 + both] for axes in panels])
    ends = ends[np.isfinite(ends)]
    low, high = (ends.min(), ends.max()) if len(ends) else (0, 100)
    for axes in panels:
        set_percent_limits(axes, low, high, both)
