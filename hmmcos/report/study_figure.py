"""The figure of `run`: accuracy against a setting, the predictors' errors, and measured against predicted."""

import math
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np

from hmmcos.arrays import Floats
from hmmcos.errors import log
from hmmcos.intervals import margin_of_mean
from hmmcos.report import figures
from hmmcos.report.figures import shortened
from hmmcos.report.wording import points, setting_text
from hmmcos.study.grid import Study, axis_named, setting_phrase
from hmmcos.study.results import Result, mean_error

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_SERIES = 10
MOST_ACCURACY_PANELS = 12
MOST_MARKED_POINTS = 25
MOST_POINTS_WITH_INTERVALS = 60
LONGEST_LABEL = 48

Look = dict[str, Any]  # the keywords of a Matplotlib line
Groups = dict[tuple[Any, ...], list[Result]]


def draw_study(study: Study, results: Sequence[Result], figure: "Figure") -> None:
    """Draws the panels that suit the study, as docs/studies.md lists them."""
    plot = _StudyPlot(study, results)
    wanted, labels = study.figure.panels, study.figure.labels
    facets = list(_grouped(results, plot.panel_keys).items()) if plot.x_keys and "accuracy" in wanted else []
    if len(facets) > MOST_ACCURACY_PANELS:
        log.warning(
            "the figure shows %d of %d panels of accuracy; sweep less to see all", MOST_ACCURACY_PANELS, len(facets)
        )
        del facets[MOST_ACCURACY_PANELS:]
    # Predictors know nothing of the decoder, so only the other settings can tell them apart.
    model_keys = [key for key in plot.x_keys if axis_named(key).changes in ("model", "length")]
    error_keys = model_keys[:2] if plot.averaged and len(study.predictors) > 1 and "errors" in wanted else []
    compared = list(study.predictors) if "agreement" in wanted else []
    if facets or error_keys or compared:
        curves, clouds = _add_panels(figure, study, len(facets) + len(error_keys), len(compared))
        for panel, (values, facet) in zip(curves, facets, strict=False):
            plot.draw_accuracy(panel, facet)
            plot.draw_predictions(panel, facet)
            panel.set_title("\n".join(_phrases(plot.panel_keys, values, labels)))
        for panel, key in zip(curves[len(facets) :], error_keys, strict=True):
            plot.draw_errors(panel, key)
        for panel, name in zip(clouds, compared, strict=True):
            plot.draw_agreement(panel, name)
        figures.share_percent_limits(curves[: len(facets)])
        figures.share_percent_limits(clouds, square=True)
    else:
        [panel], _ = _add_panels(figure, study, 1, 0)
        _draw_ranking(panel, results, ["scenario", *study.varying_keys], labels)
    figures.letter_panels(figure.axes)
    _add_title_and_legend(figure, study, plot.legend)


