"""The rows of a text table or a Parquet file, as blocks of columns.

Arrow parses them. A block of text that is untidy or wrong is gone through again row by row, which knows its lines.
"""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any

import numpy as np

from hmmcos.arrays import Observations
from hmmcos.data.alphabet import MISSING_NUMBERS, NUMBER, Cells, Column, text_of
from hmmcos.data.delimited import Header, begins_with_names
from hmmcos.data.encoder import Encoder
from hmmcos.data.tables import Block, Request

PARQUET_ROWS = 2**17
OPEN_QUOTE = "a quote opens here and does not close on this line"

_TOTAL = re.compile(r'"?(grand total|totals?|sum|mean|average):?"?[\t;,| ]', re.IGNORECASE)
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d([ T][\d:.]+(?P<zone>Z|[+-][\d:]+)?)?")
# A quote that is a whole cell; or a cell in quotes, without tabs, that ends with a line break.
_LONE_QUOTE = re.compile(r'(?<![^\t\n])"(?P<cell>\n*+(?:[^"\t]|"")++(?<=\n)")?(?![^\t\n])')
_NEXT_LINE = re.compile(r"\n+(?!# ).+")


class TextRows:
    """`sample` has the first rows, as wide as the header."""

    def __init__(
        self, blocks: Iterator[str], header: Header, head: Sequence[str], encoder: Encoder, has_empty_steps: bool = True
    ) -> None:
        self.has_empty_steps = has_empty_steps
        self.texts, self.header, self.encoder, self.width = blocks, header, encoder, len(header.names)
        self.names: Sequence[str] = header.names
        self.line, self.usual_decimal_mark = header.line, header.dialect.usual_decimal_mark
        rows = (header.dialect.row(line) for line in head[header.line :] if not line.startswith("# "))
        self.sample = [(row + [""] * self.width)[: self.width] for row in rows if any(row)]
        self.next_line, self.has_begun, self.gap = header.line + 1, False, 0
        self._refuse_second_header()

    def blocks(self, request: Request) -> Iterator[Block]:
        text: str | None = next(self.texts).split("\n", self.line)[-1]
        while text is not None:
            last = text
            if text and len((block := self._at_once(text, request) or self._row_by_row(text, request)).lines):
                yield block
            text = next(self.texts, None)
        if 0 in request.keys or 0 not in request.labels:  # among symbols and states, `total` is a word like any other
            self._refuse_totals(last)

    def _refuse_second_header(self) -> None:
        if (self.width > 1 or not self.line) and begins_with_names(self.sample, self.header.is_guessed):
            fix = "delete it, or the line above if that is a title"
            raise self.encoder.error(f"this row seems to give units or names, and is no step; {fix}", self.next_line)

    def _refuse_totals(self, last_block: str) -> None:
        rows = last_block.rstrip(self.header.dialect.separator + " \n")
        above, _, last = rows.rpartition("\n")
        if _TOTAL.match(last) and not _TOTAL.match(above.rpartition("\n")[2]):
            line = self.next_line - last_block.count("\n", len(rows))
            raise self.encoder.error("this row seems to sum up the others, and is no step; delete it", line)

    def _at_once(self, text: str, request: Request) -> Block | None:
        """None unless every line is a full row, which Arrow reads just as `_row_by_row` would."""
        if self.gap or _is_untidy(text, *self.header.dialect):
            return None
        raw = text.encode()
        # What Arrow cannot read as numbers or times is passed on as text, to the readers that know their other forms.
        table = self._parsed(raw, request, as_text=False) or self._parsed(raw, request, as_text=True)
        if not table or table.num_rows != np.count_nonzero(np.frombuffer(raw, np.uint8) == ord("\n")):
            return None
        columns = {int(name): _column(table[name].chunk(0)) for name in table.column_names}
        first = min([*request.labels, *request.numbers])
        if self._has_other_rows(text, self.header.names[first], columns[first]):
            return None
        self.next_line, self.has_begun = self.next_line + table.num_rows, True
        return Block(np.arange(self.next_line - table.num_rows, self.next_line), columns)

    def _parsed(self, raw: bytes, request: Request, as_text: bool) -> Any:
        import pyarrow as arrow
        from pyarrow import csv as arrow_csv

        types = dict.fromkeys(request.columns, arrow.dictionary(arrow.int32(), arrow.string()))
        for c in () if as_text else {*request.numbers, *request.times} - {*request.labels}:
            example = self.sample[0][c] if self.sample else ""
            if c in request.numbers or (NUMBER.fullmatch(example) and example.count(".") < 2):
                types[c] = arrow.float64()
            elif time := _ISO_TIME.fullmatch(example):
                types[c] = arrow.timestamp("ns" if "." in example else "s", time["zone"] and "UTC")
        names = [str(c) for c in range(self.width)]
        try:
            return arrow_csv.read_csv(
                arrow.py_buffer(raw),
                arrow_csv.ReadOptions(use_threads=False, column_names=names, block_size=min(len(raw) + 1, 2**31 - 1)),
                arrow_csv.ParseOptions(delimiter=self.header.dialect.separator, newlines_in_values=b'"' in raw),
                arrow_csv.ConvertOptions(
                    check_utf8=False,
                    column_types={names[c]: kind for c, kind in types.items()},
                    include_columns=[names[c] for c in types],
                    null_values=MISSING_NUMBERS,
                    decimal_point=self.encoder.options.decimal or self.usual_decimal_mark,
                ),
                arrow.system_memory_pool(),
            )
        except arrow.ArrowInvalid:
            return None

    def _has_other_rows(self, text: str, name: str, column: Column) -> bool:
        """An empty row, or the header again. Either shows in any column, which mostly saves searching the text."""
        if isinstance(column, Cells):
            cells = set(map(str.strip, column.texts))
            if name and name in cells and _is_anywhere(self.header, text):
                return True
            has_blanks = "" in cells
        else:
            has_blanks = bool(np.isnan(column).any())
        return has_blanks and bool(re.search(rf'\n[{self.header.dialect.separator} \t"]*\n', "\n" + text))

    def _row_by_row(self, text: str, request: Request) -> Block:
        used = [*request.labels, *request.numbers]
        needed, lines, rows = max(used) + 1, [], []
        for line, row in self._records(text, used):
            if self._is_step(line, row, needed, request):
                lines.append(line)
                rows.append(row + [""] * (self.width - len(row)))
        columns = {c: Cells.of([row[c] for row in rows]) for c in request.columns}
        return Block(np.array(lines, np.int64), columns)

    def _records(self, text: str, used: list[int]) -> Iterator[tuple[int, list[str]]]:
        """Each row with its line. A quoted line break may carry the last one into the next block."""
        lines, first = self._lines(text), self.next_line

        def supply() -> Iterator[str]:
            for count, line in enumerate(lines, 1):
                yield line
                if count == len(lines):
                    lines.extend(self._lines(next(self.texts, "")))
            raise self.encoder.error(OPEN_QUOTE, self.next_line)

        reader = self.header.dialect.rows(supply())
        try:
            while reader.line_num < len(lines):
                row, line = next(reader), self.next_line
                if first + reader.line_num > line + 1:
                    # Two stray quotes would swallow the rows between them, so this row is held to the standard.
                    spanned = lines[line - first : reader.line_num]
                    next(csv.reader(spanned, reader.dialect, strict=True))
                    if any(c < len(row) and "\n" in row[c] for c in used):
                        raise self.encoder.error(OPEN_QUOTE, line)
                self.next_line = first + reader.line_num
                yield line, row
        except csv.Error:
            raise self.encoder.error(OPEN_QUOTE, self.next_line) from None

    def _lines(self, text: str) -> list[str]:
        """Between tabs a lone quote is a word, unless it ends a line that makes at most one row with the next."""

        def quoted(found: re.Match[str]) -> str:
            if found["cell"]:
                return found[0]
            line_start = text.rfind("\n", 0, found.start()) + 1
            following = _NEXT_LINE.match(text, found.end())
            is_cell = following and text.count("\t", line_start, following.end()) < self.width > 1
            return '"' if is_cell else '""""'

        if self.header.dialect.separator == "\t" and '"' in text:
            text = _LONE_QUOTE.sub(quoted, text)
        return io.StringIO(text).readlines()

    def _is_step(self, line: int, row: list[str], needed: int, request: Request) -> bool:
        encoder, width = self.encoder, self.width
        if not "".join(row).strip():
            if not (request.empty_rows_are_steps and self.has_empty_steps) or len(row) < width:
                self.gap = self.gap or (line if self.has_begun else 0)
                return False
            encoder.note("rows of empty cells are steps with no observations", line)
        if width > 1 and row[0].startswith("# ") and not "".join(row[1:]):
            return False
        if self.gap and width == 1:
            problem = "a blank line in a one-column file could be a missing observation or a gap"
            raise encoder.error(f"{problem}; write ? there, or delete the line", self.gap)
        if self.gap and not (request.keys or encoder.options.wide):
            encoder.note("blank rows are skipped; only a `sequence` column separates sequences", self.gap)
        if (len(row) < needed and not encoder.options.wide) or "".join(row[width:]).strip():
            fix = f"write ? for a missing observation, and quote any {self.header.dialect.separator!r} in a cell"
            raise encoder.error(f"this row has {len(row)} cells, but the header has {width}; {fix}", line)
        if width > 1 and row[0].strip() in self.header.names[:2] and _is_header(self.header, row):
            problem = "the header stands here again; delete it, or give the joined files as separate DATA"
            raise encoder.error(problem, line)
        self.has_begun, self.gap = True, 0
        return True


