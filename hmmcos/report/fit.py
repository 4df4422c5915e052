"""What `fit` says of its work, on the terminal and in the model's description."""

from hmmcos.learning.fitting import Fit
from hmmcos.model.sequences import Sequences
from hmmcos.report.wording import count


def fit_summary(fit: Fit, data: Sequences, pseudocount: float, restarts: int | None, seed: int) -> str:
    amount = f"{count(len(data), 'sequence')} ({count(data.steps, 'step')})"
    shape = f"{count(len(fit.model.states), 'state')} from {amount}"
    method = "counting" if fit.stopped == "counted" else "Baum-Welch"
    method += f", best of {count(restarts, 'start')} with seed {seed}" if restarts else ""
    ending = ""
    if fit.stopped == "converged":
        ending = f" Converged after {count(fit.iterations, 'iteration')}."
    elif fit.stopped == "iteration limit":
        rising = f", still gaining {fit.objectives[-1] - fit.objectives[-2]:.2g} each" if fit.iterations else ""
        ending = f" Stopped at the limit of {count(fit.iterations, 'iteration')}{rising}."
    return f"Fitted {shape} by {method}, pseudocount {pseudocount:g}.{ending} Log-likelihood {fit.log_likelihood:.6f}."
