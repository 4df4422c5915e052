"""The figure of `run`: which panels a study gets, in which colours, and their legend."""

import logging
import math
import textwrap
from collections.abc import Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np

from hmmcos.experiment.results import Result
from hmmcos.experiment.study import Study
from hmmcos.report.plots import panels
from hmmcos.report.plots.panels import MOST_MARKED_POINTS, MOST_POINTS_WITH_INTERVALS, UNJOINED, Style
from hmmcos.report.plots.scales import name_points, tick_text
from hmmcos.report.plots.series import (
    MOST_SERIES,
    SCENARIO,
    Arrangement,
    Values,
    concerns_predictors,
    grouped,
    measured,
    name_of,
    predicted,
    value_of,
)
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
    ordered_colours,
)
from hmmcos.report.settings import setting_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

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
            panels.draw_accuracy(axes, plan, facets[values], self.series, dashed)
            axes.set_title(name_of(plan.panel_keys, values).replace(", ", ",\n" if len(curves) > 2 else ", "))
        panels.share_limits(curves)
        for key in self.error_keys:
            panels.draw_errors(next(made), plan, key, self.predictors)
        clouds = list(made)
        styles = [self.points[tuple(value_of(result, key) for key in self.point_keys)] for result in plan.results]
        for axes, name in zip(clouds, self.compared, strict=True):
            panels.draw_agreement(axes, plan.results, name, styles)
            if len(clouds) == 1:
                axes.set_xlabel(f"Predicted by {self._predictor_name(name)} (%)")
            else:
                axes.set_title(self._predictor_name(name))
        for axes in (*curves[1:], *clouds[1:]):
            if (place := axes.get_subplotspec()) and not place.is_first_col():
                axes.set_ylabel("")
        panels.share_limits(clouds, both=True)
        letter_panels(everything)
        if self.ramp and len(self.points) > MOST_SERIES:
            self._add_colour_bar(everything if plan.colour_keys else clouds)
        if clouds and len(plan.results) <= MOST_NAMED_POINTS:
            self._name_points(clouds)
        return None

    def _draw_accuracy_alone(self) -> None:
        [axes] = self._lay_out([])
        panels.draw_ranking(axes, self.plan.results, self.points[()])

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
