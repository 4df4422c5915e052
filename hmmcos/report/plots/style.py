"""What all figures share: sizes, colours, axes, and how they are saved."""

import logging
import math
import warnings
from collections.abc import Sequence
from pathlib import Path
from string import ascii_lowercase
from typing import TYPE_CHECKING, Any

import numpy as np

from hmmcos.arrays import Floats
from hmmcos.errors import printable
from hmmcos.report.table import Report
from hmmcos.report.wording import setting_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes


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
MARKERS = "os^Dv<>PXh"
DASHES = ((5, 2), (1, 1.5), (5, 1.5, 1, 1.5), (2.5, 2.5), (9, 2), (5, 1.5, 1, 1.5, 1, 1.5))


def distinct_colours(count: int) -> list[Any]:
    """For things that have no order. No colour is used twice."""
    from matplotlib import colormaps

    return list(PALETTE[:count] if count <= len(PALETTE) else colormaps["turbo"](np.linspace(0, 1, count)))


def ordered_colours(count: int) -> list[Any]:
    """From dark to light, stopping short of a yellow that white paper would swallow."""
    from matplotlib import colormaps

    return list(colormaps["viridis"](np.linspace(0, 0.88, count)))


def label(text: str, longest: int = 24) -> str:
    """Users' text, cut in the middle, because names that are alike tend to differ at their ends."""
    head = (longest - 3) * 2 // 3
    return printable(text if len(text) <= longest else f"{text[:head]}...{text[head + 3 - longest :]}")


def letter_panels(panels: Sequence["Axes"]) -> None:
    """Puts (a), (b)... before each panel's title, unless there is only one."""
    for i, axes in enumerate(panels if len(panels) > 1 else ()):
        title = axes.get_title()
        axes.set_title("")
        axes.set_title(f"({ascii_lowercase[i % 26] * (i // 26 + 1)}) {title}".strip(), loc="left")


MOST_TICKS = 9
# Where a point's name may go, best first, as directions from the point.
PLACES = ((1, 0), (-1, 0), (0, 1), (0, -1), (1, -1), (-1, 1), (1, 1), (-1, -1))


def tick_text(value: object) -> str:
    return f"{value:,}" if isinstance(value, int) else setting_text(value, 3).replace("-", "\N{MINUS SIGN}")


def set_x_axis(axes: "Axes", values: Sequence[Any]) -> None:
    """Ticks at the swept values where they fit, on a log scale if that spreads the values far more evenly."""
    from matplotlib.ticker import MaxNLocator

    if isinstance(values[0], str):
        axes.set_xticks(range(len(values)), [label(value) for value in values])
        axes.set_xlim(-0.5, len(values) - 0.5)
        return
    places = np.array(values, float)
    positive = places[places > 0]
    spread = len(positive) > 2 and places[0] >= 0 and positive[-1] >= 8 * positive[0]
    logarithmic = bool(spread and np.median(places) < places[-1] / 3.5)
    if logarithmic:
        if places[0]:
            axes.set_xscale("log")
        else:
            axes.set_xscale("symlog", linthresh=positive[0], linscale=0.4)
        axes.minorticks_off()
    scale = axes.xaxis.get_transform()
    places = scale.transform(places)
    axes.set_xlim(*scale.inverted().transform(places[[0, -1]] + np.ptp(places) * np.array([-0.05, 0.05])))
    ends = places[[0, -1]]
    if logarithmic and any(float(f"{value:.2g}") != value for value in values):
        values = [*values[: len(values) - len(positive)], *_round_numbers(positive[0], positive[-1])]
        places = scale.transform(np.array(values, float))
    inches = (places - ends[0]) / np.ptp(ends) * axes.bbox.width / axes.figure.dpi
    clear = _clear_of_each_other(inches, [tick_text(value) for value in values])
    if logarithmic or (len(values) <= MOST_TICKS and len(clear) >= len(values) - 1):
        axes.set_xticks([values[i] for i in clear], [tick_text(values[i]) for i in clear])
    else:
        axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=isinstance(values[0], int)))


def _round_numbers(low: float, high: float) -> list[float]:
    """Powers of ten, and twice and five times them if that would be few."""
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    numbers = (float(f"{first}e{power}") for power in powers for first in ((1,) if high >= 100 * low else (1, 2, 5)))
    return [int(number) if number >= 1 else number for number in numbers if low <= number <= high]


def _clear_of_each_other(places: Floats, texts: Sequence[str]) -> list[int]:
    kept = [0]
    for i in range(1, len(places)):
        if places[i] - places[kept[-1]] >= CHARACTER * (len(texts[i]) + len(texts[kept[-1]]) + 0.8) / 2:
            kept.append(i)
    return kept


def fitted_limits(low: float, high: float) -> tuple[float, float]:
    """Of percentages: a little beyond the data, and never so tight that rounding errors fill the axis."""
    room = 0.06 * (high - low) if high - low > 1e-9 else 1
    return low - room, high + room


def set_percent_limits(axes: "Axes", low: float, high: float, both: bool = False) -> None:
    """No tick says that an accuracy can be over 100% or under 0%, unless a predictor has said so."""
    from matplotlib.ticker import MaxNLocator

    limits = fitted_limits(low, high)
    ticks = MaxNLocator(7, steps=[1, 2, 5, 10]).tick_values(*limits)
    ticks = [t for t in ticks if max(limits[0], min(low, 0)) - 1e-9 <= t <= min(limits[1], max(high, 100)) + 1e-9]
    axes.set(yticks=ticks, ylim=limits)
    if both:
        axes.set(xticks=ticks, xlim=limits)


def name_points(axes: "Axes", points: Floats, names: Sequence[str]) -> None:
    """Each name takes the nearest place that covers no point or other name, if any. The layout must be settled."""
    from matplotlib.transforms import Bbox

    pixels, radius = axes.transData.transform(points), 3 * axes.figure.dpi / 72
    taken = [Bbox([centre - radius, centre + radius]) for centre in pixels]
    for point, name in zip(points, names, strict=True):
        for gap, (dx, dy) in ((gap, place) for gap in (4, 12, 20) for place in PLACES):
            text = axes.annotate(
                name,
                tuple(point),
                (dx * gap, dy * gap),
                textcoords="offset points",
                ha=("center", "left", "right")[dx],
                va=("center", "bottom", "top")[dy],
                fontsize=7,
                in_layout=False,
            )
            box = text.get_window_extent()
            if not box.count_overlaps(taken) and axes.bbox.count_contains(box.corners()) == 4:
                taken.append(box.padded(radius / 3))
                if gap > 4:
                    leader = {"arrowstyle": "-", "color": "0.6", "linewidth": 0.5, "shrinkA": 0, "shrinkB": 2}
                    axes.annotate("", tuple(point), text.xyann, textcoords="offset points", arrowprops=leader)
                break
            text.remove()


NO_DATES = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


def save_figure(report: Report, path: Path, format_name: str) -> None:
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
        logging.getLogger("hmmcos").warning("the plot's font lacks some characters; an .svg file keeps them")
