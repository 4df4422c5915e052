"""The one encoder, which checks observations against a model's channels or learns the channels of a new one."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from hmmcos import limits
from hmmcos.arrays import Floats, Ints, Observations
from hmmcos.data import INPUT_FORMATS
from hmmcos.data.alphabet import (
    CODES_OF_NINES,
    NOT_AVAILABLE,
    NUMBER,
    Alphabet,
    BadStep,
    Coder,
    Column,
    Numbers,
    are_numbers_or_booleans,
    text_of,
)
from hmmcos.data.dataset import Dataset
from hmmcos.data.sequences import offsets_of
from hmmcos.errors import InputError, choices_hint, option, quote, warn
from hmmcos.model.emissions import NUMERIC_FAMILIES
from hmmcos.model.emissions.categorical import MISSING, Channel
from hmmcos.model.emissions.family import Family
from hmmcos.model.emissions.numeric import Numeric
from hmmcos.model.hmm import HMM, PLAIN_CHANNEL, Columns
from hmmcos.model.validation import require_distinct

DECIMAL_MARKS = {"point": ".", "comma": ",", ".": ".", ",": ","}
MOST_WHOLE_NUMBERS, FEW_LABELS = 20, 8
# A sentence may have no known word. A column may not, nor a longer text.
LONGEST_UNKNOWN_TEXT = 10
# The log-likelihood of a measurement that is ten standard deviations off.
UNEXPLAINED = -50

_WHOLE = re.compile(r"[+-]?\d+([.,]0*)?")
DATE = re.compile(r"(\d{4}-\d\d|\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d\d?:\d\d)\b.*|\d{4}-\d\d-\d\dT.*")

# COLUMNS: a name, a list, a range or a pattern; in Python also a column's number, or True for all.
# A joint family's channel is a tuple of these.
Selection = str | int | tuple[str | int, ...]


@dataclass(frozen=True)
class Options:
    """How to read the data. These are the keywords of the public functions, and the options of the commands.

    `kinds` has the columns that were named for each emission family, with that family.
    """

    input_format: str | None = None
    symbol_column: tuple[str, ...] = ()
    kinds: tuple[tuple[Selection, str], ...] = ()
    state_column: str | None = None
    sequence_column: str | None = None
    subject_column: str | None = None
    time_column: str | None = None
    one_sequence: bool = False
    wide: str | None = None
    columns: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    decimal: str | None = None
    bin_size: int | None = None

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> Self:
        families = (Channel.family, *NUMERIC_FAMILIES)
        known = [*families, *(field.name for field in fields(cls) if field.name != "kinds")]
        given = {key: value for key, value in keywords.items() if value is not None and value is not False}
        for key in keywords.keys() - known:
            raise InputError(f"there is no keyword {key!r}; {choices_hint(key, known)}")
        given["kinds"] = tuple(
            (each, family) for family in families for each in _selections(given.pop(family, ()), family)
        )
        given["symbol_column"] = tuple(map(str, _listed(given.get("symbol_column", ()))))
        given["missing"] = tuple(text_of(mark).strip() for mark in _listed(given.get("missing", ())))
        names = given.get("columns", ())
        given["columns"] = tuple(str(name).strip() for name in (names.split(",") if isinstance(names, str) else names))
        for key in given.keys() & {"state_column", "sequence_column", "subject_column", "time_column", "wide"}:
            given[key] = str(given[key])
        for key, choices in (("decimal", DECIMAL_MARKS), ("input_format", INPUT_FORMATS)):
            if key in given and given[key] not in choices:
                raise InputError(f"{option(key, given[key])} is unknown; {choices_hint(str(given[key]), choices)}")
        given["decimal"] = DECIMAL_MARKS.get(given.get("decimal", ""))
        if given.get("one_sequence") and given.get("wide"):
            raise InputError(f"{option('one_sequence', True)} cannot go with {option('wide')}")
        return cls(**given)

    @property
    def channels(self) -> list[tuple[Selection, str]]:
        """All that was named as a channel, with its family."""
        return [*((column, Channel.family) for column in self.symbol_column), *self.kinds]

    @property
    def names_typed(self) -> list[str]:
        """What could be a column's name among the channels: each as it stands, and the parts of lists and ranges."""
        typed = [str(each) for selection, _ in self.channels for each in _listed(selection)]
        return [*typed, *(part for text in typed for part in re.split("[,:]", text))]

    @property
    def roles(self) -> dict[str, str]:
        """The columns that were named for the other roles."""
        named = {role: getattr(self, f"{role}_column") for role in ("state", "sequence", "subject", "time")}
        return {role: column for role, column in named.items() if column is not None}


