"""The figure of `run`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from hmmcos.intervals import margin_of_mean
from hmmcos.report.plots.style import MARKERS, label
from hmmcos.report.wording import setting_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from hmmcos.experiment.results import Result

AXIS_NAMES = {
    "stay": "Chance of staying",
    "noise": "Emission noise",
    "length": "Length",
    "states": "States",
    "symbols": "Symbols",
    "concentration": "Dirichlet concentration",
    "transitions": "Transitions",
    "decoder": "Decoder",
}
MOST_SERIES, MOST_IN_LEGEND = 10, 20


def draw_study(results: Sequence["Result"], varying: Sequence[str], title: str, figure: "Figure") -> None:
    swept = next((key for key in AXIS_NAMES if key in varying), None)
    figure.set_size_inches(10 if swept else 4.4, 4.2)
    figure.suptitle(label(title, 80))
    _predicted_against_measured(figure.add_subplot(1, 2 if swept else 1, 1), results, swept)
    if swept:
        _accuracy_against(figure.add_subplot(1, 2, 2), results, swept, [key for key in varying if key != swept])


def _predicted_against_measured(axes: "Axes", results: Sequence["Result"], swept: str | None) -> None:
    import matplotlib

    axes.axline((0, 0), (100, 100), color="0.6", linewidth=0.8, zorder=0)
    defined = [result for result in results if result.formula.predicted is not None]
    values = list(dict.fromkeys(result.case.setting.get(swept or "") for result in defined))
    colours = matplotlib.colormaps["viridis"](np.linspace(0.15 if len(values) == 1 else 0, 0.9, len(values)))
    labelled = set(np.linspace(0, len(values) - 1, MOST_SERIES).round())
    dense = len(defined) > 200
    for i, value in enumerate(values):
        group = [result for result in defined if result.case.setting.get(swept or "") == value]
        predicted = 100 * np.array([result.formula.predicted for result in group])
        measured, low, high = 100 * np.array([(r.measured.accuracy, r.measured.low, r.measured.high) for r in group]).T
        style: dict[str, Any] = {
            "color": colours[i],
            "label": setting_text(value) if i in labelled and value is not None else None,
        }
        if dense:
            axes.scatter(predicted, measured, s=4, linewidths=0, alpha=0.6, rasterized=True, **style)
        else:
            axes.errorbar(predicted, measured, (measured - low, high - measured), fmt="o", markersize=4, **style)
    if swept and defined:
        axes.legend(title=AXIS_NAMES[swept], loc="best" if not dense else "upper left", markerscale=3 if dense else 1)
    if not defined:
        axes.text(50, 25, "The formula is undefined here", ha="center")
    over = " or ".join(dict.fromkeys(result.case.scenario.cosine.over for result in results))
    axes.set(xlim=(0, 102), ylim=(0, 102), aspect="equal")
    axes.set(xlabel=f"Predicted from cosines over {over} (%)", ylabel="Measured accuracy (%)")


def _accuracy_against(axes: "Axes", results: Sequence["Result"], swept: str, others: Sequence[str]) -> None:
    """A line for each scenario if they are few, else for their mean; the formula's prediction is dashed."""
    names = {result.case.task.source.name for result in results}
    by_name = len(names) <= MOST_SERIES and not any(result.case.scenario.family for result in results)
    series: dict[str, dict[Any, list[Result]]] = {}
    for result in results:
        setting = result.case.setting
        if swept in setting:
            parts = [label(result.case.task.source.name)] if by_name else []
            parts += [f"{key} {setting_text(setting[key])}" for key in others if key in setting]
            series.setdefault(", ".join(parts) or "measured", {}).setdefault(setting[swept], []).append(result)
    handles, everywhere = [], sorted({x for line in series.values() for x in line})
    for i, line in enumerate(series.values()):
        x = sorted(line)
        measured, low, high, predicted = 100 * np.array([_point(line[value]) for value in x]).T
        # Open markers of different shapes keep lines that coincide visible.
        style: dict[str, Any] = {"color": f"C{i}", "marker": MARKERS[i % len(MARKERS)], "fillstyle": "none"}
        handles.append(axes.errorbar(x, measured, (measured - low, high - measured), markersize=5, capsize=2, **style))
        axes.plot(x, predicted, "--", color=f"C{i}", linewidth=1)
    [dashed] = axes.plot([], [], "--", color="0.4", linewidth=1)
    # The legend hides a label that begins with "_".
    labels = [f" {name}" if name.startswith("_") else name for name in series][:MOST_IN_LEGEND]
    more = f"{len(labels)} of {len(series)} lines" if len(series) > len(labels) else None
    place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if len(series) > 1 else {}
    axes.legend([*handles[: len(labels)], dashed], [*labels, "cosine formula"], title=more, **place)
    if not isinstance(everywhere[0], str) and swept not in ("stay", "noise"):
        if everywhere[-1] >= 10 * everywhere[0]:
            axes.set_xscale("log")
        axes.minorticks_off()
        ticks = everywhere[:: len(everywhere) // 8 + 1]
        axes.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
    what = "Accuracy" if by_name else "Mean accuracy over models"
    axes.set(xlabel=AXIS_NAMES[swept], ylabel=f"{what} (%, with 95% intervals)")
    axes.set_ylim(max(axes.get_ylim()[0], 0), min(axes.get_ylim()[1], 102))


def _point(group: Sequence["Result"]) -> tuple[float, float, float, float]:
    """Accuracy, its interval and the prediction: of one model, or the mean over several."""
    predictions = [result.formula.predicted for result in group if result.formula.predicted is not None]
    predicted = float(np.mean(predictions)) if predictions else np.nan
    if len(group) == 1:
        return group[0].measured.accuracy, group[0].measured.low, group[0].measured.high, predicted
    measured = np.array([result.measured.accuracy for result in group])
    mean, half = measured.mean(), margin_of_mean(measured)
    return mean, max(0, mean - half), min(1, mean + half), predicted
