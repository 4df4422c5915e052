import logging
import platform
import tempfile
from functools import partial
from importlib.metadata import version
from pathlib import Path

import click
from llvmlite.binding import get_host_cpu_name

from benchmarks import algorithms, commands
from benchmarks.chromatin import chromatin
from hmmcos.parallel import usable_cpus

IN_PYTHON = algorithms.SECTIONS
WITH_FILES = [commands.processes, chromatin, commands.budgets, commands.jobs, commands.live]
SECTIONS = [section.__name__ for section in (*IN_PYTHON, *WITH_FILES)]


@click.command()
@click.argument("sections", nargs=-1, type=click.Choice(SECTIONS))
def main(sections: tuple[str, ...]) -> None:
    """Time hmmcos beside its peers, and print Markdown tables. Without SECTIONS, runs them all."""
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    names = "numba", "hmmlearn", "dynamax", "jax", "librosa", "pomegranate", "torch"
    packages = ", ".join(f"{name} {version(name)}" for name in names)
    print(f"{usable_cpus()} CPUs ({get_host_cpu_name()}), Python {platform.python_version()}, {packages}.")
    with tempfile.TemporaryDirectory() as folder:
        runners = dict(zip(SECTIONS, [*IN_PYTHON, *(partial(run, Path(folder)) for run in WITH_FILES)], strict=True))
        for section in sections or SECTIONS:
            runners[section]()


main()
