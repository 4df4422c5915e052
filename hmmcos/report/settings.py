"""How the settings of a study's rows are shown, in its table, its summary and its plan."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from hmmcos.model.scenario import Scenario, Setting
from hmmcos.report.table import Column
from hmmcos.report.wording import ASSUMED_UNIFORM, count, listing, setting_text
from hmmcos.study.grid import AXES, RANDOM_AXES, Case, Study, axis_named, setting_keys


def varying_keys(cases: Sequence[Case]) -> list[str]:
    """The settings that differ between rows. Square matrices vary in states alone."""
    keys = [key for key in setting_keys(cases) if len({case.setting.get(key) for case in cases}) > 1]
    square = all(case.setting.get("states") == case.setting.get("symbols") for case in cases)
    return [key for key in keys if not (key == "symbols" and square)]


def swept_keys(study: Study) -> list[str]:
    """What tells one scenario's rows apart. How a random model was drawn is in its name."""
    return [key for key in varying_keys(study.cases) if key in study.grid]


def field_names(keys: Sequence[str], taken: Collection[str]) -> dict[str, str]:
    """A parameter may be called `bias`, which a summary also has."""
    return {key: f"swept_{key}" if key in taken else key for key in keys}


def setting_columns(keys: Sequence[str], setting_of: Callable[[Any], Setting]) -> list[Column]:
    """A column for each key. `setting_of` gives the setting of one of the table's rows."""

    def cell(key: str, row: Any) -> str:
        return setting_text(setting_of(row).get(key))

    def header(key: str) -> str:
        return key.capitalize() if key in AXES or key in RANDOM_AXES else key

    return [Column(header(key), partial(cell, key), key in ("decoder", "transitions")) for key in keys]


def setting_phrase(key: str, value: object, digits: int = 6) -> str:
    """Such as "stay 1/3", "posterior decoder" or "8 states"."""
    axis = axis_named(key)
    if value is not None:
        return axis.phrase.format(setting_text(value, digits))
    if key in RANDOM_AXES:
        return "listed models"
    return axis.unset or f"without {key}"


def shared_settings(study: Study) -> str:
    """What every row has in common, such as "1,000 trials of length 15, viterbi decoder"."""
    text = count(study.stopping.trials, "trial")
    if study.stopping.precision:
        text = f"up to {text}"
    if len(study.grid["length"]) == 1:
        text += f" of length {study.grid['length'][0]:,}"
    for key, values in (study.axes_changing("model") | decoder_settings(study)).items():
        if len(values) == 1:
            text += ", " + setting_phrase(key, values[0])
    if study.decode_with:
        text += ", decoded with another model"
    return text


def decoder_settings(study: Study) -> dict[str, list[Any]]:
    """The decoders that are run, whether named or implied, and the values of their parameters."""
    settings = study.decoders.values()
    keys = dict.fromkeys(key for setting in settings for key in setting)
    return {key: list(dict.fromkeys(setting.get(key) for setting in settings)) for key in keys}


def named_models(study: Study) -> Iterator[Scenario]:
    """Each model that is sampled, once. Those that a sweep has made are named after their values."""
    swept = [key for key, values in study.axes_changing("model").items() if len(values) > 1]
    for case in {id(case.scenario): case for case in study.cases}.values():
        scenario = case.scenario
        values = ", ".join(setting_phrase(key, case.setting[key], 15) for key in swept if key in case.setting)
        if values:
            scenario = replace(scenario, model=scenario.model.replace(name=f"{scenario.model.name} ({values})"))
        yield scenario


def names_of(cases: Sequence[Case]) -> str:
    """The first few of their scenarios, for a note."""
    return listing(list(dict.fromkeys(case.task.source.name for case in cases)))


def assumptions_of(cases: Sequence[Case]) -> list[str]:
    """A note on the scenarios that gave no transitions, if any."""
    assumed = [case for case in cases if case.scenario.assumed_uniform]
    if not assumed:
        return []
    if len(assumed) == len(cases):
        return [f"{ASSUMED_UNIFORM}."]
    return [f"{ASSUMED_UNIFORM} for {names_of(assumed)}."]
