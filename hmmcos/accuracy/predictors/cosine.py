"""The cosine formula of Zhao et al. (2021), and the same on the square roots of the rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from operator import mul

import numpy as np

from hmmcos.accuracy.predictors.forecast import Forecast
from hmmcos.arrays import Floats, Ints
from hmmcos.errors import InputError
from hmmcos.model.emissions.categorical import multiply_out, unit_rows
from hmmcos.model.hmm import HMM, MOST_JOINT_SYMBOLS
from hmmcos.model.scenario import COSINE_CHOICES, Scenario

MOST_LISTED_VECTORS = 1000
ONE_STATE = "there is only one state"


@dataclass(frozen=True, slots=True)
class Cosines:
    """Where the formula is undefined, `undefined` says why. Very many pairs are not listed."""

    pairwise: Floats | None = None
    mean: float | None = None
    predicted: float | None = None
    undefined: str | None = None


@dataclass(frozen=True, slots=True)
class CosineForecast(Forecast):
    """With the working that the paper's tables show."""

    pairwise: Floats | None = None
    mean: float | None = None


@lru_cache(maxsize=16)
def pairs(count: int, order: str) -> tuple[Ints, Ints]:
    """Lexical is (1,2) (1,3) (2,3); adjacent is (1,2) (2,3) (1,3)."""
    first, second = np.triu_indices(count, 1)
    ranks = np.argsort(second - first, kind="stable") if order == "adjacent" else slice(None)
    return first[ranks], second[ranks]


def cosines(hmm: HMM, over: str, order: str = "lexical", as_written: Sequence[Floats] | None = None) -> Cosines:
    """Rescaling a row changes no cosine between rows, so matrices `as_written` matter only over columns."""
    n = len(hmm.states)
    if n == 1:
        return Cosines(undefined=ONE_STATE)
    if over == "rows":
        # The cosine of two products of independent channels is the product of the channels' cosines.
        return _of_pairs(n, reduce(mul, (channel.cosines() for channel in hmm.channels)), order)
    if not hmm.is_categorical:
        return Cosines(undefined="a numeric channel has no columns of symbols")
    emissions = as_written or [channel.parameters["emission"] for channel in hmm.channels]
    count = math.prod(emission.shape[1] for emission in emissions)
    if count == 1:
        return Cosines(undefined="there is only one symbol")
    if len(emissions) > 1 and count > MOST_JOINT_SYMBOLS:
        return Cosines(undefined="the channels have too many joint symbols")
    columns = multiply_out(emissions).T
    if not columns.any(axis=1).all():
        return Cosines(undefined="no state emits one of the symbols, so its column is all zero")
    units = unit_rows(columns)
    if count > MOST_LISTED_VECTORS:
        total = units.sum(axis=0)
        return _formula(n, float(np.clip((total @ total - count) / (count * (count - 1)), 0, 1)), None)
    return _of_pairs(n, units @ units.T, order)


def _of_pairs(n: int, similarity: Floats, order: str = "lexical") -> Cosines:
    pairwise = np.minimum(similarity[pairs(len(similarity), order)], 1)
    return _formula(n, float(pairwise.sum()) / len(pairwise), pairwise)


def _formula(n: int, mean: float, pairwise: Floats | None) -> Cosines:
    return Cosines(pairwise, mean, (1 - mean) * (n - 1) / n + 1 / n)


def cosine_formula(hmm: HMM, over: str = "rows") -> Cosines:
    """The paper's predicted accuracy, from cosines between emission "rows" or "columns"."""
    if over not in COSINE_CHOICES["over"]:
        raise InputError(f"over must be 'rows' or 'columns', not {over!r}")
    return cosines(hmm, over)


def cosine(scenario: Scenario, length: int) -> CosineForecast:
    """By the scenario's cosine rule. Its forms are over rows and over columns."""
    rule, entries = scenario.cosine, scenario.cosine_entries
    found = {over: cosines(scenario.model, over, rule.order, entries) for over in COSINE_CHOICES["over"]}
    chosen, forms = found[rule.over], {over: form.predicted for over, form in found.items()}
    return CosineForecast(chosen.predicted, chosen.undefined, rule.over, forms, chosen.pairwise, chosen.mean)


def bhattacharyya(scenario: Scenario, length: int) -> Forecast:
    hmm = scenario.model
    if len(hmm.states) == 1:
        return Forecast(undefined=ONE_STATE)
    return Forecast(_of_pairs(len(hmm.states), reduce(mul, (channel.overlaps() for channel in hmm.channels))).predicted)
