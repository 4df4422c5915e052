"""What all figures share, and those of `predict`, `evaluate` and `advise`. Matplotlib is imported only to save one."""

import logging
import warnings
from collections.abc import Collection, Sequence
from itertools import cycle
from pathlib import Path
from string import ascii_lowercase
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hmmcos.errors import InputError, log, printable
from hmmcos.report.table import Report
from hmmcos.report.wording import estimate_percent, setting_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.image import AxesImage

    from hmmcos.accuracy.advise import Advice
    from hmmcos.accuracy.evaluate import Evaluation
    from hmmcos.accuracy.outcomes import Outcomes
    from hmmcos.accuracy.predict import Prediction, Trained


STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # labels are text, whatever dollar signs they hold
    "text.usetex": False,
    "font.size": 8,
    "axes.titlesize": 8,
    "figure.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "lines.linewidth": 1.1,
    "lines.markersize": 4,
    "legend.frameon": False,
    "legend.handlelength": 2.8,
    "legend.columnspacing": 1.2,
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "hmmcos",
}
DPI = 300
# In inches: one column of a journal's page, and both.
COLUMN_WIDTH, PAGE_WIDTH = 3.5, 7.0
# In inches too: a line of text, and an average character.
LINE, CHARACTER = 0.18, 0.062

# The first are Okabe and Ito's, which colour-blind readers tell apart.
PALETTE = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"),
    *("#882255", "#999933", "#332288", "#8c564b", "#888888", "#ee3377", "#44aa99"),
)
# None of these is in the ramp of ordered colours.
PREDICTOR_COLOURS = ("#d55e00", "#cc79a7", "#e69f00", "#000000", "#882255", "#8c564b", "#ee3377", "#888888", "#b2182b")
NEUTRAL = "0.35"
MARKERS = "os^Dv<>PXh"
DASHES = ((5, 2), (1, 1.5), (5, 1.5, 1, 1.5), (2.5, 2.5), (9, 2), (5, 1.5, 1, 1.5, 1, 1.5))
# About this many fit side by side under the narrowest panel.
AXIS_CHARACTERS = 30


def predictor_looks(names: Collection[str]) -> dict[str, dict[str, Any]]:
    """The keywords of each predictor's line. A built-in one looks the same in every figure."""
    from hmmcos.accuracy.predictors import PREDICTORS

    everyone = dict.fromkeys([*PREDICTORS, *names])
    looks = {
        name: {"color": colour, "linestyle": (0, dashes), "marker": marker, "markersize": 5.5}
        for name, colour, dashes, marker in zip(everyone, cycle(PREDICTOR_COLOURS), cycle(DASHES), cycle("x+*1234"))
    }
    return {name: looks[name] for name in names}


def distinct_colours(count: int, taken: Collection[str] = ()) -> list[Any]:
    """For things that have no order. No colour is used twice."""
    from matplotlib import colormaps

    free = [colour for colour in PALETTE if colour not in taken]
    return free[:count] if count <= len(free) else list(colormaps["turbo"](np.linspace(0, 1, count)))


def ordered_colours(count: int) -> list[Any]:
    """From dark to light, stopping short of a yellow that white paper would swallow."""
    from matplotlib import colormaps

    return list(colormaps["viridis"](np.linspace(0, 0.88, count)))


def shortened(text: str, longest: int = 24) -> str:
    """Users' text, cut in the middle, because names that are alike tend to differ at their ends."""
    head = (longest - 3) * 2 // 3
    return printable(text if len(text) <= longest else f"{text[:head]}...{text[head + 3 - longest :]}")


