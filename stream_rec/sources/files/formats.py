"""Any supported file as tables of bounded size. The format is told from the content, so pipes work too."""

import codecs
import io
import re
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import PurePath
from typing import Any

import msgspec
import polars as pl

from stream_rec.errors import StreamRecError
from stream_rec.schema.events import RECORD_ERRORS
from stream_rec.sources.files.columns import Layout
from stream_rec.sources.files.delimited import read_delimited
from stream_rec.sources.files.inputs import Input
from stream_rec.sources.files.options import ReadOptions
from stream_rec.sources.files.parquet import PARQUET_MARK, read_parquet
from stream_rec.sources.files.table import ColumnTable, ObjectTable, Table, unusable
from stream_rec.sources.files.workbook import read_workbook
from stream_rec.sources.presets import snowplow

BLOCK_BYTES = 4 * 2**20
MAX_LINE_CHARACTERS = 16 * 2**20
MAX_JSON_ARRAY_BYTES = 256 * 2**20

_JSON_LINES = re.compile(r"\s*\{")
_JSON_ARRAY = re.compile(r"\s*\[\s*[{\]]")


def read_tables(one: Input, layout: Layout, options: ReadOptions) -> Iterator[Table]:
    """At least one table. `layout` helps to find the header row."""
    for table in _tables(one, layout, options):
        extra = {key: text for key, text in one.constants.items() if key not in table.headers}
        if not extra:
            yield table
        elif isinstance(table, ColumnTable):
            frame = table.frame.with_columns(pl.lit(text).alias(f"={key}") for key, text in extra.items())
            yield ColumnTable([*table.headers, *extra], frame, table.lines, table.faults, table.is_text)
        else:
            yield ObjectTable([extra | row for row in table.records()], table.lines.tolist(), table.faults)


def _tables(one: Input, layout: Layout, options: ReadOptions) -> Iterator[Table]:
    if one.head().startswith(PARQUET_MARK):
        return read_parquet(one)
    if one.is_workbook:
        return read_workbook(one, layout, options)
    blocks = _blocks(one, options.encoding)
    first = next(blocks, "")
    blocks = chain([first], blocks)
    if _JSON_ARRAY.match(first):
        return _json_array(blocks)
    if _JSON_LINES.match(first) or {".jsonl", ".ndjson"} & set(PurePath(one.name.lower()).suffixes[-2:]):
        return _object_lines(blocks, msgspec.json.Decoder(dict[str, Any]).decode, "one JSON object")
    if snowplow.is_line(line := first.partition("\n")[0].encode()) and re.search(
        rb"\t\d{4}-\d\d-\d\d ", line
    ):
        return _object_lines(blocks, lambda line: snowplow.read_line(line.encode()), "a Snowplow event")
    return read_delimited(blocks, layout, options)


def _blocks(one: Input, encoding: str) -> Iterator[str]:
    """The text in runs of whole lines, or of any length for a JSON array."""
    try:
        "".encode(encoding)
        decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), translate=True)
    except LookupError as error:
        raise StreamRecError(f"--encoding {encoding!r} is not a known encoding.") from error
    line, rest, is_first = 1, "", True
    with one.open() as stream:
        while True:
            data = stream.read(BLOCK_BYTES)
            try:
                text = rest + decoder.decode(data, final=not data)
            except UnicodeError as error:
                line += data.count(b"\n", 0, getattr(error, "start", 0))
                raise StreamRecError(
                    f"line {line} is not valid {encoding}. Save the file as UTF-8, "
                    "or give its --encoding, such as cp1252 or utf-16."
                ) from error
            if is_first:
                text, is_first = text.removeprefix("\ufeff"), False
                is_array = _JSON_ARRAY.match(text)
            if not data:
                yield from [f"{text}\n"] if text else []
                return
            end = len(text) if is_array else text.rfind("\n") + 1
            if end:
                yield text[:end]
            line, rest = line + text.count("\n"), text[end:]
            if len(rest) > MAX_LINE_CHARACTERS:
                raise StreamRecError(f"line {line} has more than {MAX_LINE_CHARACTERS:,} characters.")


def _json_array(blocks: Iterator[str]) -> Iterator[Table]:
    data = bytearray()
    for block in blocks:
        data += block.encode()
        if len(data) > MAX_JSON_ARRAY_BYTES:
            raise StreamRecError(
                f"a JSON array may have {MAX_JSON_ARRAY_BYTES >> 20} MiB, since it is read at once. "
                "Write one object a line, as `jq -c '.[]'` does."
            )
    try:
        rows = msgspec.json.decode(data, type=list[dict[str, Any]])
    except (msgspec.DecodeError, RecursionError) as error:
        raise StreamRecError(f"not a JSON array of objects: {error}.") from error
    if not rows:
        raise StreamRecError("the file is empty.")
    yield ObjectTable(rows, range(1, len(rows) + 1))


def _object_lines(blocks: Iterator[str], decode: Callable[[str], Any], expected: str) -> Iterator[Table]:
    first_line, has_rows = 1, False
    for block in blocks:
        rows, lines, faults = [], [], []
        for number, line in enumerate([] if block.isspace() else block.split("\n"), first_line):
            try:
                if line and not line.isspace():
                    rows.append(decode(line))
                    lines.append(number)
            except RECORD_ERRORS as error:
                faults.append(unusable(number, f"the line is not {expected}: {error}", line))
        first_line += block.count("\n")
        if not rows and not has_rows:
            raise StreamRecError(
                f"line {faults[0].line}: {faults[0].reason}." if faults else "the file is empty."
            )
        has_rows = True
        yield ObjectTable(rows, lines, faults)
