"""The predictors that a config can name. To add one, write its function and list it in PREDICTORS."""

from collections.abc import Callable

from hmmcos.accuracy.predictors.cosine import bhattacharyya, cosine
from hmmcos.accuracy.predictors.each_position_alone import each_position_alone
from hmmcos.accuracy.predictors.forecast import Forecast, Predictor
from hmmcos.accuracy.predictors.switching import switching
from hmmcos.model.hmm import HMM


def of_model(function: Callable[[HMM, int], float]) -> Predictor:
    """For a formula that needs only the model and the length, and is defined for them all."""
    return lambda scenario, length: Forecast(function(scenario.model, length))


PREDICTORS: dict[str, Predictor] = {
    "cosine": cosine,
    "switching": of_model(switching),
    "bhattacharyya": bhattacharyya,
    "each-position-alone": of_model(lambda hmm, length: each_position_alone(hmm, length).accuracy),
}
DEFAULT_PREDICTORS = ("cosine",)
