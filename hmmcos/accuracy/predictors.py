"""Formulas that predict the accuracy from the model alone. To add one, list its function in PREDICTORS."""

import math
import reprlib
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import lru_cache, reduce
from numbers import Real
from operator import mul

import numpy as np

from hmmcos import costs
from hmmcos.accuracy.chain_cosine import chain_cosines, overlaps
from hmmcos.accuracy.exact import errors_deciding_alone, joint_symbols
from hmmcos.accuracy.trials import Task, occupancy
from hmmcos.arrays import Floats, Ints
from hmmcos.errors import InputError, quote
from hmmcos.inference.decoders import POSTERIOR
from hmmcos.intervals import Estimate, around, margin_of_mean
from hmmcos.model.emissions.categorical import multiply_out, unit_rows
from hmmcos.model.hmm import HMM, MOST_JOINT_SYMBOLS
from hmmcos.model.lengths import endless, mean_length
from hmmcos.model.scenario import COSINE_CHOICES, Scenario


@dataclass(frozen=True, slots=True)
class Forecast:
    """A predicted accuracy, or else why it is `undefined`.

    A formula that has several `forms` gives them all by name, for summaries, and says which `form` it used.
    """

    accuracy: float | None = None
    undefined: str | None = None
    form: str | None = None
    forms: Mapping[str, float | None] | None = None


# It is given several scenarios and the length of a trial, and knows nothing of the decoder.
Predictor = Callable[[Sequence[Scenario], int], list[Forecast]]
MODELS_AT_ONCE = 256


MOST_LISTED_VECTORS = 1000
ONE_STATE = "there is only one state"


@dataclass(frozen=True, slots=True)
class Cosines(Forecast):
    """The cosine of each pair of vectors (None for very many), their `mean`, and the accuracy that is `predicted`.

    Where the formula does not apply, `undefined` says why, and the rest are None.
    """

    pairwise: Floats | None = None
    mean: float | None = None

    @property
    def predicted(self) -> float | None:
        return self.accuracy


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
    return Cosines((1 - mean) * (n - 1) / n + 1 / n, pairwise=pairwise, mean=mean)


def cosine_formula(hmm: HMM, over: str = "rows") -> Cosines:
    """The paper's predicted accuracy, from the cosines between the emission matrix's "rows" or "columns".

    For n states and a mean cosine c, it is (1 - c) (n - 1) / n + 1 / n. The pairs go (1,2), (1,3), ... (2,3), ...
    """
    if over not in COSINE_CHOICES["over"]:
        raise InputError(f"over must be 'rows' or 'columns', not {over!r}")
    return cosines(hmm, over)


def cosine(scenario: Scenario, length: int) -> Cosines:
    """By the scenario's cosine rule. Its forms are over rows and over columns."""
    rule, entries = scenario.cosine, scenario.cosine_entries
    found = {over: cosines(scenario.model, over, rule.order, entries) for over in COSINE_CHOICES["over"]}
    return replace(found[rule.over], form=rule.over, forms={over: form.accuracy for over, form in found.items()})


def bhattacharyya(scenario: Scenario, length: int) -> Forecast:
    hmm = scenario.model
    if len(hmm.states) == 1:
        return Forecast(undefined=ONE_STATE)
    return Forecast(_of_pairs(len(hmm.states), overlaps(hmm)).predicted)


@lru_cache(maxsize=MODELS_AT_ONCE)
def each_position_alone(hmm: HMM, length: int) -> Estimate:
    """In closed form where the observations can be listed, and otherwise from a fixed set of single steps."""
    shares = occupancy(hmm, length)
    errors = errors_deciding_alone(hmm, shares, hmm, shares)
    if errors is not None:
        return around(errors, 0, "closed-form")
    task, trials = _single_steps(hmm, shares)
    return task.estimate(task.run(0, trials))


def each_position_by_group(hmm: HMM, length: int) -> Estimate:
    """The same, for a rule that need only get the group right."""
    shares, (groups, group_of) = occupancy(hmm, length), hmm.grouping()
    members = np.eye(len(groups))[group_of]
    if listed := joint_symbols(hmm, hmm):
        return around(max(0, 1 - float(((listed[0].T * shares) @ members).max(axis=1).sum())), 0, "closed-form")
    task, trials = _single_steps(hmm, shares)
    tables = (table for _, data in task.sampled(0, trials) for _, table in POSTERIOR.posteriors(task.source, data))
    doubts = np.concatenate([1 - (table[:, : len(shares)] @ members).max(axis=1) for table in tables])
    return around(max(0, float(doubts.mean())), margin_of_mean(doubts), "simulated")


