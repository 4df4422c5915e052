"""CoNLL-U: words are the symbols and their universal tags the states, unless other columns are chosen."""

from collections.abc import Iterable, Iterator

import numpy as np
from conllu.exceptions import ParseException
from conllu.parser import DEFAULT_FIELDS, parse_comment_line, parse_id_value

from hmmcos.errors import InputError, choices_hint, quote
from hmmcos.files.data.records import Coding, Record, lines_of
from hmmcos.model.emissions.categorical import MISSING


def read_conllu(blocks: Iterable[str], coding: Coding) -> Iterator[Record]:
    alphabet = coding.only_alphabet("CoNLL-U")
    alphabet.missing_marks.remove("?")
    if len(coding.columns.symbols) > 1:
        raise InputError("CoNLL-U is read with one --symbol-column", coding.file)
    word = _field(next(iter(coding.columns.symbols), "form"), coding)
    tag = _field(coding.columns.state or "upos", coding)
    for count, (name, words) in enumerate(_sentences(blocks, coding), 1):
        symbols, states = [], []
        for position, (line, fields) in enumerate(words, 1):
            try:
                symbols.append(alphabet[fields[word]])
            except KeyError as error:
                raise alphabet.refusal(error.args[0], position, coding.file, line) from None
            states.append(MISSING if coding.states is None or fields[tag] == "_" else coding.states[fields[tag]])
        yield Record(name or str(count), words[0][0], np.array(symbols, np.int32)[:, None], np.array(states, np.int32))


def _sentences(blocks: Iterable[str], coding: Coding) -> Iterator[tuple[str | None, list[tuple[int, list[str]]]]]:
    """Each sentence's id, and the line and fields of its words. A sentence begins where word 1 does."""
    name = next_name = None
    words: list[tuple[int, list[str]]] = []
    for number, line in enumerate(map(str.strip, lines_of(blocks)), 1):
        if line.startswith("#"):
            next_name = dict(parse_comment_line(line)).get("sent_id", next_name)
        elif line and (index := _word_index(fields := line.split("\t"), coding, number)):
            if index == 1:
                if words:
                    yield name, words
                name, next_name, words = next_name, None, []
            if index != len(words) + 1:
                raise InputError(f"word {index} stands where word {len(words) + 1} should", coding.file, number)
            words.append((number, fields))
    if words:
        yield name, words


def _field(name: str, coding: Coding) -> int:
    if name.casefold() not in DEFAULT_FIELDS:
        raise InputError(f"CoNLL-U has no column {quote(name)}; {choices_hint(name, DEFAULT_FIELDS)}", coding.file)
    return DEFAULT_FIELDS.index(name.casefold())


def _word_index(fields: list[str], coding: Coding, line: int) -> int | None:
    """None for a multiword token (3-4) or an empty node (8.1), which are not words of the sentence."""
    if len(fields) != len(DEFAULT_FIELDS):
        raise InputError(f"a CoNLL-U line has 10 fields between tabs, not {len(fields)}", coding.file, line)
    try:
        index = parse_id_value(fields[0])
    except (ParseException, ValueError):
        index = None
    if not index:
        raise InputError(f"{quote(fields[0])} is not a CoNLL-U word number", coding.file, line)
    return index if isinstance(index, int) else None
