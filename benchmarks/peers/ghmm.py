"""GHMM (C), through the driver beside this file. It is Debian's libghmm-dev."""

import ctypes
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.peers.job import ITERATIONS, Call, Job


@cache
def _driver() -> ctypes.CDLL | None:
    with tempfile.TemporaryDirectory() as folder:
        built = Path(folder) / "driver.so"
        command = ["cc", "-O2", "-shared", "-fPIC", Path(__file__).with_suffix(".c"), "-lghmm", "-o", built]
        try:
            subprocess.run(command, check=True, capture_output=True)
        except (OSError, subprocess.CalledProcessError):
            print("\nGHMM is skipped: it needs a C compiler and libghmm-dev.\n")
            return None
        driver = ctypes.CDLL(str(built))
    driver.model.restype = ctypes.c_void_p
    return driver


def contestant(job: Job) -> Call | None:
    hmm = job.hmm
    if not hmm.is_categorical or (driver := _driver()) is None:
        return None
    if job.operation != "Viterbi" and hmm.emission.min() < 1e-8:  # which GHMM would take for 0
        return None
    (n, m), x, lengths = hmm.emission.shape, job.x.astype(np.intc), job.lengths.astype(np.intc)
    model = ctypes.c_void_p(driver.model(n, m, hmm.initial.ctypes, hmm.transition.ctypes, hmm.emission.ctypes))

    def filled(answer: np.ndarray, function: str, *arguments: object) -> np.ndarray:
        getattr(driver, function)(model, x.ctypes, lengths.ctypes, len(lengths), *arguments, answer.ctypes)
        return answer

    def posteriors() -> np.ndarray:
        table, scratch = np.empty((2, len(x), n))
        driver.posteriors(model, x.ctypes, len(x), table.ctypes, scratch.ctypes)
        return table

    return {
        "Viterbi": lambda: filled(np.empty(len(x), np.intc), "viterbi"),
        "likelihood": lambda: filled(np.zeros(1), "likelihood").item(),
        "posteriors": posteriors,
        "Baum-Welch": lambda: filled(np.zeros((n, n)), "baum_welch", ITERATIONS),
    }[job.operation]
