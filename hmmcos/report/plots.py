"""Figures. Matplotlib is an extra, and is imported only to save one."""

import logging
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hmmcos.errors import printable
from hmmcos.intervals import margin_of_mean
from hmmcos.report.table import Report
from hmmcos.report.wording import estimate_percent, setting_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from hmmcos.accuracy.prediction import Prediction
    from hmmcos.experiment.results import Result

STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # labels are text, whatever dollar signs they hold
    "text.usetex": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "hmmcos",
}
NO_DATES = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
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
MARKERS = "os^Dvx+"
MOST_SERIES, MOST_IN_LEGEND = 10, 20
MOST_LABELLED_STATES = 40
MOST_ANNOTATED_STATES = 12


def save(report: Report, path: Path, format_name: str) -> None:
    logging.getLogger("matplotlib").setLevel(logging.ERROR)
    import matplotlib
    from matplotlib.figure import Figure

    assert report.draw, "commands offer plot formats only for reports that draw"
    with matplotlib.rc_context(STYLE), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        figure = Figure(layout="constrained")
        report.draw(figure)
        figure.savefig(path, format=format_name, dpi=200, metadata=NO_DATES.get(format_name))
    if format_name != "svg" and any("missing from" in str(warning.message) for warning in caught):
        logging.getLogger("hmmcos").warning("the plot's font lacks some characters; an .svg file keeps them")


def draw_study(results: Sequence["Result"], varying: Sequence[str], title: str, figure: "Figure") -> None:
    swept = next((key for key in AXIS_NAMES if key in varying), None)
    figure.set_size_inches(10 if swept else 4.4, 4.2)
    figure.suptitle(_label(title, 80))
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
            parts = [_label(result.case.task.source.name)] if by_name else []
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


def draw_confusions(predictions: Sequence["Prediction"], figure: "Figure") -> None:
    """For each length: of the steps spent in each true state, the share decoded as each state."""
    states = [_label(state) for state in predictions[0].task.source.states]
    columns = min(2, len(predictions))
    rows, side = -(-len(predictions) // columns), min(7.5, 3 + 0.2 * len(states))
    figure.set_size_inches(side * columns + 1, side * rows)
    figure.suptitle(_label(predictions[0].task.source.name, 80))
    # With many states the shares are small, and would be invisible on a scale to 100.
    darkest = (
        100
        if len(states) <= MOST_LABELLED_STATES
        else np.nanquantile(predictions[-1].details.states.decoded_as, 0.99) * 100 + 0.1
    )
    for i, prediction in enumerate(predictions):
        axes, shares = figure.add_subplot(rows, columns, i + 1), 100 * prediction.details.states.decoded_as
        edges = 0.5, len(states) + 0.5
        image = axes.imshow(shares, vmin=0, vmax=darkest, cmap="Blues", extent=(*edges, *edges[::-1]))
        title = f"Length {prediction.task.length:,}: {estimate_percent(prediction)} ({prediction.method})"
        axes.set(title=title, xlabel="Decoded state", ylabel="True state")
        if len(states) <= MOST_LABELLED_STATES:
            slanted = max(map(len, states)) * len(states) > 30
            axes.set_xticks(range(1, len(states) + 1), states, rotation=90 if slanted else 0)
            axes.set_yticks(range(1, len(states) + 1), states)
        if len(states) <= MOST_ANNOTATED_STATES:
            for true, decoded in np.argwhere(np.isfinite(shares)):
                share = shares[true, decoded]
                axes.text(
                    decoded + 1, true + 1, f"{share:.0f}", ha="center", va="center", color="w" if share > 55 else "k"
                )
    figure.colorbar(
        image,
        ax=figure.axes,
        shrink=0.7,
        extend="neither" if darkest >= 100 else "max",
        label="Share of the true state's steps (%, simulated)",
    )


def _label(text: str, longest: int = 24) -> str:
    return printable(text if len(text) <= longest else text[: longest - 3] + "...")