def _listed(value: Any) -> list[Any]:
    values = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    return [each.item() if isinstance(each, np.generic) else each for each in values]


def _selections(given: Any, family: str) -> list[Selection]:
    """For a joint family, a list of columns is one channel, and a list of lists several."""
    listed = _listed(given)
    if not (listed and family in NUMERIC_FAMILIES and NUMERIC_FAMILIES[family].is_joint):
        return listed
    is_nested = any(isinstance(each, list | tuple) for each in listed)
    return [tuple(_listed(each)) for each in listed] if is_nested else [tuple(listed)]


class Encoder:
    """Serves all the sources of one call. `coders` has one for each observed column, by its name.

    Without a model, the first source supplies the channels. `states` are the true labels to expect, beside which
    others are learnt; None if true states are not wanted. `file` is the source being read, or empty for Python's own.
    `symbols` declares the labels of a new model's channels: for all of them, or in a mapping by name.
    """

    def __init__(
        self, options: Options, hmm: HMM | None, states: Sequence[str] | None = None, symbols: Any = None
    ) -> None:
        self.options, self.hmm, self.file = options, hmm, ""
        self.symbols = symbols if symbols is None or isinstance(symbols, Mapping) else tuple(symbols)
        self.columns = _columns_to_remember(options, hmm.columns if hmm else Columns())
        self.coders: dict[str, Coder] = {}
        self.states = None if states is None else self.state_alphabet(states)
        for name, channel in zip(hmm.column_names, hmm.owners, strict=True) if hmm else ():
            if isinstance(channel, Channel):
                self.coders[name] = Alphabet(channel.symbols, channel.unknown, False, self.columns.missing)
            elif isinstance(channel, Numeric):
                self.coders[name] = Numbers(name, type(channel), self.columns.missing)
        # The columns of each channel of a new model.
        self._channels: list[list[str]] = []
        # New channels that nobody declared categorical, and whether each was at least called a column of symbols.
        self._undeclared: dict[str, bool] = {}
        self._noted: set[tuple[str, str]] = set()

    def state_alphabet(self, known: Sequence[str]) -> Alphabet:
        return Alphabet(known, is_open=True, missing_marks=[*NOT_AVAILABLE, *self.columns.missing])

    def declared_symbols(self, channel: str) -> tuple[str, ...] | None:
        given = self.symbols.get(channel) if isinstance(self.symbols, Mapping) else self.symbols
        symbols = None if given is None else tuple(map(str, given))
        require_distinct(symbols or (), "symbols")
        return symbols

    def add_channel(
        self, names: Sequence[str], family: str | None = None, symbols: Sequence[str] | None = None
    ) -> None:
        """Of these columns. Without a family it is categorical, unless it holds measurements, which is refused."""
        for name in names:
            if name.casefold() in map(str.casefold, self.coders):
                raise InputError(f"the column {quote(name)} is named as a channel twice")
        limits.require_between("the number of columns", len(self.coders) + len(names), 1, limits.CHANNELS)
        self._channels.append(list(names))
        if family in NUMERIC_FAMILIES:
            self.coders |= {
                name: Numbers(name, NUMERIC_FAMILIES[family].load(), self.columns.missing) for name in names
            }
            return
        [name] = names
        symbols = symbols or self.declared_symbols(name)
        self.coders[name] = Alphabet(symbols or (), is_open=symbols is None, missing_marks=self.columns.missing)
        if family is None and symbols is None:
            self._undeclared[name] = name == PLAIN_CHANNEL or bool(self.options.symbol_column)

    def only_coder(self, format_name: str) -> Coder:
        """For a format with one channel and no names. An option such as `--gaussian depth` then names the channel."""
        if not self.coders:
            for name, family in self.options.kinds:
                self.add_channel([name if isinstance(name, str) else PLAIN_CHANNEL], family)
        if not self.coders:
            self.add_channel([PLAIN_CHANNEL])
        if len(self.coders) > 1:
            problem = f"reads as {format_name}, but needs a column for each channel ({quote(', '.join(self.coders))})"
            raise self.error(f"{problem}; give it a header, or name its columns with {option('columns')}", 1)
        return next(iter(self.coders.values()))

    def only_alphabet(self, format_name: str) -> Alphabet:
        coder = self.only_coder(format_name)
        if not isinstance(coder, Alphabet):
            raise self.error(f"reads as {format_name}, which holds symbols, but the channel is {coder.family}")
        return coder

    @property
    def alphabets(self) -> dict[str, Alphabet]:
        return {name: coder for name, coder in self.coders.items() if isinstance(coder, Alphabet)}

    @property
    def has_numbers(self) -> bool:
        families = [coder.family for coder in self.coders.values()] or [family for _, family in self.options.kinds]
        return any(family in NUMERIC_FAMILIES for family in families)

    def renamed(self, names: Sequence[str]) -> Sequence[str]:
        """The columns of a source that has names of its own, unless `columns` gives others."""
        if self.options.columns and len(self.options.columns) != len(names):
            raise self.error(
                f"{option('columns')} names {len(self.options.columns)} columns, but there are {len(names)}"
            )
        return self.options.columns or names

    def are_symbols(self, cells: Collection[str]) -> bool:
        return any(all(cell in alphabet for cell in cells) for alphabet in self.alphabets.values())

    def expect_numbers(self, usual_decimal_mark: str) -> None:
        for coder in self.coders.values():
            if isinstance(coder, Numbers):
                coder.expect(usual_decimal_mark, self.options.decimal)

    def encode(self, columns: Sequence[Column | None], steps: int, as_typed: bool = False) -> Observations:
        """The channels side by side, as `Sequences` holds them. One that has no column is missing throughout."""
        table = np.empty((steps, len(columns)), float if self.has_numbers else np.int32)
        for c, ((name, coder), column) in enumerate(zip(self.coders.items(), columns, strict=True)):
            values: Observations = np.array([coder.missing]) if column is None else coder.read(column, as_typed)
            if self.hmm and isinstance(coder, Numbers) and "" not in self.columns.missing:
                _refuse_unexplained_code(self.hmm.owners[c], name, values)
            elif name in self._undeclared and isinstance(coder, Alphabet) and len(coder.labels) > 1000:
                # There is no need to read a long file of measurements to its end.
                self._require_labels(name, coder.labels[:1000], limits.LENGTH)
            table[:, c] = values
        return table

    def end_of_source(self, is_table: bool = False) -> None:
        """Tell of the symbols that the model lacks."""
        for name, alphabet in self.alphabets.items():
            count, example = alphabet.unknown_steps, alphabet.first_unknown
            if example and not alphabet.known_steps and (is_table or count > LONGEST_UNKNOWN_TEXT):
                problem = f"the model knows none of the symbols of {quote(name)}, such as {quote(example)}"
                raise self.error(f"{problem}; {choices_hint(example, alphabet.labels)}")
            if count:
                such_as = f", such as {quote(example)}" if example else ""
                self.note(f"the model has no symbol for {count:,} of the observations{such_as}")
            alphabet.known_steps, alphabet.unknown_steps, alphabet.first_unknown = 0, 0, ""

    def learnt(self, dataset: Dataset) -> Dataset:
        """With the blank channels of a new model. Labels are put in their natural order, renumbering in place."""
        for name in self.symbols.keys() - self.alphabets.keys() if isinstance(self.symbols, Mapping) else ():
            hint = choices_hint(str(name), self.alphabets)
            raise InputError(f"symbols names no categorical channel {quote(str(name))}; {hint}")
        observations, channels = dataset.data.observations, []
        for names, first in zip(self._channels, offsets_of([*map(len, self._channels)]), strict=False):
            channels.append(self._blank(names, observations[:, first : first + len(names)]))
        return replace(dataset, channels=tuple(channels))

    def _blank(self, names: list[str], observed: Observations) -> Family:
        coder = self.coders[names[0]]
        if isinstance(coder, Alphabet):
            symbols = self._symbols(names[0], coder, observed[:, 0])
            if (observed == MISSING).all():
                raise self.error(f"every observation of {quote(names[0])} is missing")
            return Channel.blank(names[0], 1, symbols)
        for name, column in zip(names, observed.T, strict=True):
            if np.isnan(column).all():
                raise self.error(f"every observation of {quote(name)} is missing")
            if "" not in self.columns.missing and (code := _far_code(column)) is not None:
                problem = f"channel {quote(name)} holds {CODES_OF_NINES[code]}, far from all else"
                raise self.error(f"{problem}; {_code_hint(code)}")
        return coder.kind.blank(names, 1, observed if coder.kind.is_joint else observed[:, 0])

    def _symbols(self, name: str, alphabet: Alphabet, column: Observations) -> Sequence[str]:
        if not alphabet.is_open:
            return alphabet.labels
        symbols = [label for label in alphabet.labels if label not in NOT_AVAILABLE]
        if not are_numbers_or_booleans(symbols):
            symbols = alphabet.labels
            if "NA" in alphabet:
                self.note(f"NA is taken as a label; if it stands for a missing value, give {option('missing', 'NA')}")
        if name in self._undeclared:
            self._require_labels(name, symbols, len(column))
        symbols, column[:] = self.in_natural_order(alphabet.labels, symbols, column)
        return symbols

    def in_natural_order(self, labels: Sequence[str], kept: Sequence[str], indices: Ints) -> tuple[list[str], Ints]:
        """The kept labels, with 2 before 10, and the indices renumbered to match."""
        ordered = sorted(kept, key=_natural_key)
        if len(ordered) <= MOST_WHOLE_NUMBERS:
            # Among a few labels, unlike the words of a language, two spellings of one are probably a slip.
            first: dict[str, str] = {}
            for label in ordered:
                if (other := first.setdefault(label.casefold().removesuffix(".0").rstrip("."), label)) != label:
                    self.note(f"{quote(other)} and {quote(label)} are taken as different labels")
        rank = {label: i for i, label in enumerate(ordered)}
        renumbered = np.array([*(rank.get(label, MISSING) for label in labels), MISSING], np.int32)
        return ordered, renumbered[indices.astype(np.int32, copy=False)]

    def _require_labels(self, name: str, labels: Sequence[str], steps: int) -> None:
        """A column whose kind nobody gave must hold labels: no measurements, counts, dates or identifiers."""
        numbers = [label for label in labels if NUMBER.fullmatch(label)]
        are_numbers = 2 * len(numbers) > len(labels)
        decimals = [number for number in numbers if not _WHOLE.fullmatch(number)]
        are_many = not self._undeclared[name] and len(labels) > FEW_LABELS
        column = self.columns.symbol if name == PLAIN_CHANNEL and self.columns.symbol else name
        fix = f"{option('gaussian', column)} for measurements, {option('poisson')} for counts"
        fix = f"give its kind: {fix} or {option('categorical')} for labels"
        if not self._undeclared[name] and labels and all(map(DATE.fullmatch, labels)):
            sign, fix = "holds dates or times", f"give {option('time_column', column)}, or name the channels"
        elif are_numbers and decimals:
            sign = f"holds decimals, such as {decimals[0][:40]}"
        elif are_numbers and are_many and len(numbers) > min(MOST_WHOLE_NUMBERS, steps / 2):
            sign = f"holds {len(numbers):,} distinct whole numbers"
        elif are_many and len(labels) == steps > 2 * FEW_LABELS:
            sign, fix = "holds no label twice", f"name the channels with {option('categorical')}"
        else:
            return
        raise self.error(f"the column {quote(column)} {sign}; {fix}")

    def error(self, problem: str, line: int | None = None) -> InputError:
        if self.file:
            return InputError(problem, self.file, line or None)
        return InputError(problem, f"row {line}" if line else None)

    def note(self, remark: str, line: int | None = None) -> None:
        """Tell the user, once a source, of something that they might not expect."""
        if (self.file, remark) not in self._noted:
            self._noted.add((self.file, remark))
            warn(str(self.error(remark, line)))


