"""Holds results to the published figures, and the measured accuracy to the exact one."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from hmmcos.accuracy.exact import is_memoryless
from hmmcos.accuracy.predictors import pairs
from hmmcos.model.scenario import Published
from hmmcos.study.results import Result, paper_formula

# The paper cuts some last digits instead of rounding them, and prints accuracies as whole percents.
COSINE_TOLERANCE = 0.001
PERCENT_TOLERANCE = 0.005
PUBLISHED_POSITIONS = 1000 * 15
# A declared value has one more digit than a printed percentage, and the same digits as a printed cosine.
ERRATUM_TOLERANCE = 0.0005
FALSE_ALARM = 1e-9


@dataclass(frozen=True)
class Finding:
    """How one cell of a table compares."""

    scenario: str
    cell: str
    verdict: Literal["agrees", "erratum", "mismatch"]
    detail: str


@dataclass(frozen=True)
class Check:
    """The findings on published cells, and on each measured accuracy that has an exact one."""

    published: list[Finding]
    against_exact: list[Finding]

    @property
    def passed(self) -> bool:
        """A check that compared nothing has not passed."""
        verdicts = {finding.verdict for finding in self.published + self.against_exact}
        return bool(verdicts) and "mismatch" not in verdicts


def check(results: Sequence[Result]) -> Check:
    """Compares every figure that has something to be compared with."""
    published = [finding for result in results for finding in _against_published(result)]
    return Check(published, [finding for result in results for finding in _against_exact(result)])


def _against_published(result: Result) -> Iterator[Finding]:
    published, task = result.case.scenario.published, result.case.task
    if published is None or not task.matched:
        return
    name, computed = task.source.name, _computed_cells(result, published)
    for cell, printed in published.figures.items():
        show = "{:.1%}".format if cell in ("PA", "AA", "Error") else "{:.3f}".format
        if cell == "Error":
            predicted, measured = published.figures.get("PA"), published.figures.get("AA")
            if predicted is None or measured is None or abs(printed - abs(predicted - measured)) > 1e-9:
                yield Finding(name, cell, "mismatch", f"published {show(printed)}, which is not |PA - AA|")
        elif cell not in computed:
            yield Finding(name, cell, "mismatch", "published, but this model has no such figure; is the block stale?")
        else:
            value, tolerance = computed[cell]
            detail = f"published {show(printed)}, computed {show(value)}"
            agrees = abs(value - printed) <= tolerance + 1e-12
            erratum = published.errata.get(cell)
            if erratum is None:
                yield Finding(name, cell, "agrees" if agrees else "mismatch", detail)
            elif agrees or abs(value - erratum.actual) > ERRATUM_TOLERANCE + 1e-12:
                yield Finding(name, cell, "mismatch", f"{detail}, but declared an erratum for {show(erratum.actual)}")
            else:
                yield Finding(name, cell, "erratum", f"{detail}: {erratum.reason}")


def _computed_cells(result: Result, published: Published) -> dict[str, tuple[float, float]]:
    """Each cell's value and tolerance. AA is held to the exact value where known, so no seed can fail it."""
    formula = paper_formula(result)
    cells = {}
    if formula.mean is not None and formula.accuracy is not None:
        cells["Mean"] = formula.mean, COSINE_TOLERANCE
        cells["PA"] = formula.accuracy, PERCENT_TOLERANCE
    if formula.pairwise is not None:
        # The paper may number the pairs in another order. There are n (n - 1) / 2 of n vectors.
        n = math.isqrt(2 * len(formula.pairwise)) + 1
        cosines = np.zeros((n, n))
        cosines[pairs(n, result.case.scenario.cosine.order)] = formula.pairwise
        for number, value in enumerate(cosines[pairs(n, published.cosine_order)].tolist(), 1):
            cells[f"cos{number}"] = value, COSINE_TOLERANCE
    if result.exact:
        accuracy, our_error = result.exact.accuracy, 0.0
    else:
        accuracy, our_error = result.measured.accuracy, _sampling_bound(result)
    their_standard_error = math.sqrt(accuracy * (1 - accuracy) / PUBLISHED_POSITIONS)
    cells["AA"] = accuracy, PERCENT_TOLERANCE + 3 * their_standard_error + our_error
    return cells


def _against_exact(result: Result) -> Iterator[Finding]:
    if result.exact:
        measured, bound = result.measured.accuracy, _sampling_bound(result)
        agrees = result.exact.low - bound <= measured <= result.exact.high + bound
        detail = f"measured {measured:.2%}, exact {result.exact.accuracy:.2%}"
        yield Finding(result.case.task.source.name, "AA", "agrees" if agrees else "mismatch", detail)


def _sampling_bound(result: Result) -> float:
    """How far a correct run can be off: the empirical Bernstein bound (Maurer and Pontil, 2009).

    The independent samples are the trials, or, where the chain has no memory, the steps.
    """
    task, tally = result.case.task, result.tally
    if is_memoryless(task.source) and is_memoryless(task.believed):
        samples = tally.trials * task.length
        sum_of_squares = samples * result.measured.accuracy * result.measured.error_rate
    else:
        samples = tally.trials
        sum_of_squares = tally.scatter(task.length)
    if samples == 1:
        return 1
    variance = sum_of_squares / (samples - 1)
    log_term = math.log(4 / FALSE_ALARM)
    return math.sqrt(2 * variance * log_term / samples) + 7 * log_term / (3 * (samples - 1))
