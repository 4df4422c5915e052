"""How accurately can this hidden Markov model be decoded? See docs/python.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hmmcos.model.emissions import NUMERIC_FAMILIES

__version__ = "0.3.0"

if TYPE_CHECKING:
    from hmmcos.accuracy.advise import advise as advise
    from hmmcos.accuracy.evaluate import evaluate as evaluate
    from hmmcos.accuracy.predict import predict as predict
    from hmmcos.accuracy.predictors import cosine_formula as cosine_formula
    from hmmcos.accuracy.runner import simulate as simulate
    from hmmcos.data.reading import encode as encode
    from hmmcos.errors import ImpossibleSequenceError as ImpossibleSequenceError
    from hmmcos.errors import InputError as InputError
    from hmmcos.files.hmmlearn import from_hmmlearn as from_hmmlearn
    from hmmcos.files.models import load as load
    from hmmcos.files.saving import save as save
    from hmmcos.inference.decoding import backward as backward
    from hmmcos.inference.decoding import decode as decode
    from hmmcos.inference.decoding import forward as forward
    from hmmcos.inference.decoding import log_likelihood as log_likelihood
    from hmmcos.inference.decoding import posterior as posterior
    from hmmcos.inference.decoding import score as score
    from hmmcos.inference.decoding import viterbi as viterbi
    from hmmcos.inference.sampling import sample as sample
    from hmmcos.learning.fit import baum_welch as baum_welch
    from hmmcos.learning.fit import fit as fit
    from hmmcos.model.emissions.categorical import Channel as Channel
    from hmmcos.model.emissions.gamma import Gamma as Gamma
    from hmmcos.model.emissions.gaussian import Gaussian as Gaussian
    from hmmcos.model.emissions.multivariate import Multivariate as Multivariate
    from hmmcos.model.emissions.negative_binomial import NegativeBinomial as NegativeBinomial
    from hmmcos.model.emissions.poisson import Poisson as Poisson
    from hmmcos.model.emissions.von_mises import VonMises as VonMises
    from hmmcos.model.hmm import HMM as HMM
    from hmmcos.study.run import run as run

# The imports above are made when first used, so that `hmmcos --help` loads neither NumPy nor Numba.
_NAMES = {
    "accuracy.advise": "advise",
    "accuracy.evaluate": "evaluate",
    "accuracy.predict": "predict",
    "accuracy.predictors": "cosine_formula",
    "accuracy.runner": "simulate",
    "data.reading": "encode",
    "errors": "ImpossibleSequenceError InputError",
    "files.hmmlearn": "from_hmmlearn",
    "files.models": "load",
    "files.saving": "save",
    "inference.decoding": "backward decode forward log_likelihood posterior score viterbi",
    "inference.sampling": "sample",
    "learning.fit": "baum_welch fit",
    "model.emissions.categorical": "Channel",
    "model.hmm": "HMM",
    "study.run": "run",
    **{f"model.emissions{listed.module}": listed.class_name for listed in NUMERIC_FAMILIES.values()},
}
_MODULE_OF = {name: f"hmmcos.{module}" for module, names in _NAMES.items() for name in names.split()}
__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'hmmcos' has no attribute {name!r}")
    globals()[name] = getattr(import_module(_MODULE_OF[name]), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
