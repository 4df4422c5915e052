"""The figure of `predict`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from hmmcos.accuracy.prediction import Prediction
from hmmcos.report.plots.style import label
from hmmcos.report.wording import estimate_percent

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_LABELLED_STATES = 40
MOST_ANNOTATED_STATES = 12


def draw_confusions(predictions: Sequence["Prediction"], figure: "Figure") -> None:
    """For each length: of the steps spent in each true state, the share decoded as each state."""
    states = [label(state) for state in predictions[0].task.source.states]
    columns = min(2, len(predictions))
    rows, side = -(-len(predictions) // columns), min(7.5, 3 + 0.2 * len(states))
    figure.set_size_inches(side * columns + 1, side * rows)
    figure.suptitle(label(predictions[0].task.source.name, 80))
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
