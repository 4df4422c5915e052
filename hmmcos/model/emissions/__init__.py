"""The emission families, one a file. docs/architecture.md says how to add one."""

from hmmcos.model.emissions.gaussian import Gaussian
from hmmcos.model.emissions.numeric import Numeric
from hmmcos.model.emissions.poisson import Poisson

# By the key that gives their parameters in a scenario file. A channel with no such key is categorical.
NUMERIC_FAMILIES: dict[str, type[Numeric]] = {family.family: family for family in (Gaussian, Poisson)}
