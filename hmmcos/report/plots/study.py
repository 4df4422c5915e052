"""The figure of `run`."""

import logging
import math
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np

from hmmcos.arrays import Floats
from hmmcos.intervals import margin_of_mean
from hmmcos.report.plots.style import (
    CHARACTER,
    COLUMN_WIDTH,
    DASHES,
    LINE,
    MARKERS,
    PAGE_WIDTH,
    distinct_colours,
    label,
    letter_panels,
    name_points,
    ordered_colours,
    set_percent_limits,
    set_x_axis,
    tick_text,
)
from hmmcos.report.settings import FAMILY_LABELS, setting_label, setting_phrase
from hmmcos.study.grid import Study, axis_named
from hmmcos.study.results import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


# Past this many, scenarios are averaged, and the values of a setting get a colour bar in place of a legend.
MOST_SERIES = 10
# Keys that are no setting: a row's scenario, and, before a setting's key, whether the row lacks that setting.
SCENARIO, LACKING = "scenario", "\0lacking "

Values = tuple[Any, ...]


def value_of(result: Result, key: str) -> Any:
    if key.startswith(LACKING):
        setting = key.removeprefix(LACKING)
        return None if setting in result.case.setting else setting_phrase(setting, None)
    return result.case.task.source.name if key == SCENARIO else result.case.setting.get(key)


def measured(results: Sequence[Result]) -> Floats:
    """Accuracies, and the low and high ends of their intervals, in percent."""
    return 100 * np.array([(r.measured.accuracy, r.measured.low, r.measured.high) for r in results]).T


def predicted(results: Sequence[Result], name: str) -> Floats:
    """In percent; NaN where it is undefined."""
    return 100 * np.array([result.forecasts[name].accuracy for result in results], float)


def mean_of(values: Floats) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else np.nan


def concerns_predictors(key: str) -> bool:
    """None of them knows of the decoder."""
    return axis_named(key.removeprefix(LACKING)).changes != "decoder"


def grouped(results: Iterable[Result], keys: Sequence[str]) -> dict[Values, list[Result]]:
    groups: dict[Values, list[Result]] = {}
    for result in results:
        groups.setdefault(tuple(value_of(result, key) for key in keys), []).append(result)
    return groups


def name_of(keys: Sequence[str], values: Values) -> str:
    """Such as "casino, stay 0.9". A setting that does not apply is named only if nothing else is."""
    named: list[str] = []
    unset: list[str] = []
    for key, value in zip(keys, values, strict=True):
        if key == SCENARIO or key.startswith(LACKING):
            rest = "random models" if key.removeprefix(LACKING) in FAMILY_LABELS else "measured"
            (unset if value is None else named).append(value or rest)
        else:
            (unset if value is None else named).append(setting_phrase(key, value, 3))
    return ", ".join(label(part, 32) for part in named or unset[:1])


