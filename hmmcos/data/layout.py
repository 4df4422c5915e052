"""Says which column of a table of steps is which."""

from typing import NamedTuple

from hmmcos.data.coding import Coding
from hmmcos.data.column_names import CHROMOSOME
from hmmcos.data.delimited import Header
from hmmcos.errors import choices_hint, quote
from hmmcos.model.hmm import PLAIN_CHANNEL


class Layout(NamedTuple):
    """Column numbers, or None where the table has no such column."""

    channels: list[int | None]
    state: int | None
    sequence: int | None
    chromosome: int | None


def column_named(header: Header, coding: Coding, *names: str, required: bool = False) -> int | None:
    """The column with the first of these names that the header has."""
    for name in map(str.casefold, names):
        if header.folded.count(name) > 1:
            raise coding.error(f"there are two columns named {quote(name)}; rename one", header.line)
        if name in header.folded:
            return header.folded.index(name)
    if required:
        hint = "name it with --symbol-column" if names[0] == PLAIN_CHANNEL else choices_hint(names[0], header.names)
        raise coding.error(f"the header has no column {quote(names[0])}; {hint}", header.line)
    return None


def layout_of(header: Header, coding: Coding) -> Layout:
    chosen, is_alone = coding.choices, len(coding.channels) == 1
    channels: dict[str, int | None] = dict.fromkeys(coding.channels)
    others = [PLAIN_CHANNEL] if is_alone and not chosen.named else []
    for name, column in coding.sources.items():
        channels[name] = column_named(header, coding, column, *others, required=is_alone or bool(chosen.named))
    if absent := [name for name, column in channels.items() if column is None]:
        if len(absent) == len(channels):
            raise coding.error(f"the header names no channel of {quote(', '.join(absent))}", header.line)
        coding.note(f"no column for {', '.join(absent)}, taken as missing", header.line)
    state = column_named(header, coding, chosen.state_column or "state", required=bool(chosen.state_column))
    if state is not None and state in channels.values() and coding.states:
        if chosen.state_column:
            raise coding.error(f"{quote(chosen.state_column)} is both a channel and the true states", header.line)
        state = None
    if chosen.one_sequence:
        return Layout([*channels.values()], state, None, None)
    sequence = column_named(header, coding, chosen.sequence_column or "sequence", required=bool(chosen.sequence_column))
    chromosome = column_named(header, coding, *CHROMOSOME)
    return Layout([*channels.values()], state, sequence, None if chromosome in channels.values() else chromosome)
