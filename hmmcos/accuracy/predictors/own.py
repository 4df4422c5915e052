"""A user's own function as a predictor."""

import reprlib
import traceback
from collections.abc import Callable
from decimal import Decimal
from numbers import Real

import numpy as np

from hmmcos.accuracy.predictors.catalogue import PREDICTORS, of_model
from hmmcos.accuracy.predictors.forecast import Predictor
from hmmcos.errors import InputError, quote
from hmmcos.model.hmm import HMM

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
        value = value.item() if isinstance(value, np.ndarray | np.generic) and value.size == 1 else value
        value = float(value) if isinstance(value, Decimal) else value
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
