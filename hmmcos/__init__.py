"""How accurately can this hidden Markov model be decoded? See docs/python.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:
    from hmmcos.accuracy.advice.advising import advise as advise
    from hmmcos.accuracy.monte_carlo.simulation import simulate as simulate
    from hmmcos.accuracy.on_data.evaluation import evaluate as evaluate
    from hmmcos.accuracy.prediction import predict as predict
    from hmmcos.accuracy.predictors.cosine import cosine_formula as cosine_formula
    from hmmcos.errors import ImpossibleSequenceError as ImpossibleSequenceError
    from hmmcos.errors import InputError as InputError
    from hmmcos.files.saving import save as save
    from hmmcos.files.scenario import load as load
    from hmmcos.inference.decoding import decode as decode
    from hmmcos.inference.decoding import viterbi as viterbi
    from hmmcos.inference.likelihood import backward as backward
    from hmmcos.inference.likelihood import forward as forward
    from hmmcos.inference.likelihood import log_likelihood as log_likelihood
    from hmmcos.inference.likelihood import posterior as posterior
    from hmmcos.inference.likelihood import score as score
    from hmmcos.inference.sample import sample as sample
    from hmmcos.learning.calls import baum_welch as baum_welch
    from hmmcos.learning.calls import fit as fit
    from hmmcos.model.emissions.categorical import Channel as Channel
    from hmmcos.model.emissions.gaussian import Gaussian as Gaussian
    from hmmcos.model.emissions.poisson import Poisson as Poisson
    from hmmcos.model.encoding import encode as encode
    from hmmcos.model.hmm import HMM as HMM
    from hmmcos.running import run as run

# Names are imported when first used, so that `hmmcos --help` loads neither NumPy nor Numba.
_NAMES = {
    "accuracy.advice.advising": ["advise"],
    "accuracy.predictors.cosine": ["cosine_formula"],
    "accuracy.on_data.evaluation": ["evaluate"],
    "accuracy.prediction": ["predict"],
    "accuracy.monte_carlo.simulation": ["simulate"],
    "errors": ["ImpossibleSequenceError", "InputError"],
    "files.saving": ["save"],
    "files.scenario": ["load"],
    "inference.decoding": ["decode", "viterbi"],
    "learning.calls": ["baum_welch", "fit"],
    "inference.likelihood": ["backward", "forward", "log_likelihood", "posterior", "score"],
    "inference.sample": ["sample"],
    "model.encoding": ["encode"],
    "model.emissions.categorical": ["Channel"],
    "model.emissions.gaussian": ["Gaussian"],
    "model.emissions.poisson": ["Poisson"],
    "model.hmm": ["HMM"],
    "running": ["run"],
}
_MODULE_OF = {name: module for module, names in _NAMES.items() for name in names}
__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'hmmcos' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"hmmcos.{_MODULE_OF[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