def letter_panels(panels: Sequence["Axes"]) -> None:
    """Puts (a), (b)... before each panel's title, unless there is only one."""
    if len(panels) == 1:
        return
    for i, panel in enumerate(panels):
        letter = ascii_lowercase[i % 26] * (i // 26 + 1)
        panel.set_title(f"({letter}) {panel.get_title()}".strip(), loc="left")
        panel.set_title("")


def set_x_axis(panel: "Axes", values: Sequence[Any]) -> None:
    """For words, or numbers in rising order. Numbers that span a wide range and crowd its low end get a log scale."""
    if isinstance(values[0], str):
        panel.set_xlim(-0.5, len(values) - 0.5)
        if len(values) * max(map(len, values)) > AXIS_CHARACTERS:
            panel.set_xticks(range(len(values)), values, rotation=35, ha="right", rotation_mode="anchor")
        return
    widest_round_tick = max(len(_tick_text(float(f"{value:.1g}"))) for value in values)
    most_ticks = min(7, max(3, AXIS_CHARACTERS // widest_round_tick))
    positive = [value for value in values if value > 0]
    wide = values[0] >= 0 and len(positive) > 2 and positive[-1] >= 8 * positive[0]
    if wide and np.median(values) < values[-1] / 3.5:
        if values[0] == 0:
            panel.set_xscale("symlog", linthresh=positive[0], linscale=0.4)
        else:
            panel.set_xscale("log")
        panel.minorticks_off()
        if positive[-1] < 100 * positive[0]:
            panel.locator_params("x", subs=[1, 2, 5])
        else:
            panel.locator_params("x", numticks=most_ticks + 1)
    else:
        panel.locator_params("x", nbins=most_ticks, steps=[1, 2, 5, 10], integer=isinstance(values[0], int))
    panel.xaxis.set_major_formatter(lambda value, _: _tick_text(value))

    # The values themselves are the best ticks, if there is room for them.
    places = panel.xaxis.get_transform().transform(np.array(values, float))
    longest = max(len(_tick_text(value)) for value in values)
    if (np.diff(places) * AXIS_CHARACTERS >= longest * np.ptp(places)).all():
        panel.set_xticks(values)


def _tick_text(value: float) -> str:
    value = float(f"{value:.12g}")  # a tick is a sum, with its rounding error
    text = f"{value:,.0f}" if value.is_integer() and abs(value) < 1e9 else setting_text(value)
    return text.replace("-", "\N{MINUS SIGN}")


def share_percent_limits(panels: Sequence["Axes"], square: bool = False) -> None:
    """One range of percentages for these panels' y axes, and if `square` their x axes, a little beyond the data."""
    ends = [end for panel in panels for end in panel.dataLim.intervaly]
    if square:
        ends += [end for panel in panels for end in panel.dataLim.intervalx]
    ends = [end for end in ends if np.isfinite(end)]
    low, high = min(ends, default=0), max(ends, default=100)
    if high - low < 1e-9:  # or rounding errors would fill the axis
        low, high = max(0, low - 1), min(100, high + 1)
    room = 0.06 * (high - low)
    for panel in panels:
        panel.set_ylim(low - room, high + room)
        panel.locator_params("y", steps=[1, 2, 5, 10])
        if square:
            panel.set_xlim(low - room, high + room)
            panel.locator_params("both", steps=[1, 2, 5, 10], nbins=6)
        place = panel.get_subplotspec()
        if panel is not panels[0] and place and not place.is_first_col():
            panel.set_ylabel("")


NO_DATES = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


def save_figure(report: Report, path: Path, format_name: str) -> None:
    """Draws the report's figure into a file. The same report gives the same bytes."""
    logging.getLogger("matplotlib").setLevel(logging.ERROR)
    import matplotlib
    from matplotlib.figure import Figure

    assert report.draw, "commands offer plot formats only for reports that draw"
    with matplotlib.rc_context(STYLE), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        figure = Figure(layout="constrained")
        report.draw(figure)
        figure.savefig(path, format=format_name, dpi=DPI, metadata=NO_DATES.get(format_name))
    if format_name != "svg" and any("missing from" in str(warning.message) for warning in caught):
        log.warning("the plot's font lacks some characters; an .svg file keeps them")


MOST_LABELLED_STATES = 40
MOST_ANNOTATED_STATES = 20


def draw_predictions(
    predictions: Sequence["Prediction"], typical: "Prediction", cosine: float | None, figure: "Figure"
) -> None:
    """The accuracy against the length, and the confusions at the `typical` one."""
    predictions = sorted(predictions, key=lambda prediction: prediction.task.length)
    lengths = [prediction.task.length for prediction in predictions]
    side = _matrix_side(typical.details.states)
    figure.set_size_inches(COLUMN_WIDTH + side + 1, side + 0.6)
    curve, matrix = figure.subplots(1, 2, width_ratios=[COLUMN_WIDTH, side])
    low, middle, high = 100 * np.array([(p.low, p.accuracy, p.high) for p in predictions]).T
    errors = (middle - low).clip(min=0), (high - middle).clip(min=0)
    curve.errorbar(lengths, middle, errors, fmt="o-", color=PALETTE[0], label="Viterbi, with 95% interval")
    others: dict[str, tuple[str, list[float | None]]] = {
        "each-position-alone": ("Each step alone", [p.each_position_alone for p in predictions]),
        "cosine": ("Cosine formula", [cosine] * len(lengths)),
        "chain-cosine": ("Chain cosine", [p.chain_cosine for p in predictions]),
    }
    for name, looks in predictor_looks(others).items():
        label, accuracies = others[name]
        if any(accuracy is not None for accuracy in accuracies):
            curve.plot(lengths, 100 * np.array(accuracies, float), label=label, **looks)
    if typical.held_out:
        curve.axhline(100 * typical.held_out.accuracy, color=NEUTRAL, label="Real, on held-out data")
    curve.set(title="Accuracy by length", xlabel="Length (steps)", ylabel="Accuracy (%)")
    share_percent_limits([curve])
    set_x_axis(curve, lengths)
    _draw_confusions(typical.details.states, f"Simulated at length {typical.task.length:,}", "state", matrix)
    letter_panels([curve, matrix])
    figure.suptitle(f"{shortened(typical.task.source.name, 40)}, if the model is right")
    figure.legend(loc="outside lower center", ncols=3 if typical.held_out else 4)


def draw_real_confusions(name: str, found: "Evaluation", figure: "Figure") -> None:
    """The confusion matrix of the labelled steps."""
    if found.outcomes is None or found.measured is None:
        raise InputError("the data has no true states, so there are no confusions to plot")
    title = f"{shortened(name)}: {estimate_percent(found.measured, 2)} of {found.outcomes.steps.sum():,.0f} steps right"
    side = _matrix_side(found.outcomes)
    figure.set_size_inches(side + 1, side)
    _draw_confusions(found.outcomes, title, "group" if found.by_group else "state", figure.add_subplot())


def _matrix_side(outcomes: "Outcomes") -> float:
    """With room for the names."""
    return min(7.5, 2.4 + 0.2 * len(outcomes.labels)) + CHARACTER * max(len(shortened(s)) for s in outcomes.labels)


def _draw_confusions(outcomes: "Outcomes", title: str, kind: str, axes: "Axes") -> None:
    darkest = 100.0
    if len(outcomes.labels) > MOST_LABELLED_STATES:  # the shares are small, and would be invisible on a scale to 100
        darkest = float(np.nanquantile(outcomes.decoded_as, 0.99)) * 100 + 0.1
    image = _draw_matrix(outcomes, darkest, axes)
    axes.set(title=title, xlabel=f"Decoded {kind}", ylabel=f"True {kind}")
    extend = "neither" if darkest >= 100 else "max"
    axes.figure.colorbar(image, ax=axes, shrink=0.7, extend=extend, label=f"Share of the true {kind}'s steps (%)")


def _draw_matrix(outcomes: "Outcomes", darkest: float, axes: "Axes") -> "AxesImage":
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


def draw_training_curve(name: str, curve: Sequence["Trained"], figure: "Figure") -> None:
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
    """`interval` has the low end, the figure and the high end."""

    name: str
    interval: tuple[float, float, float]
    by_model: float


def draw_advice(name: str, advice: "Advice", bars: Sequence[Bar], figure: "Figure") -> None:
    """A row for each change, with its interval. Of too many, the two ends of the ranking are drawn."""
    title = shortened(name, 40)
    if len(bars) > MOST_BARS:
        title += f": {MOST_BARS} of {len(bars):,} changes"
        bars = [*bars[: MOST_BARS // 2], *bars[-MOST_BARS // 2 :]]
    names = [shortened(bar.name, LONGEST_NAME) for bar in bars]
    figure.set_size_inches(COLUMN_WIDTH + CHARACTER * max(map(len, names)), 1.3 + LINE * len(bars))
    axes, places = figure.add_subplot(), range(len(bars))
    low, middle, high = 100 * np.array([bar.interval for bar in bars]).T
    source = "Measured on the data" if advice.on_data else "If the model is right"
    errors = (middle - low).clip(min=0), (high - middle).clip(min=0)
    axes.errorbar(middle, places, xerr=errors, fmt="o", color=PALETTE[0], label=f"{source}, with 95% interval")
    if advice.on_data:
        expected = [100 * bar.by_model for bar in bars]
        axes.plot(expected, places, "D", color=PALETTE[1], fillstyle="none", label="If the model is right")
    baseline = 100 * advice.baseline.accuracy if advice.sets else 0
    axes.axvline(baseline, color="0.5", linewidth=0.8, dashes=(3, 2), label="With all sensors" if advice.sets else None)
    what = advice.objective.wording
    axes.set_yticks(places, names)
    axes.set(ylim=(len(bars) - 0.4, -0.6), title=title)
    axes.set_xlabel(f"{what.capitalize()} (%)" if advice.sets else f"Gain in {what} (percentage points)")
    axes.grid(axis="y", color="0.92", linewidth=0.5)
    figure.legend(loc="outside lower center", ncols=2)