def _single_steps(hmm: HMM, shares: Floats) -> tuple[Task, int]:
    """Trials of one step, and how many there is time for."""
    one_step = endless(hmm).replace(initial=shares)
    return Task(one_step, one_step, length=1), int(costs.EACH_POSITION_BUDGET / costs.first_step(hmm))


def switching(hmm: HMM, length: int) -> float:
    """Between the error of deciding each position alone and that of misplacing each switch of state.

    With w the states' shares of the T steps, c their overlaps, e the first of those errors, and sums over i != j:

        f[i, j]  = w[i] ((1 - 1/T) A[i, j] + w[j] / T)
        s        = sum of f c^2 / (1 - c^2)
        r        = min(1, sum of f / (1 - sum of w^2))
        accuracy = 1 - e (r + (1 - r) s / (s + e))
    """
    alone = each_position_alone(hmm, length).error_rate
    shares, apart = occupancy(hmm, length), ~np.eye(len(hmm.states), dtype=bool)
    # Switches per step between each two states: if the chain had no memory, and as it is. The ends count as one.
    memoryless = np.outer(shares, shares)[apart]
    steps = mean_length(hmm, length)
    switches = (1 - 1 / steps) * (shares[:, None] * endless(hmm).transition)[apart] + memoryless / steps
    if not alone or not memoryless.any():
        return 1 - alone
    forgetting = min(1, switches.sum() / memoryless.sum())
    # A switch is misplaced by about c^2 / (1 - c^2) steps; the floor stands for "without end" where c is 1.
    alike = overlaps(hmm)[apart] ** 2
    misplaced = (switches * alike / np.maximum(1 - alike, 1e-100)).sum()
    return float(1 - alone * (forgetting + (1 - forgetting) * misplaced / (misplaced + alone)))


def chain_cosine(decoder: str) -> Predictor:
    def predictor(scenarios: Sequence[Scenario], length: int) -> list[Forecast]:
        found = chain_cosines(tuple(scenario.model for scenario in scenarios), length)
        return [Forecast(getattr(formula, decoder), formula.undefined) for formula in found]

    return predictor


def one_by_one(function: Callable[[Scenario, int], Forecast]) -> Predictor:
    return lambda scenarios, length: [function(scenario, length) for scenario in scenarios]


def of_model(function: Callable[[HMM, int], float]) -> Predictor:
    """For a formula that needs only the model and the length, and is defined for them all."""
    return one_by_one(lambda scenario, length: Forecast(function(scenario.model, length)))


PREDICTORS: dict[str, Predictor] = {
    "cosine": one_by_one(cosine),
    "chain-cosine": chain_cosine("viterbi"),
    "chain-cosine-posterior": chain_cosine("posterior"),
    "switching": of_model(switching),
    "bhattacharyya": one_by_one(bhattacharyya),
    "each-position-alone": of_model(lambda hmm, length: each_position_alone(hmm, length).accuracy),
}
DEFAULT_PREDICTORS = ("cosine",)


OwnFunction = Callable[[HMM, int], float]
# An indicator may stray outside 0 to 1 and still rank models well. Past this, it has overflowed.
LARGEST = 1e12


def own_predictor(name: str, function: OwnFunction) -> Predictor:
    if not isinstance(name, str) or not name or not callable(function):
        raise InputError(f"a predictor is a name and a function of (hmm, length), not {name!r} and {function!r}")
    if name in PREDICTORS:
        raise InputError(f"{quote(name)} is a built-in predictor; give yours another name")

    def checked(hmm: HMM, length: int) -> float:
        try:
            value: object = function(hmm, length)
        except (Exception, SystemExit) as error:
            raise InputError(f"predictor {quote(name)} failed on {quote(hmm.name)}: {describe(error)}") from error
        if isinstance(value, np.ndarray | np.generic) and value.size == 1:
            value = value.item()
        if isinstance(value, Decimal):
            value = float(value)
        if isinstance(value, bool) or not isinstance(value, Real) or not abs(value) < LARGEST:  # type: ignore[operator]
            problem = f"returned {reprlib.repr(value)} for {quote(hmm.name)}"
            raise InputError(f"predictor {quote(name)} {problem}; it must return an accuracy, such as 0.85")
        return float(value)

    return of_model(checked)


def describe(error: BaseException) -> str:
    """An error caught from a user's code, with the last line of their file that it passed through."""
    frames = traceback.extract_tb(error.__traceback__)[1:]
    theirs = [frame for frame in frames if frame.filename == frames[0].filename]
    place = f" ({theirs[-1].filename}:{theirs[-1].lineno})" if theirs else ""
    return f"{type(error).__name__}: {error}".removesuffix(": ") + place