def _columns_to_remember(options: Options, remembered: Columns) -> Columns:
    named: dict[str, Any] = options.roles
    if len(options.symbol_column) == len(options.channels) == 1:
        named["symbol"] = options.symbol_column[0]
    return remembered._replace(**named, missing=tuple(dict.fromkeys([*remembered.missing, *options.missing])))


def _natural_key(label: str) -> list[tuple[int, str]]:
    return [(len(run) if run.isdigit() else 0, run) for run in re.split("([0-9]+)", label)]


def _extreme_codes(values: Floats) -> list[float]:
    extremes = (np.fmin.reduce(values), np.fmax.reduce(values)) if len(values) else ()
    return [float(extreme) for extreme in extremes if extreme in CODES_OF_NINES]


def _far_code(values: Floats) -> float | None:
    """A code of nines that lies twice as far from the other values as they range, or is the only one below 0."""
    for code in _extreme_codes(values):
        others = values[~np.isin(values, list(CODES_OF_NINES)) & ~np.isnan(values)]
        if len(others) and others.min() < others.max():
            distance = max(others.min() - code, code - others.max())
            if distance > 2 * np.ptp(others) or code < 0 <= others.min():
                return code
    return None


def _refuse_unexplained_code(channel: Family, name: str, values: Floats) -> None:
    for code in _extreme_codes(values):
        alone = np.where([np.equal(channel.column_names, name)], code, np.nan)
        if channel.log_likelihoods(alone if channel.is_joint else alone[0]).max() < UNEXPLAINED:
            problem = f"channel {quote(name)} holds {CODES_OF_NINES[code]}, which no state explains,"
            raise BadStep(int((values == code).argmax()), problem, _code_hint(code))


def _code_hint(code: float) -> str:
    return (
        f"give {option('missing', CODES_OF_NINES[code])} if it stands for a missing value, "
        f"or {option('missing', '')} if it was measured"
    )
