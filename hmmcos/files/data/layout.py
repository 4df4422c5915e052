"""Says which column of a table of steps is which."""

from typing import NamedTuple

from hmmcos.errors import choices_hint, quote
from hmmcos.files.data.coding import Coding
from hmmcos.files.data.header import Header
from hmmcos.model.column_names import CHROMOSOME
from hmmcos.model.hmm import PLAIN_CHANNEL


class Layout(NamedTuple):
    """Column numbers, or None where the table has no such column."""

    channels: list[int | None]
    state: int | None
    sequence: int | None
    chromosome: int | None


def column_named(header: Header, coding: Coding, *names: str, required: bool = False) -> int | None:
    """The column with the first of these names that the header has."""
    folded = header.folded
    for name in map(str.casefold, names):
        if folded.count(name) > 1:
            raise coding.error(f"there are two columns named {quote(name)}; rename one", header.line)
        if name in folded:
            return folded.index(name)
    if required:
        hint = "name it with --symbol-column" if names[0] == PLAIN_CHANNEL else choices_hint(names[0], header.names)
        raise coding.error(f"the header has no column {quote(names[0])}; {hint}", header.line)
    return None


def layout_of(header: Header, coding: Coding) -> Layout:
    chosen, alone = coding.choices, len(coding.channels) == 1

    def role(name: str | None, usual: str) -> int | None:
        return column_named(header, coding, name or usual, required=bool(name))

    others = [PLAIN_CHANNEL] if alone and not chosen.named else []
    found = {
        channel: column_named(header, coding, column, *others, required=alone or bool(chosen.named))
        for channel, column in coding.sources.items()
    }
    channels = [found.get(name) for name in coding.channels]
    if absent := [name for name in coding.channels if found.get(name) is None]:
        if len(absent) == len(channels):
            raise coding.error(f"the header names no channel of {quote(', '.join(absent))}", header.line)
        coding.note(f"no column for {', '.join(absent)}, taken as missing", header.line)
    state = role(chosen.state_column, "state")
    if state is not None and state in channels and coding.states:
        if chosen.state_column:
            raise coding.error(f"{quote(chosen.state_column)} is both a channel and the true states", header.line)
        state = None
    sequence, chromosome = role(chosen.sequence_column, "sequence"), column_named(header, coding, *CHROMOSOME)
    if chosen.one_sequence:
        return Layout(channels, state, None, None)
    return Layout(channels, state, sequence, None if chromosome in channels else chromosome)
