"""How a study's rows are sorted into a figure's x axis, its panels and its coloured series."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hmmcos.arrays import Floats
from hmmcos.experiment.axes import axis_named
from hmmcos.experiment.results import Result
from hmmcos.experiment.study import Study
from hmmcos.report.plots.style import label
from hmmcos.report.settings import FAMILY_LABELS, setting_phrase

# Past this many, scenarios are averaged, and the values of a setting get a colour bar in place of a legend.
MOST_SERIES = 10
# Keys that are no setting: a row's scenario, and, before a setting's key, whether the row lacks that setting.
SCENARIO, LACKING = "scenario", "\0lacking "

Values = tuple[Any, ...]


def value_of(result: Result, key: str) -> Any:
    if key.startswith(LACKING):
        setting = key.removeprefix(LACKING)
        return None if setting in result.case.setting else setting_phrase(setting, None)
    return result.case.task.source.name if key == SCENARIO else result.case.setting.get(key)


def measured(results: Sequence[Result]) -> Floats:
    """Accuracies, and the low and high ends of their intervals, in percent."""
    return 100 * np.array([(r.measured.accuracy, r.measured.low, r.measured.high) for r in results]).T


def predicted(results: Sequence[Result], name: str) -> Floats:
    """In percent; NaN where it is undefined."""
    return 100 * np.array([result.forecasts[name].accuracy for result in results], float)


def mean_of(values: Floats) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else np.nan


def concerns_predictors(key: str) -> bool:
    """None of them knows of the decoder."""
    return axis_named(key.removeprefix(LACKING)).changes != "decoder"


def grouped(results: Iterable[Result], keys: Sequence[str]) -> dict[Values, list[Result]]:
    groups: dict[Values, list[Result]] = {}
    for result in results:
        groups.setdefault(tuple(value_of(result, key) for key in keys), []).append(result)
    return groups


def name_of(keys: Sequence[str], values: Values) -> str:
    """Such as "casino, stay 0.9". A setting that does not apply is named only if nothing else is."""
    named: list[str] = []
    unset: list[str] = []
    for key, value in zip(keys, values, strict=True):
        if key == SCENARIO or key.startswith(LACKING):
            rest = "random models" if key.removeprefix(LACKING) in FAMILY_LABELS else "measured"
            (unset if value is None else named).append(value or rest)
        else:
            (unset if value is None else named).append(setting_phrase(key, value, 3))
    return ", ".join(label(part, 32) for part in named or unset[:1])


@dataclass(frozen=True)
class Arrangement:
    """`varying` are the settings that differ between the results."""

    study: Study
    results: Sequence[Result]
    varying: Sequence[str]

    @cached_property
    def values(self) -> dict[str, list[Any]]:
        """Numbers in rising order, and words in the order of the config."""
        found = {}
        for key in (SCENARIO, *self.varying, *(LACKING + key for key in self.varying)):
            values = [value for (value,) in grouped(self.results, [key]) if value is not None]
            found[key] = values if not values or isinstance(values[0], str) else sorted(values)
        return found

    def is_numeric(self, key: str) -> bool:
        return not isinstance(self.values[key][0], str)

    @cached_property
    def axes(self) -> list[str]:
        """The best x axis first: numbers before words, swept before drawn, and then the one with most values."""
        usable = [key for key in self.varying if len(self.values[key]) > 1]
        return sorted(usable, key=lambda k: (not self.is_numeric(k), k not in self.study.grid, -len(self.values[k])))

    @cached_property
    def by_name(self) -> bool:
        """Whether each scenario is shown, or only their mean."""
        drawn = any(key not in self.study.grid for key in self.varying)
        return len(self.values[SCENARIO]) <= (1 if drawn else MOST_SERIES)

    @cached_property
    def _others(self) -> list[str]:
        """What else must be told apart."""
        named = [SCENARIO] if self.by_name and len(self.values[SCENARIO]) > 1 else []
        others, lacking = [*named, *(key for key in self.varying if key != self.axes[0])], LACKING + self.axes[0]
        # What all the random models have in common only tells them from the listed ones.
        if common := [key for key in others if key in FAMILY_LABELS and len(self.values[key]) == 1]:
            others = [*(key for key in others if key not in common), LACKING + common[0]]
        # Rows with no place on the x axis need a line of their own, if nothing else gives them one.
        mixed = len(grouped(self.results, [*others, lacking])) > len(grouped(self.results, others))
        return [*others, lacking] if mixed else others

    @cached_property
    def colour_keys(self) -> list[str]:
        """All the other settings together if that makes few series, and else the one with most values."""
        if not self.axes:
            return []
        if len(grouped(self.results, self._others)) <= MOST_SERIES:
            return self._others
        return [max(self._others, key=lambda key: len(self.values[key]))]

    @cached_property
    def panel_keys(self) -> list[str]:
        return [key for key in self._others if key not in self.colour_keys] if self.axes else []

    @cached_property
    def split_predictors(self) -> list[str]:
        """Those that need a line for each series. The cosine is the same for every chance of staying, so needs one."""
        if not self.colour_keys:
            return []
        if concerns_predictors(self.axes[0]) and (None,) in grouped(self.results, self.axes[:1]):
            return list(self.study.predictors)
        places = grouped(self.results, [self.axes[0], *self.panel_keys]).values()
        series = [list(grouped(results, self.colour_keys).values()) for results in places]
        return [
            name
            for name in self.study.predictors
            if any(len({f"{mean_of(predicted(group, name)):.6f}" for group in groups}) > 1 for groups in series)
        ]

    def series(self, keys: Sequence[str]) -> list[Values]:
        """The combinations that occur, in the order of their values."""

        def place(values: Values) -> list[float]:
            pairs = zip(keys, values, strict=True)
            return [math.inf if v is None else v if self.is_numeric(k) else self.values[k].index(v) for k, v in pairs]

        return sorted(grouped(self.results, keys), key=place)
