"""Writes a report's figure. The same figure gives the same bytes."""

import logging
import warnings
from pathlib import Path

from hmmcos.report.plots.style import DPI, STYLE
from hmmcos.report.table import Report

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
