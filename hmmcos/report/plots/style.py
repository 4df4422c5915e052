"""What all figures share: sizes, colours, marks and panel letters."""

from collections.abc import Sequence
from string import ascii_lowercase
from typing import TYPE_CHECKING, Any

import numpy as np

from hmmcos.errors import printable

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