class _StudyPlot:
    """Gives each setting that varies its part: the x axis, a colour, or a panel. Drawing fills the legend."""

    def __init__(self, study: Study, results: Sequence[Result]) -> None:
        self.results, self.labels = results, study.figure.labels
        varying = study.varying_keys
        self.values = {key: _values_of(results, key) for key in ("scenario", *varying)}
        random_keys = [key for key in varying if key not in study.grid]
        self.averaged = bool(random_keys) or len(self.values["scenario"]) > MOST_SERIES

        # The best x axis comes first: numbers before words, swept before random, and then the one with most values.
        self.x_keys = [key for key in varying if len(self.values[key]) > 1]
        self.x_keys.sort(
            key=lambda key: (isinstance(self.values[key][0], str), key in random_keys, -len(self.values[key]))
        )

        # What all random models share only tells them from listed ones, and the number of states does that.
        redundant = [key for key in random_keys[1:] if key not in self.x_keys]
        others = [key for key in varying if key not in self.x_keys[:1] + redundant]
        if not self.averaged and len(self.values["scenario"]) > 1:
            others.insert(0, "scenario")
        self.series_keys = others
        if len(_grouped(results, others)) > MOST_SERIES:
            self.series_keys = [max(others, key=lambda key: len(self.values[key]))]
        self.panel_keys = [key for key in others if key not in self.series_keys]

        # With one series, the colours are free to tell a cloud of models apart by the x axis.
        self.colour_keys = self.series_keys or (self.x_keys[:1] if self.averaged else [])
        self.predictor_looks = figures.predictor_looks(study.predictors)
        self.looks, self.listed = self._choose_looks(set(study.figure.panels) != {"agreement"})
        self.legend: dict[str, Look] = {}

    def _choose_looks(self, predictors_have_lines: bool) -> tuple[dict[tuple[Any, ...], Look], list[tuple[Any, ...]]]:
        """A look for each combination of the colour keys, and those that the legend lists: of a long ramp, a sample."""
        series = list(_grouped(self.results, self.colour_keys))
        if len(series) > 2 and all(len(values) == 1 and isinstance(values[0], int | float) for values in series):
            series.sort()
            colours = figures.ordered_colours(len(series))
        else:
            taken = [look["color"] for look in self.predictor_looks.values()] if predictors_have_lines else []
            colours = figures.distinct_colours(len(series), taken)
        # Open markers of different shapes keep series that coincide visible.
        markers = cycle(figures.MARKERS if len(series) <= MOST_SERIES else ".")
        looks = {
            values: {"color": colour, "marker": marker, "fillstyle": "none"}
            for values, colour, marker in zip(series, colours, markers, strict=False)
        }
        evenly_spaced = np.linspace(0, len(series) - 1, MOST_SERIES).round().astype(int)
        return looks, [series[i] for i in evenly_spaced]

    def draw_accuracy(self, panel: "Axes", results: Sequence[Result]) -> None:
        """A line for each series. Rows to which the x axis does not apply, as a lag to Viterbi, make a level line."""
        x_key = self.x_keys[0]
        for values, series in _grouped(results, self.series_keys).items():
            look = self.looks.get(values, {"color": figures.NEUTRAL, "marker": "o", "fillstyle": "none"})
            names = _phrases(self.series_keys, values, self.labels)
            x, groups = self._along(x_key, series)
            if groups:
                mean, low, high = np.array([_mean_accuracy(group) for group in groups]).T
                every = len(x) // MOST_MARKED_POINTS + 1
                panel.errorbar(x, mean, (mean - low, high - mean), errorevery=every, markevery=every, **look)
                if values in self.listed or not values:
                    self.legend[", ".join(names) or "measured"] = look
            level = _grouped(series, [x_key]).get((None,))
            if level:
                mean, low, high = _mean_accuracy(level)
                bold = {"color": look["color"], "linewidth": 2}  # to tell it from the same series' curve
                panel.axhline(mean, **bold)
                panel.axhspan(low, high, color=look["color"], alpha=0.15, linewidth=0)
                if groups or not names:
                    names.append(setting_phrase(x_key, ""))
                self.legend[", ".join(names)] = bold
        figures.set_x_axis(panel, self.values[x_key])
        panel.set(xlabel=self._label(x_key), ylabel="Mean accuracy (%)" if self.averaged else "Accuracy (%)")

    def draw_predictions(self, panel: "Axes", results: Sequence[Result]) -> None:
        """A dashed line for each predictor that says the same of all series, as the cosine does of every decoder."""
        x, places = self._along(self.x_keys[0], results)
        for name, look in self.predictor_looks.items():
            means = [[_mean(_predicted(s, name)) for s in _grouped(at, self.series_keys).values()] for at in places]
            if self._is_defined(name) and all(np.allclose(at, at[0], equal_nan=True) for at in means):
                dashed = self.legend[self._full_name(name)] = look | {"marker": "", "zorder": 1.9}
                panel.plot(x, [at[0] for at in means], **dashed)

    def draw_errors(self, panel: "Axes", key: str) -> None:
        """Each predictor's mean absolute error, over all the rows at each value of one setting."""
        x, groups = self._along(key, self.results)
        for name, look in self.predictor_looks.items():
            errors = [_mean(np.abs(_predicted(group, name) - _accuracies(group)[0])) for group in groups]
            if isinstance(x[0], str):
                look = look | {"linestyle": "none"}  # nothing lies between two words
            panel.plot(x, errors, clip_on=False, markevery=len(x) // MOST_MARKED_POINTS + 1, **look)
            if self._is_defined(name):
                self.legend[self._full_name(name)] = self.predictor_looks[name]
        figures.set_x_axis(panel, self.values[key])
        panel.set(xlabel=self._label(key), ylabel="Mean error (percentage points)", ylim=(0, None))

    def draw_agreement(self, panel: "Axes", predictor: str) -> None:
        """Measured against predicted accuracy, a point for each row."""
        crowded = len(self.results) > MOST_POINTS_WITH_INTERVALS
        for values, series in _grouped(self.results, self.colour_keys).items():
            look: Look = self.looks[values] | {"linestyle": "none"}
            if crowded:
                look |= {"marker": "o", "fillstyle": "full"}
            else:
                accuracy, low, high = _accuracies(series)
                panel.errorbar(_predicted(series, predictor), accuracy, (accuracy - low, high - accuracy), **look)
            if values and values in self.listed:
                self.legend.setdefault(", ".join(_phrases(self.colour_keys, values, self.labels)), look)
        if crowded:
            # In any fixed order, the last series would bury the others.
            shuffled = [self.results[i] for i in np.random.default_rng(0).permutation(len(self.results))]
            colours = [self.looks[_setting_of(result, self.colour_keys)]["color"] for result in shuffled]
            size = np.clip(6000 / len(shuffled), 1, 8)
            x, y = _predicted(shuffled, predictor), _accuracies(shuffled)[0]
            panel.scatter(x, y, size, colours, linewidths=0, alpha=0.7, rasterized=True)
        if self._is_defined(predictor):
            panel.plot([0, 1], [0, 1], transform=panel.transAxes, color="0.45", linewidth=0.6)
            error = points(mean_error(self.results, predictor))
            panel.text(0.98, 0.03, f"Mean error\n{error} points", ha="right", transform=panel.transAxes)
        else:
            panel.text(0.5, 0.5, "Undefined for these models", ha="center", transform=panel.transAxes)
        panel.set(title=self._full_name(predictor), xlabel="Predicted accuracy (%)", ylabel="Measured accuracy (%)")

    def _along(self, key: str, results: Sequence[Result]) -> tuple[list[Any], list[list[Result]]]:
        """The values that these results have on an axis, and the results at each."""
        groups = _grouped(results, [key])
        x = [value for value in self.values[key] if (value,) in groups]
        return x, [groups[value,] for value in x]

    def _label(self, key: str) -> str:
        return shortened(self.labels.get(key, axis_named(key).label), LONGEST_LABEL)

    def _is_defined(self, predictor: str) -> bool:
        return any(result.forecasts[predictor].accuracy is not None for result in self.results)

    def _full_name(self, predictor: str) -> str:
        """With the form that is drawn, where there are several: "cosine over rows"."""
        forms = sorted({result.forecasts[predictor].form or "" for result in self.results} - {""})
        return shortened(predictor, 32) + (f" over {' or '.join(forms)}" if forms else "")


def _draw_ranking(panel: "Axes", results: Sequence[Result], keys: Sequence[str], labels: Mapping[str, str]) -> None:
    """Where nothing is swept or predicted: each row's accuracy, best first, with its name if there is room."""
    ranked = sorted(results, key=lambda result: -result.measured.accuracy)
    (accuracy, low, high), places = _accuracies(ranked), range(1, len(ranked) + 1)
    panel.errorbar(accuracy, places, xerr=(accuracy - low, high - accuracy), fmt=".", color=figures.PALETTE[0])
    panel.set(xlabel="Accuracy (%)", ylabel="Models, best first", ylim=(len(ranked) + 0.5, 0.5))
    if len(ranked) <= MOST_MARKED_POINTS:
        panel.set_yticks(
            places, ["\n".join(_phrases(keys, _setting_of(result, keys), labels)[:2]) for result in ranked]
        )


def _add_panels(figure: "Figure", study: Study, curves: int, clouds: int) -> tuple[list["Axes"], list["Axes"]]:
    """Panels of both kinds, in reading order. Unless one row holds them all, each kind has rows of its own."""
    total = curves + clouds
    width = study.figure.width or (figures.COLUMN_WIDTH if total == 1 else figures.PAGE_WIDTH)
    longest_title = len("(a) ") + max((len(shortened(name, 32)) for name in study.predictors), default=0)
    cloud_width = max(1.75, 0.3 + figures.CHARACTER * longest_title)
    # Each block is a number of panels, and the least width of one in inches.
    blocks = [(total, 2.2)] if total * 2.2 <= width else [(curves, 2.2), (clouds, cloud_width)]
    grids, heights = [], []
    for count, least_width in blocks:
        if count:
            rows = math.ceil(count / max(1, width // least_width))
            columns = math.ceil(count / rows)
            grids.append((count, rows, columns))
            heights.append(rows * min(2.9, 0.45 + 0.85 * width / columns))
    figure.set_size_inches(width, sum(heights))
    panels = []
    stack = figure.add_gridspec(len(grids), height_ratios=heights)
    for block, (count, rows, columns) in enumerate(grids):
        grid = stack[block].subgridspec(rows, columns)
        panels += [figure.add_subplot(grid[i]) for i in range(count)]
    return panels[:curves], panels[curves:]


def _add_title_and_legend(figure: "Figure", study: Study, legend: dict[str, Look]) -> None:
    """The figure grows by their lines, unless the config sets its height."""
    from matplotlib.lines import Line2D

    width, lines = figure.get_figwidth(), 0
    if study.figure.title:
        title = textwrap.wrap(shortened(study.figure.title, 200), int(width / (1.3 * figures.CHARACTER)))
        figure.suptitle("\n".join(title))
        lines += len(title)
    if list(legend) not in ([], ["measured"]):
        entry_width = 0.55 + figures.CHARACTER * max(map(len, legend))
        rows = math.ceil(len(legend) / max(1, width // entry_width))
        handles = [Line2D([], [], **look) for look in legend.values()]
        names = [f" {name}" if name.startswith("_") else name for name in legend]  # or Matplotlib would hide it
        figure.legend(handles, names, loc="outside lower center", ncols=math.ceil(len(legend) / rows))
        lines += rows
    figure.set_figheight(study.figure.height or figure.get_figheight() + figures.LINE * lines)


def _setting_of(result: Result, keys: Sequence[str]) -> tuple[Any, ...]:
    case = result.case
    return tuple([case.task.source.name if key == "scenario" else case.setting.get(key) for key in keys])


def _grouped(results: Iterable[Result], keys: Sequence[str]) -> Groups:
    groups: Groups = {}
    for result in results:
        groups.setdefault(_setting_of(result, keys), []).append(result)
    return groups


def _values_of(results: Sequence[Result], key: str) -> list[Any]:
    """Numbers in rising order, and words in the order of the config."""
    values = [value for (value,) in _grouped(results, [key]) if value is not None]
    return values if isinstance(values[0], str) else sorted(values)


def _phrases(keys: Sequence[str], values: Sequence[Any], labels: Mapping[str, str]) -> list[str]:
    """Such as "casino" and "stay 0.9". A setting that does not apply is named only if nothing else is."""
    setting = dict(zip(keys, values, strict=True))
    named = [key for key in keys if setting[key] is not None] or keys[:1]
    phrases = []
    for key in named:
        text = setting_text(setting[key], 3)
        if key in labels and text:
            phrases.append(f"{shortened(labels[key], LONGEST_LABEL)}: {text}")
        else:
            phrases.append(shortened(text if key == "scenario" else setting_phrase(key, text), 32))
    return phrases


def _accuracies(results: Sequence[Result]) -> Floats:
    """(3, results): the measured accuracies, and the low and high ends of their intervals, in percent."""
    return 100 * np.array([(r.measured.accuracy, r.measured.low, r.measured.high) for r in results]).T


def _mean_accuracy(results: Sequence[Result]) -> tuple[float, float, float]:
    """With its 95% interval: that of the trials for one model, and that of the mean for several."""
    accuracy, low, high = _accuracies(results)
    if len(results) == 1:
        return accuracy[0], low[0], high[0]
    mean, margin = accuracy.mean(), margin_of_mean(accuracy)
    return mean, max(0, mean - margin), min(100, mean + margin)


def _predicted(results: Sequence[Result], predictor: str) -> Floats:
    """In percent; NaN where it is undefined."""
    return 100 * np.array([result.forecasts[predictor].accuracy for result in results], float)


def _mean(values: Floats) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else np.nan
