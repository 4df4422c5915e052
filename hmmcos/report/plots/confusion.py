"""The figures of `predict` and `evaluate`: of the steps in each true state, the share decoded as each state."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from hmmcos.accuracy.confusion import Outcomes
from hmmcos.accuracy.on_data.evaluation import Evaluation
from hmmcos.accuracy.prediction import Prediction
from hmmcos.errors import InputError
from hmmcos.report.plots.style import label, letter_panels
from hmmcos.report.wording import estimate_percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.image import AxesImage

MOST_LABELLED_STATES = 40
MOST_ANNOTATED_STATES = 20


def draw_predicted_confusions(predictions: Sequence[Prediction], figure: "Figure") -> None:
    panels = {f"Length {p.task.length:,}: {estimate_percent(p)} ({p.method})": p.details.states for p in predictions}
    figure.suptitle(f"{label(predictions[0].task.source.name, 40)}, if the model is right")
    _draw_panels(panels, "state", "%, simulated", figure)


def draw_real_confusions(name: str, found: Evaluation, figure: "Figure") -> None:
    if found.outcomes is None or found.measured is None:
        raise InputError("the data has no true states, so there are no confusions to plot")
    title = f"{label(name)}: {estimate_percent(found.measured)} on {found.outcomes.steps.sum():,.0f} labelled steps"
    _draw_panels({title: found.outcomes}, "group" if found.by_group else "state", "%", figure)


def _draw_panels(panels: Mapping[str, Outcomes], kind: str, unit: str, figure: "Figure") -> None:
    last = [*panels.values()][-1]
    columns, n = min(2, len(panels)), len(last.labels)
    rows, side = -(-len(panels) // columns), min(7.5, 2.6 + 0.2 * n)
    figure.set_size_inches(side * columns + 1, side * rows)
    # With many states the shares are small, and would be invisible on a scale to 100.
    darkest = 100 if n <= MOST_LABELLED_STATES else float(np.nanquantile(last.decoded_as, 0.99)) * 100 + 0.1
    for i, (title, outcomes) in enumerate(panels.items()):
        axes = figure.add_subplot(rows, columns, i + 1)
        image = _draw_matrix(outcomes, darkest, axes)
        axes.set(title=title, xlabel=f"Decoded {kind}", ylabel=f"True {kind}")
    letter_panels(figure.axes)
    extend = "neither" if darkest >= 100 else "max"
    figure.colorbar(
        image, ax=figure.axes, shrink=0.7, extend=extend, label=f"Share of the true {kind}'s steps ({unit})"
    )


def _draw_matrix(outcomes: Outcomes, darkest: float, axes: "Axes") -> "AxesImage":
    """Where there is room for names, a state that never occurred has no row."""
    names, shares = [label(name) for name in outcomes.labels], 100 * outcomes.decoded_as
    n = len(names)
    if n <= MOST_LABELLED_STATES:
        occurred = outcomes.steps.nonzero()[0]
        shares = shares[occurred]
        axes.set_xticks(range(1, n + 1), names, rotation=90 if max(map(len, names)) * n > 30 else 0)
        axes.set_yticks(range(1, len(occurred) + 1), [names[i] for i in occurred])
    for true, decoded in np.argwhere(shares >= 0.5) if n <= MOST_ANNOTATED_STATES else ():
        share = shares[true, decoded]
        axes.text(decoded + 1, true + 1, f"{share:.0f}", ha="center", va="center", color="w" if share > 55 else "k")
    axes.spines[:].set_visible(True)
    return axes.imshow(shares, vmin=0, vmax=darkest, cmap="Blues", extent=(0.5, n + 0.5, len(shares) + 0.5, 0.5))
