"""What the user asked of the readers, and how the files' text becomes observations."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from hmmcos.data.alphabet import Alphabet, Coder, Numbers, coder_for
from hmmcos.data.delimited import usual_decimal_mark
from hmmcos.errors import InputError, quote
from hmmcos.model.emissions import NUMERIC_FAMILIES
from hmmcos.model.hmm import HMM, PLAIN_CHANNEL


@dataclass(frozen=True)
class Choices:
    """The command line's options. `kinds` has the columns that were named for each emission family."""

    input_format: str | None = None
    symbol_columns: Sequence[str] = ()
    kinds: Mapping[str, Sequence[str]] = field(default_factory=dict)
    state_column: str | None = None
    sequence_column: str | None = None
    one_sequence: bool = False
    wide: str | None = None
    decimal: str | None = None
    bin_size: int | None = None

    @property
    def named(self) -> list[tuple[str, str]]:
        """Each column that was named as a channel, with its family."""
        kinds = [(column, family) for family, columns in self.kinds.items() for column in columns]
        return [(column, Alphabet.family) for column in self.symbol_columns] + kinds

    @property
    def wide_ends(self) -> list[tuple[str, str]]:
        """Each way to cut FIRST:LAST. The names may hold colons themselves, as times of day do."""
        wide = self.wide or ""
        return [(wide[:at], wide[at + 1 :]) for at, sign in enumerate(wide) if sign == ":"]


class Coding:
    """Shared by all the files of a command. `sources` has the column of each channel that has one.

    Without a model or named columns, the first file supplies the channels. `states` are the true labels to
    expect, or None if they are not wanted.
    """

    def __init__(
        self, choices: Choices, hmm: HMM | None, states: Sequence[str] | None, with_coordinates: bool = False
    ) -> None:
        self.choices, self.is_learning, self.with_coordinates = choices, hmm is None, with_coordinates
        self.file = ""
        self.noted: set[tuple[str, str]] = set()
        self.states = None if states is None else Alphabet(states, is_open=True)
        self.channels: dict[str, Coder] = {}
        self.sources: dict[str, str] = {}
        if hmm is None:
            plain = len(choices.named) == len(choices.symbol_columns) == 1
            for column, family in choices.named:
                self.add_channel(PLAIN_CHANNEL if plain else column, column, family)
            return
        self.channels = {channel.name: coder_for(channel) for channel in hmm.channels}
        self.sources = _sources(hmm, choices)
        if self.states is not None:
            self.states.missing_marks.add("NA")  # the model has no such state, or it would be found first

    def add_channel(self, name: str, column: str, family: str = Alphabet.family) -> None:
        if name.casefold() in map(str.casefold, self.channels):
            raise InputError(f"the column {quote(column)} is named as a channel twice")
        kind = NUMERIC_FAMILIES.get(family)
        self.channels[name], self.sources[name] = Numbers(name, kind) if kind else Alphabet(is_open=True), column

    def only_channel(self, format_name: str) -> Coder:
        if len(self.channels) > 1:
            names = quote(", ".join(self.channels))
            raise self.error(f"reads as {format_name}, but needs a header with a column for each channel ({names})", 1)
        if not self.channels:
            self.add_channel(PLAIN_CHANNEL, PLAIN_CHANNEL)
        return next(iter(self.channels.values()))

    def only_alphabet(self, format_name: str) -> Alphabet:
        if not isinstance(coder := self.only_channel(format_name), Alphabet):
            raise self.error(f"reads as {format_name}, which holds symbols, but the channel is {coder.family}")
        return coder

    @property
    def alphabets(self) -> dict[str, Alphabet]:
        return {name: coder for name, coder in self.channels.items() if isinstance(coder, Alphabet)}

    @property
    def has_numbers(self) -> bool:
        return len(self.alphabets) < len(self.channels)

    @property
    def observed_names(self) -> set[str]:
        ends = [end for pair in self.choices.wide_ends for end in pair]
        return {name.casefold() for name in ends or [*self.sources.values(), PLAIN_CHANNEL]}

    @property
    def role_names(self) -> set[str]:
        chosen = self.choices
        return {(chosen.state_column or "state").casefold(), (chosen.sequence_column or "sequence").casefold()}

    def are_symbols(self, cells: Sequence[str]) -> bool:
        return any(all(cell in alphabet for cell in cells) for alphabet in self.alphabets.values())

    def expect_numbers(self, separator: str) -> None:
        for coder in self.channels.values():
            if isinstance(coder, Numbers):
                coder.expect(usual_decimal_mark(separator), self.choices.decimal)

    def error(self, problem: str, line: int | None = None) -> InputError:
        return InputError(problem, self.file, line)

    def note(self, remark: str, line: int | None = None) -> None:
        """Tell the user, once a file, of something that they might not expect."""
        if (self.file, remark) not in self.noted:
            self.noted.add((self.file, remark))
            logging.getLogger("hmmcos").warning("%s: %s", f"{self.file}:{line}" if line else self.file, remark)


def _sources(hmm: HMM, choices: Choices) -> dict[str, str]:
    """A family's columns go to its channels by name, or else in order. --symbol-column always goes in order."""
    names = [channel.name for channel in hmm.channels]
    if not choices.named:
        return dict(zip(names, names, strict=True))
    if len(choices.symbol_columns) == len(choices.named):
        if len(choices.named) != len(names):
            raise InputError(f"give --symbol-column once for each of the {len(names)} channel(s)")
        return dict(zip(names, choices.symbol_columns, strict=True))
    sources: dict[str, str] = {}
    for family in dict.fromkeys(family for _, family in choices.named):
        columns = [column for column, kind in choices.named if kind == family]
        ours = {channel.name.casefold(): channel.name for channel in hmm.channels if channel.family == family}
        if all(column.casefold() in ours for column in columns):
            sources |= {ours[column.casefold()]: column for column in columns}
        elif len(columns) == len(ours):
            sources |= zip(ours.values(), columns, strict=True)
        else:
            has = ", ".join(map(quote, ours.values())) or "none"
            raise InputError(f"--{family} names {len(columns)} column(s), but the model's {family} channels are: {has}")
    return sources
