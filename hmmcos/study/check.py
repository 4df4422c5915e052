"""Holds results to the published figures, and the measured accuracy to the exact one."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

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
    scenario: str
    cell: str
    verdict: Literal["agrees", "erratum", "mismatch"]
    detail: str


@dataclass(frozen=True)
class Check:
    published: list[Finding]
    against_exact: list[Finding]

    @property
    def passed(self) -> bool:
        """A check that compared nothing has not passed."""
        verdicts = {finding.verdict for finding in self.published + self.against_exact}
        return bool(verdicts) and "mismatch" not in verdicts


def check(results: Sequence[Result]) -> Check:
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
            agrees, erratum = abs(value - printed) <= tolerance + 1e-12, published.errata.get(cell)
            if erratum is None:
                yield Finding(name, cell, "agrees" if agrees else "mismatch", detail)
            elif agrees or abs(value - erratum.actual) > ERRATUM_TOLERANCE + 1e-12:
                yield Finding(name, cell, "mismatch", f"{detail}, but declared an erratum for {show(erratum.actual)}")
            else:
                yield Finding(name, cell, "erratum", f"{detail}: {erratum.reason}")


def _computed_cells(result: Result, published: Published) -> dict[str, tuple[float, float]]:
    """Each cell's value and tolerance. AA is held to the exact value where known, so no seed can fail it."""
    formula, cells = paper_formula(result), {}
    if formula.mean is not None and formula.accuracy is not None:
        cells = {"Mean": (formula.mean, COSINE_TOLERANCE), "PA": (formula.accuracy, PERCENT_TOLERANCE)}
    if formula.pairwise is not None:
        vectors = math.isqrt(2 * len(formula.pairwise)) + 1
        ours = zip(*pairs(vectors, result.case.scenario.cosine.order), strict=True)
        by_pair = dict(zip(ours, formula.pairwise.tolist(), strict=True))
        for i, pair in enumerate(zip(*pairs(vectors, published.cosine_order), strict=True)):
            cells[f"cos{i + 1}"] = by_pair[pair], COSINE_TOLERANCE
    accuracy, doubt = (result.exact.accuracy, 0.0) if result.exact else (result.measured.accuracy, _luck(result))
    their_error = math.sqrt(accuracy * (1 - accuracy) / PUBLISHED_POSITIONS)
    return cells | {"AA": (accuracy, PERCENT_TOLERANCE + 3 * their_error + doubt)}


def _against_exact(result: Result) -> Iterator[Finding]:
    if result.exact:
        measured, luck = result.measured.accuracy, _luck(result)
        agrees = result.exact.low - luck <= measured <= result.exact.high + luck
        detail = f"measured {measured:.2%}, exact {result.exact.accuracy:.2%}"
        yield Finding(result.case.task.source.name, "AA", "agrees" if agrees else "mismatch", detail)


def _luck(result: Result) -> float:
    """How far a correct run can be off: the empirical Bernstein bound (Maurer and Pontil, 2009)."""
    task, tally = result.case.task, result.tally
    if is_memoryless(task.source) and is_memoryless(task.believed):
        units = tally.trials * task.length
        scatter = units * result.measured.accuracy * result.measured.error_rate
    else:
        units, scatter = tally.trials, tally.scatter(task.length)
    if units == 1:
        return 1
    surprise = math.log(4 / FALSE_ALARM)
    return math.sqrt(2 * surprise * scatter / (units * (units - 1))) + 7 * surprise / (3 * (units - 1))
