"""How the settings of a study's rows are shown, in its table, its summary and its plan."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from hmmcos.experiment.study import Case, Study
from hmmcos.model.scenario import Setting
from hmmcos.report.table import Column
from hmmcos.report.wording import ASSUMED_UNIFORM, count, listing, setting_text

SWEPT = ("stay", "noise", "length", "decoder")


def setting_keys(cases: Sequence[Case]) -> list[str]:
    return list(dict.fromkeys(key for case in reversed(cases) for key in case.setting))


def varying_keys(cases: Sequence[Case]) -> list[str]:
    """The settings that differ between rows. Square matrices vary in states alone."""
    keys = [key for key in setting_keys(cases) if len({case.setting.get(key) for case in cases}) > 1]
    square = all(case.setting.get("states") == case.setting.get("symbols") for case in cases)
    return [key for key in keys if not (key == "symbols" and square)]


def setting_columns(keys: Sequence[str], setting_of: Callable[[Any], Setting]) -> list[Column]:
    def cell(key: str, row: Any) -> str:
        return setting_text(setting_of(row).get(key, ""))

    return [Column(key.capitalize(), partial(cell, key), key in ("decoder", "transitions")) for key in keys]


def shared_settings(study: Study) -> str:
    """What every row has in common, such as "1,000 trials of length 15, viterbi decoder"."""
    text = ("up to " if study.stopping.precision else "") + count(study.stopping.trials, "trial")
    if len(study.lengths) == 1:
        text += f" of length {study.lengths[0]:,}"
    for values, phrase in ((study.stays, "stay {}"), (study.noises, "noise {}"), (study.decoders, "{} decoder")):
        if len(values) == 1:
            text += ", " + phrase.format(setting_text(values[0]))
    return text + (", decoded with another model" if study.decode_with else "")


def names_of(cases: Sequence[Case]) -> str:
    return listing(list(dict.fromkeys(case.task.source.name for case in cases)))


def assumptions_of(cases: Sequence[Case]) -> list[str]:
    assumed = [case for case in cases if case.scenario.assumed_uniform]
    if len(assumed) == len(cases):
        return [f"{ASSUMED_UNIFORM}."]
    return [f"{ASSUMED_UNIFORM} for {names_of(assumed)}."] if assumed else []
