"""The emission families, one a file. docs/architecture.md says how to add one.

This table imports none of them, so that the command line can offer their options without loading NumPy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from hmmcos.model.emissions.numeric import Numeric


class Listed(NamedTuple):
    """Where a family's class is, and what its columns hold. A joint family makes one channel of several columns."""

    module: str
    class_name: str
    holds: str
    is_joint: bool = False

    def load(self) -> "type[Numeric]":
        return getattr(import_module(self.module, __name__), self.class_name)


# By the key of its parameters in a scenario file, which is also its option and its keyword in `fit`.
NUMERIC_FAMILIES = {
    "gaussian": Listed(".gaussian", "Gaussian", "measurements"),
    "poisson": Listed(".poisson", "Poisson", "counts"),
    "multivariate": Listed(".multivariate", "Multivariate", "correlated measurements", is_joint=True),
    "negative_binomial": Listed(".negative_binomial", "NegativeBinomial", "counts that vary widely"),
    "gamma": Listed(".gamma", "Gamma", "amounts from 0 up"),
    "von_mises": Listed(".von_mises", "VonMises", "angles in radians"),
}
