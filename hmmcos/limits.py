"""The stated limits (docs/limits.md). Past one, hmmcos refuses before it starts the work."""

from numbers import Integral

from hmmcos.errors import InputError

STATES = 2_000
SYMBOLS = 1_000_000
CHANNELS = 256
MODEL_ENTRIES = 10_000_000
MEASUREMENT = 1e50
COUNT = 1e12
SAMPLED_COUNTS = 30_000_000
LENGTH = 100_000_000
LAG = 10**12
LAGGED_CELLS = 20_000_000
SLOW_LAG = 10_000
TRIALS = 10**12
FOLDS = 1_000
ITERATIONS = 1_000_000
SEED = 2**63 - 1
JOBS = 1_024
RANGE_VALUES = 10_000
STUDY_ROWS = 1_000_000
STUDY_ENTRIES = 200_000_000
FILE_BYTES = 256 * 2**20
NESTING = 32
FILE_VALUES = 12_000_000


def require_between(name: str, value: int, low: int, high: int) -> None:
    if not isinstance(value, Integral):
        raise InputError(f"{name} must be a whole number, not {value!r}")
    if not low <= value <= high:
        raise InputError(f"{name} must be between {low:,} and {high:,}, not {value:,}")


def require_model_size(states: int, symbols: int) -> None:
    require_between("the number of states", states, 1, STATES)
    require_between("the number of symbols", symbols, 1, SYMBOLS)
    require_between("states x (states + symbols)", states * (states + symbols), 1, MODEL_ENTRIES)


def require_length(length: int, channels: int = 1) -> None:
    require_between("length", length, 1, LENGTH // channels)