@dataclass(frozen=True)
class Arrangement:
    """`varying` are the settings that differ between the results."""

    study: Study
    results: Sequence[Result]
    varying: Sequence[str]

    @cached_property
    def values(self) -> dict[str, list[Any]]:
        """Numbers in rising order, and words in the order of the config."""
        found = {}
        for key in (SCENARIO, *self.varying, *(LACKING + key for key in self.varying)):
            values = [value for (value,) in grouped(self.results, [key]) if value is not None]
            found[key] = values if not values or isinstance(values[0], str) else sorted(values)
        return found

    def is_numeric(self, key: str) -> bool:
        return not isinstance(self.values[key][0], str)

    @cached_property
    def axes(self) -> list[str]:
        """The best x axis first: numbers before words, swept before drawn, and then the one with most values."""
        usable = [key for key in self.varying if len(self.values[key]) > 1]
        return sorted(usable, key=lambda k: (not self.is_numeric(k), k not in self.study.grid, -len(self.values[k])))

    @cached_property
    def by_name(self) -> bool:
        """Whether each scenario is shown, or only their mean."""
        drawn = any(key not in self.study.grid for key in self.varying)
        return len(self.values[SCENARIO]) <= (1 if drawn else MOST_SERIES)

    @cached_property
    def _others(self) -> list[str]:
        """What else must be told apart."""
        named = [SCENARIO] if self.by_name and len(self.values[SCENARIO]) > 1 else []
        others, lacking = [*named, *(key for key in self.varying if key != self.axes[0])], LACKING + self.axes[0]
        # What all the random models have in common only tells them from the listed ones.
        if common := [key for key in others if key in FAMILY_LABELS and len(self.values[key]) == 1]:
            others = [*(key for key in others if key not in common), LACKING + common[0]]
        # Rows with no place on the x axis need a line of their own, if nothing else gives them one.
        mixed = len(grouped(self.results, [*others, lacking])) > len(grouped(self.results, others))
        return [*others, lacking] if mixed else others

    @cached_property
    def colour_keys(self) -> list[str]:
        """All the other settings together if that makes few series, and else the one with most values."""
        if not self.axes:
            return []
        if len(grouped(self.results, self._others)) <= MOST_SERIES:
            return self._others
        return [max(self._others, key=lambda key: len(self.values[key]))]

    @cached_property
    def panel_keys(self) -> list[str]:
        return [key for key in self._others if key not in self.colour_keys] if self.axes else []

    @cached_property
    def split_predictors(self) -> list[str]:
        """Those that need a line for each series. The cosine is the same for every chance of staying, so needs one."""
        if not self.colour_keys:
            return []
        if concerns_predictors(self.axes[0]) and (None,) in grouped(self.results, self.axes[:1]):
            return list(self.study.predictors)
        places = grouped(self.results, [self.axes[0], *self.panel_keys]).values()
        series = [list(grouped(results, self.colour_keys).values()) for results in places]
        return [
            name
            for name in self.study.predictors
            if any(len({f"{mean_of(predicted(group, name)):.6f}" for group in groups}) > 1 for groups in series)
        ]

    def series(self, keys: Sequence[str]) -> list[Values]:
        """The combinations that occur, in the order of their values."""

        def place(values: Values) -> list[float]:
            pairs = zip(keys, values, strict=True)
            return [math.inf if v is None else v if self.is_numeric(k) else self.values[k].index(v) for k, v in pairs]

        return sorted(grouped(self.results, keys), key=place)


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


MOST_ACCURACY_PANELS = 12
MOST_PREDICTED_LINES = 6
MOST_NAMED_POINTS = 12
NEUTRAL = "0.35"
DOT: Style = {"marker": "o", "fillstyle": "full"}
PREDICTOR_MARKERS = "x+*1234"


def draw_study(study: Study, results: Sequence[Result], varying: Sequence[str], figure: "Figure") -> None:
    _StudyFigure(Arrangement(study, results, varying), figure).draw()


