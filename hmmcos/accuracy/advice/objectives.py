"""What advice tries to raise. To add an objective, list it in OBJECTIVES."""

from typing import NamedTuple

from hmmcos.errors import InputError, choices_hint, quote
from hmmcos.model.hmm import HMM


class Objective(NamedTuple):
    """With `by_group`, a step is right if its group is. With `balanced`, each state counts alike, however rare."""

    name: str
    wording: str
    by_group: bool = False
    balanced: bool = False


OVERALL = Objective("overall", "overall accuracy")
OBJECTIVES = {
    objective.name: objective
    for objective in (
        OVERALL,
        Objective("balanced", "balanced accuracy", balanced=True),
        Objective("groups", "accuracy by group", by_group=True),
    )
}


def objective_named(name: str, hmm: HMM) -> Objective:
    if name not in OBJECTIVES:
        raise InputError(f"there is no objective {quote(str(name))}; {choices_hint(str(name), OBJECTIVES)}")
    if OBJECTIVES[name].by_group and not hmm.groups:
        raise InputError(f"the {name} objective needs a model with `groups`, and {quote(hmm.name)} has none")
    return OBJECTIVES[name]
