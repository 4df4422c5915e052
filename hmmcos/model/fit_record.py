"""How a model was fitted, and how well it decoded data that it had not seen."""

from dataclasses import dataclass

from hmmcos.intervals import Estimate

COUNTING, PARTLY_LABELLED, BAUM_WELCH = METHODS = ("counting", "partly labelled", "baum-welch")


@dataclass(frozen=True)
class FitRecord:
    """It holds only for the probabilities whose hash is `digest`: a model with any others drops it."""

    digest: str
    method: str
    sequences: int
    steps: int
    pseudocount: float
    log_likelihood: float
    seed: int | None = None
    folds: int | None = None
    held_out: Estimate | None = None

    @property
    def labelled(self) -> bool:
        return self.method != BAUM_WELCH
