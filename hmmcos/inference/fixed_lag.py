"""Fixed-lag smoothing: each step's posterior given the observations up to `lag` steps after it."""

import numpy as np

from hmmcos import limits
from hmmcos.arrays import log
from hmmcos.inference.evidence import Evidence
from hmmcos.inference.forward_backward import Posteriors, posteriors, require_possible, without_overlap
from hmmcos.inference.passes import Logarithmic, Passes, Scaled
from hmmcos.inference.windows import batches, window_steps

# Smoothing never widens a difference, so once one more step of lag changes this little, so does every later one.
SETTLED = 1e-14


def lagged_posteriors(evidence: Evidence, lag: int) -> Posteriors:
    """In order, and in memory that follows the lag and not the length."""
    tables, data = evidence.tables, evidence.data
    if lag >= data.lengths.max() - 1:
        yield from posteriors(evidence, in_order=True)
        return
    limits.require_between("lag x states, for a lag shorter than the sequence,", lag * tables.n, 0, limits.LAGGED_CELLS)
    size = min(data.steps, max(window_steps(data, tables.padded), 3 * (lag + 1)))
    fast = Scaled(evidence, size, keep_filtered=True)
    for batch in batches(data, size, overlap=lag + 1):
        passes: Passes = fast
        start, fast.in_doubt = fast.start, False
        for window in batch.windows:
            log_likelihood = passes.forward(window, start)
            # A state may matter now and not at the sequence's end, so here no sunken state can be let go.
            if passes is fast and (fast.in_doubt or np.isnan(log_likelihood).any()):
                passes = Logarithmic(evidence, size)
                log_likelihood = passes.forward(window, log(start))
            if np.isinf(log_likelihood).any():
                require_possible(tables.hmm, data)
            posterior = passes.filter(window)
            for _ in range(lag):
                if passes.look_ahead(window, posterior) < SETTLED:
                    break
            if window is not batch.windows[-1]:
                posterior, start = posterior[: size - lag], passes.start_at(size - lag - 1)
            yield without_overlap(window, posterior)
