"""What all figures share: sizes, colours, axes, and how they are saved."""

import logging
import warnings
from collections.abc import Collection, Iterator, Sequence
from itertools import cycle
from pathlib import Path
from string import ascii_lowercase
from typing import TYPE_CHECKING, Any

import numpy as np

from hmmcos.errors import log, printable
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
PREDICTOR_COLOURS = ("#d55e00", "#cc79a7", "#e69f00", "#000000", "#882255", "#8c564b", "#ee3377")
NEUTRAL = "0.35"
MARKERS = "os^Dv<>PXh"
DASHES = ((5, 2), (1, 1.5), (5, 1.5, 1, 1.5), (2.5, 2.5), (9, 2), (5, 1.5, 1, 1.5, 1, 1.5))
# About this many fit side by side under the narrowest panel.
AXIS_CHARACTERS = 30


def predictor_looks() -> Iterator[dict[str, Any]]:
    """The keywords of each predictor's line, in turn."""
    for colour, dashes, marker in zip(cycle(PREDICTOR_COLOURS), cycle(DASHES), cycle("x+*1234")):
        yield {"color": colour, "linestyle": (0, dashes), "marker": marker, "markersize": 5.5}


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