def _is_untidy(text: str, separator: str, trailing: str) -> bool:
    """Whether it has padding, stray quotes or comments, which Arrow would take for parts of cells."""
    marks = [sign + "\n" for sign in trailing if sign in text]
    if separator == " ":
        marks += ["  ", " \n", "\n "]
    if "#" in text:
        marks.append("\n# ")
    if '"' in text:
        if text.count('"') % 2:
            return True
        marks += [f'{separator} "', '\n "', '  "']
        if separator == "\t":
            marks += ['\t"\t', '\n"\t', '\t"\n']
    lines = "\n" + text if marks else ""
    return any(mark in lines for mark in marks)


def _is_header(header: Header, row: Sequence[str]) -> bool:
    return [*filter(None, map(str.strip, row))] == [*filter(None, header.names)]


def _is_anywhere(header: Header, text: str) -> bool:
    return re.search(r"[^\w\n]+".join(re.escape(name) for name in header.names if name), text) is not None


class ParquetRows:
    """A row's number stands in for its line."""

    line, usual_decimal_mark = 0, "."

    def __init__(self, raw: IO[bytes], encoder: Encoder) -> None:
        from pyarrow import parquet

        self.encoder = encoder
        with self._reading():
            self.file = parquet.ParquetFile(raw if raw.seekable() else io.BytesIO(raw.read()))
            self.own_names = self.file.schema_arrow.names
        self.names = encoder.renamed(self.own_names)

    def blocks(self, request: Request) -> Iterator[Block]:
        line, names = 1, {c: self.own_names[c] for c in request.columns}
        with self._reading():
            for batch in self.file.iter_batches(PARQUET_ROWS, columns=[*names.values()], use_threads=False):
                columns = {c: _parquet_column(batch[name], c in request.labels) for c, name in names.items()}
                if len(batch):
                    yield Block(np.arange(line, line + len(batch)), columns)
                line += len(batch)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        from pyarrow import ArrowException

        try:
            yield
        except (ArrowException, OSError, KeyError) as error:
            raise self.encoder.error(f"cannot be read as Parquet ({error})") from None


