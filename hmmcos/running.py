"""`hmmcos.run`: a config file's study, from Python."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from hmmcos.accuracy.monte_carlo.runner import Ledger, run_trials
from hmmcos.accuracy.predictors.own import OwnFunction
from hmmcos.experiment.results import forecasts_of, results_of
from hmmcos.files.config import read_study
from hmmcos.files.store import Store
from hmmcos.files.yaml_tree import Source
from hmmcos.parallel import threads
from hmmcos.report.study import StudyRows


def run(
    config: str | PathLike[str],
    predictors: Mapping[str, OwnFunction] | None = None,
    *,
    trials: int | None = None,
    length: int | None = None,
    seed: int | None = None,
    store: str | PathLike[str] | None = None,
    jobs: int | None = None,
) -> list[dict[str, Any]]:
    """The rows that `hmmcos run` gives as JSON. `predictors` adds functions of (hmm, length) to the config's."""
    study = read_study(Source(Path(config)), trials, length, seed, predictors)
    forecasts = forecasts_of(study)
    ledger = Ledger() if store is None else Store(Path(store), writing=True)
    with threads(jobs) as workers:
        tallies = run_trials([case.task for case in study.cases], study.stopping, workers, ledger)
        return list(StudyRows(results_of(study, forecasts, tallies, workers)))