class _StudyFigure:
    """Accuracy against the swept setting; the predictors' errors against it; and measured against predicted."""

    def __init__(self, plan: Arrangement, figure: "Figure") -> None:
        self.plan, self.figure, names = plan, figure, list(plan.study.predictors)
        self.facets = plan.series(plan.panel_keys) if plan.axes else []
        if len(self.facets) > MOST_ACCURACY_PANELS:
            message = "the figure shows the first %d of %d panels of accuracy; sweep fewer settings to see all"
            logging.getLogger("hmmcos").warning(message, MOST_ACCURACY_PANELS, len(self.facets))
            del self.facets[MOST_ACCURACY_PANELS:]
        of_model = list(filter(concerns_predictors, plan.axes))
        self.error_keys = of_model[:2] if len(names) > 1 and not plan.by_name else []
        series = plan.series(plan.colour_keys)
        split = len(series) * len(plan.split_predictors)
        lines = not split or (split <= MOST_PREDICTED_LINES and not self.error_keys)
        self.dashed = names if lines and plan.axes else []
        shown_already = plan.by_name and plan.axes and (not of_model or len(self.dashed) > 1)
        self.compared = [] if shown_already else names
        # With one series, a cloud of models is told apart along the x axis instead.
        self.point_keys = plan.colour_keys or ([] if plan.by_name or not self.compared else plan.axes[:1])
        self._choose_styles(series, names)

    def _choose_styles(self, series: list[Values], names: Sequence[str]) -> None:
        """A colour means one thing throughout the figure."""
        plan, coloured = self.plan, self.plan.series(self.point_keys)
        numeric = len(self.point_keys) == 1 and plan.is_numeric(self.point_keys[0]) and (None,) not in coloured
        self.ramp = numeric and len(coloured) > 2
        if self.ramp:  # the palette's blues and greens are in the ramp too
            warm = [colour for i, colour in enumerate(distinct_colours(2 * len(names) + 5)) if i not in (0, 2, 5)]
            colours, own = ordered_colours(len(coloured)), warm
        else:
            colours = distinct_colours(len(coloured) + len(names))
            own = colours[len(coloured) :]
        joined = not plan.axes or plan.is_numeric(plan.axes[0])
        # Open markers of different shapes keep series that coincide visible.
        look: Style = {"linestyle": "-" if joined else "none", "fillstyle": "none" if len(coloured) > 1 else "full"}
        marks = cycle(MARKERS if len(coloured) <= MOST_SERIES else ".")
        self.points = {v: look | {"color": c, "marker": next(marks)} for v, c in zip(coloured, colours, strict=False)}
        self.series = (
            self.points if plan.colour_keys or not self.point_keys else {(): look | {"color": NEUTRAL, "marker": "o"}}
        )
        if plan.axes and len(plan.values[plan.axes[0]]) > MOST_MARKED_POINTS:
            self.series = {values: style | {"marker": ""} for values, style in self.series.items()}
        shapes = cycle(PREDICTOR_MARKERS if self.error_keys or not joined else [""])
        self.predictors: dict[str, Style] = {
            name: {
                "color": colour,
                "linestyle": (0, dashes) if joined else "none",
                "marker": next(shapes),
                "markersize": 5.5,
            }
            for name, colour, dashes in zip(names, own, cycle(DASHES))
        }

    def draw(self) -> None:
        plan = self.plan
        if not plan.axes and not self.compared:
            return self._draw_accuracy_alone()
        entries = self._legend_entries()
        everything = self._lay_out(entries)
        made = iter(everything)
        curves, facets = [next(made) for _ in self.facets], grouped(plan.results, plan.panel_keys)
        for axes, values in zip(curves, self.facets, strict=True):
            dashed = {name: self.predictors[name] for name in self.dashed}
            draw_accuracy(axes, plan, facets[values], self.series, dashed)
            axes.set_title(name_of(plan.panel_keys, values).replace(", ", ",\n" if len(curves) > 2 else ", "))
        share_limits(curves)
        for key in self.error_keys:
            draw_errors(next(made), plan, key, self.predictors)
        clouds = list(made)
        styles = [self.points[tuple(value_of(result, key) for key in self.point_keys)] for result in plan.results]
        for axes, name in zip(clouds, self.compared, strict=True):
            draw_agreement(axes, plan.results, name, styles)
            if len(clouds) == 1:
                axes.set_xlabel(f"Predicted by {self._predictor_name(name)} (%)")
            else:
                axes.set_title(self._predictor_name(name))
        for axes in (*curves[1:], *clouds[1:]):
            if (place := axes.get_subplotspec()) and not place.is_first_col():
                axes.set_ylabel("")
        share_limits(clouds, both=True)
        letter_panels(everything)
        if self.ramp and len(self.points) > MOST_SERIES:
            self._add_colour_bar(everything if plan.colour_keys else clouds)
        if clouds and len(plan.results) <= MOST_NAMED_POINTS:
            self._name_points(clouds)
        return None

    def _draw_accuracy_alone(self) -> None:
        [axes] = self._lay_out([])
        draw_ranking(axes, self.plan.results, self.points[()])

    def _predictor_name(self, name: str) -> str:
        """With the form that is drawn, where there are several."""
        forms = dict.fromkeys(result.forecasts[name].form for result in self.plan.results)
        return label(name, 32) + ("" if None in forms else f" over {' or '.join(map(str, forms))}")

    def _legend_entries(self) -> list[tuple[str, Style]]:
        plan, entries = self.plan, []
        if not plan.colour_keys and (self.dashed or self.point_keys):
            entries.append(("measured", self.series[()]))
        if self.point_keys and not (self.ramp and len(self.points) > MOST_SERIES):
            on_axis = grouped((r for r in plan.results if value_of(r, plan.axes[0]) is not None), self.point_keys)
            for values, style in (self.series if plan.colour_keys else self.points).items():
                look = (
                    {}
                    if plan.colour_keys
                    else UNJOINED | (DOT if len(plan.results) > MOST_POINTS_WITH_INTERVALS else {})
                )
                level = {"marker": "", "linestyle": "-"} if plan.colour_keys and values not in on_axis else {}
                entries.append((name_of(self.point_keys, values), style | look | level))
        if self.error_keys or self.dashed:
            for name, style in self.predictors.items():
                if not np.isnan(predicted(plan.results, name)).all():
                    in_every_colour = self.dashed and name in plan.split_predictors
                    entries.append(
                        (self._predictor_name(name), style | ({"color": NEUTRAL} if in_every_colour else {}))
                    )
        return entries

    def _lay_out(self, entries: Sequence[tuple[str, Style]]) -> list["Axes"]:
        """The panels in reading order, under the title and over the legend."""
        from matplotlib.lines import Line2D

        layout, counts = self.plan.study.figure, [len(self.facets) + len(self.error_keys), len(self.compared)]
        total = max(1, sum(counts))
        width = layout.width or (COLUMN_WIDTH if total == 1 else PAGE_WIDTH)
        most = max(1, min(4, int(width / (1.75 if counts[1] == 4 else 2.2)))) if width > COLUMN_WIDTH * 1.2 else 1
        # Several predictors' panels get rows of their own. Otherwise all panels are of one size.
        apart = total > 3 and counts[1] > 1
        rows = [size for count in (counts if apart else [total]) for size in _even_rows(count, most)]
        slots = rows if apart else [max(rows)] * len(rows)
        heights = [min(2.9, 0.45 + width / max(size, min(2, max(rows))) * 0.85) for size in slots]
        title = textwrap.wrap(label(layout.title, 200), int(width / (1.3 * CHARACTER))) if layout.title else []
        longest = max((len(name) for name, _ in entries), default=0)
        legend_rows = _even_rows(len(entries), max(1, int(width / (0.5 + CHARACTER * longest))))
        self.figure.set_size_inches(width, layout.height or sum(heights) + LINE * (len(title) + len(legend_rows)))
        if title:
            self.figure.suptitle("\n".join(title))
        if entries:
            # The legend hides a label that begins with "_".
            labels = [f" {name}" if name.startswith("_") else name for name, _ in entries]
            handles = [Line2D([], [], **style) for _, style in entries]
            self.figure.legend(
                handles, labels, loc="outside lower center", ncols=legend_rows[0], handlelength=2.8, columnspacing=1.2
            )
        grid = self.figure.add_gridspec(len(rows), 1, height_ratios=heights)
        cells = [grid[i].subgridspec(1, size) for i, size in enumerate(slots)]
        return [self.figure.add_subplot(row[i]) for row, size in zip(cells, rows, strict=True) for i in range(size)]

    def _add_colour_bar(self, beside: Sequence["Axes"]) -> None:
        from matplotlib.cm import ScalarMappable
        from matplotlib.colors import ListedColormap, Normalize

        values: list[Any] = [value for (value,) in self.points]
        colours = ListedColormap([style["color"] for style in self.points.values()])
        scale = ScalarMappable(Normalize(-0.5, len(values) - 0.5), colours)
        bar = self.figure.colorbar(scale, ax=beside[-1], label=setting_label(self.point_keys[0]))
        ticks = list(range(0, len(values), math.ceil(len(values) / 6)))
        bar.set_ticks(ticks, labels=[tick_text(values[i]) for i in ticks])

    def _name_points(self, clouds: Sequence["Axes"]) -> None:
        """With whatever their colour does not say."""
        plan = self.plan
        keys = [SCENARIO] if len(plan.values[SCENARIO]) > 1 or not plan.varying else []
        keys = [
            key for key in (*keys, *(k for k in plan.varying if k in plan.study.grid)) if key not in self.point_keys
        ]
        self.figure.draw_without_rendering()
        for axes, name in zip(clouds, self.compared, strict=True):
            points = np.column_stack([predicted(plan.results, name), measured(plan.results)[0]])
            shown = np.flatnonzero(~np.isnan(points[:, 0])).tolist()
            rows = [tuple(value_of(plan.results[i], key) for key in keys) for i in shown]
            names = [tick_text(row[0]) if keys == plan.axes[:1] != [] else name_of(keys, row) for row in rows]
            name_points(axes, points[shown], names)


def _even_rows(count: int, most: int) -> list[int]:
    """How many go in each row, if there are as few rows as can be and the longest is as short as can be."""
    rows = math.ceil(count / most)
    return [count // rows + (i < count % rows) for i in range(rows)]