def _parquet_column(array: Any, is_labels: bool) -> Column:
    from pyarrow import timestamp, types

    array = array.dictionary_decode() if types.is_dictionary(array.type) else array
    kind = array.type
    if types.is_date(kind):
        array = array.cast(timestamp("s"))
    elif types.is_time(kind):
        array = array.cast("string")
    elif types.is_float16(kind) or (types.is_integer(kind) and not is_labels):
        array = array.cast("float64", safe=False)
    if types.is_temporal(array.type) or types.is_floating(array.type):
        return _column(array)
    if types.is_primitive(array.type) or types.is_string(array.type) or types.is_large_string(array.type):
        return _column(array.dictionary_encode("encode"))
    return Cells.of(_texts(array))


def _texts(array: Any) -> list[str]:
    values = array.to_pylist()
    return values if array.type == "string" and not array.null_count else [text_of(value) for value in values]


def _column(array: Any) -> Column:
    """From the buffers: Arrow's own `to_numpy` imports pandas wherever it is installed, which takes half a second."""
    if hasattr(array, "indices"):
        return Cells(_texts(array.dictionary), np.asarray(np.from_dlpack(array.indices), np.int32))
    dtype = np.dtype(f"f{array.type.byte_width}")
    if hasattr(array.type, "unit"):
        dtype = np.dtype(f"{'M' if hasattr(array.type, 'tz') else 'm'}8[{array.type.unit}]")
    valid, buffer = array.buffers()
    rows = slice(array.offset, array.offset + len(array))
    values: Observations = np.frombuffer(buffer, dtype, rows.stop)[rows]
    if not array.null_count:
        return values
    is_valid = np.unpackbits(np.frombuffer(valid, np.uint8), bitorder="little")[rows]
    return np.where(is_valid, values, np.array(None, dtype))
