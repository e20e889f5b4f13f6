"""One catalogue file's columns, each as a field, a feature or an attribute."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import repeat
from typing import Any

import polars as pl

from stream_rec.errors import StreamRecError
from stream_rec.schema.attributes import MAX_ATTRIBUTES
from stream_rec.schema.events import RECORD_ERRORS, BadRecord, Rejection
from stream_rec.schema.items import parse_item
from stream_rec.sources.entry_mapping import EntryMapping, is_attribute
from stream_rec.sources.files import item_cells
from stream_rec.sources.files.cells import as_ids, as_numbers, as_text, number_clues
from stream_rec.sources.files.columns import Layout
from stream_rec.sources.files.options import ReadOptions
from stream_rec.sources.files.packed import Packed
from stream_rec.sources.files.questions import use_or_leave
from stream_rec.sources.files.survey import Signs, has_path, matched
from stream_rec.sources.files.table import BadRow, Table
from stream_rec.sources.files.times import as_times
from stream_rec.sources.files.usage import Usage
from stream_rec.sources.flags import field_named, flag_of
from stream_rec.sources.headers import TYPE_SUFFIX, plain

_FEATURE_HEADER = re.compile(r"features?[.:_ ](.+)", re.IGNORECASE)
_GONE_AT = re.compile(
    r"(deleted|removed|archived|unpublished)(at|on)|(valid|available)(until|to)|expir.*(date|on)"
)
ATTRIBUTE_PREFIX = "attributes."


class ItemColumns:
    """Raises StreamRecError where the user must decide. `usage` says what became of each column."""

    def __init__(
        self, table: Table, layout: Layout, options: ReadOptions, mapping: EntryMapping | None
    ) -> None:
        self._table, self._options = table, options
        self._used: list[tuple[str, str]] = []
        self._problems: dict[int, str] = {}  # by row
        self._fields: dict[str, Packed[Any]] = {}
        named = {
            f.removeprefix(ATTRIBUTE_PREFIX): h
            for f, h in options.columns.items()
            if f.startswith(ATTRIBUTE_PREFIX)
        }
        self._read_fields(replace(layout, left=[*layout.left, *named.values()]))
        taken = {
            plain(header) for header in (*options.leave, *named.values(), *(h for _, h in self._used), "")
        }
        others = [header for header in table.headers if plain(header) not in taken]
        self._features = {
            found[1].lower(): self._numbers(f"features.{found[1].lower()}", header)
            for header in others
            if (found := _FEATURE_HEADER.fullmatch(header))
        }
        others = [h for h in others if not _FEATURE_HEADER.fullmatch(h) and not self._read_flag(h)]
        self._attributes = self._read_attributes(named, others)
        read = {plain(header) for _, header in self._used}
        if mapping:
            self._used = [(f, " or ".join(mapping.paths.get(f, [])[:-1]) or h) for f, h in self._used]
        self.usage = Usage(tuple(self._used), tuple(h for h in table.headers if h and plain(h) not in read))

    def _read_fields(self, layout: Layout) -> None:
        table, lines = self._table, self._table.lines
        headers = [
            *table.headers,
            *(path for path in layout.chosen.values() if "." in path and has_path(table, path)),
        ]
        if not len(table):
            return
        for field in ("features", "attributes"):  # shops use both words for lists of selling points
            for header in next(iter(layout.groups(field, headers)), []):
                given = [cell for cell in map(item_cells.features, table.column(header).to_list()) if cell]
                if field not in layout.chosen and not any(isinstance(cell, dict) for cell in given):
                    headers.remove(header)
        for field, header in matched(layout, headers, table.records(100)).items():
            column = table.column(header)
            self._used.append((field, header))
            if field == "item_id":
                ids, bad = as_ids(column, self._options.keep_ids)
                self._problems |= dict.fromkeys(
                    bad.arg_true(), "`item_id` must be text or an exact whole number"
                )
                self._fields[field] = Packed(ids)
            elif field in ("published_at", "expires_at"):
                times, bad = as_times(item_cells.years_as_dates(column), lines, self._options)
                self._fields[field] = self._checked(header, column, times, bad, "a time")
            elif field in ("title", "description"):
                self._fields[field] = Packed(item_cells.texts(column))
            elif field in ("hidden", "visible"):
                self._hide(column, field)
            elif field == "deleted":
                self._fields[field] = Packed(item_cells.flags(column, field))
            elif field == "tags":
                self._read_tags([header, *(g[0] for g in layout.groups(field, headers)[1:] if len(g) == 1)])
            else:
                read = {"features": item_cells.features, "embedding": item_cells.embedding}
                self._fields[field] = Packed(map(read.get(field, item_cells.unpacked), column.to_list()))

    def _read_tags(self, headers: list[str]) -> None:
        """A row with nothing in the first column takes its tags from the next."""
        tags = item_cells.tags(self._table.column(headers[0]), headers[0])
        for header in headers[1:]:
            others = item_cells.tags(self._table.column(header), header)
            if rows := [row for row, cell in enumerate(others) if cell and not tags[row]]:
                self._used.append(("tags", header))
                for row in rows:
                    tags[row] = others[row]
        self._fields["tags"] = Packed(tags)

    def _hide(self, column: pl.Series, field: str) -> None:
        """An item is hidden if any column says so."""
        cells = item_cells.flags(column, field)
        said = [not cell if field == "visible" and isinstance(cell, bool) else cell for cell in cells]
        before = self._fields.get("hidden", said)
        self._fields["hidden"] = Packed(
            old if old or new is None else new for old, new in zip(before, said, strict=True)
        )

    def _read_flag(self, header: str) -> bool:
        """Use a column that says whether items are shown, or ask about one that may. True if it is used."""
        if _GONE_AT.fullmatch(plain(header)):
            is_filled = (as_text(self._table.column(header)).str.strip_chars() != "").any()
            if is_filled and "expires_at" not in self._fields:
                raise StreamRecError(use_or_leave(header, "expires_at", "may say when items go out of lists"))
        if not field_named(header):
            return False
        column = self._table.column(header)
        if not (flag := flag_of(header, as_text(column).unique())):
            return False
        if not flag.is_clear:
            raise StreamRecError(use_or_leave(header, flag.field, "may hide items"))
        self._used.append((flag.field, header))
        self._hide(column, flag.field)
        return True

    def _numbers(self, field: str, header: str) -> Packed[Any]:
        self._used.append((field, header))
        column = self._table.column(header)
        return self._checked(header, column, *self._read_numbers(column), "a number")

    def _read_numbers(self, column: pl.Series) -> tuple[pl.Series, pl.Series]:
        own = Signs()
        own.learn(column, self._table.lines, number_clues)
        return own.or_those_of([self._number_clues]).read(column, self._table.lines, as_numbers)

    @cached_property
    def _number_clues(self) -> Signs:
        """From the columns of a text file that hold nothing but numbers."""
        clues, table = Signs(), self._table
        for column in (as_text(table.column(header)) for header in table.headers if table.is_text):
            if column.str.contains(r"^[+-]?\d{1,3}([.,]?\d{3})*([.,]\d+)?$").all():
                clues.learn(column, table.lines, number_clues)
        return clues

    def _checked(
        self, header: str, column: pl.Series, values: pl.Series, bad: pl.Series, kind: str
    ) -> Packed[Any]:
        for row, text in zip(bad.arg_true(), as_text(column.filter(bad)), strict=True):
            self._problems.setdefault(row, f"{text!r:.60} in the column {header!r} is not {kind}")
        return Packed(values)

    def _read_attributes(self, named: dict[str, str], others: list[str]) -> Packed[dict[str, Any]]:
        """Each row's. A cell that no attribute can hold is left, and costs its row nothing."""
        table, by_plain = self._table, {plain(header): header for header in self._table.headers}
        if missing := [header for header in named.values() if plain(header) not in by_plain]:
            raise StreamRecError(f"there is no column {missing[0]!r}, which --column names.")
        names = {by_plain[plain(header)]: name for name, header in named.items()}
        names |= {header: _attribute_name(header) if table.is_text else header for header in others}
        kinds: dict[str, str] = {}
        kept: set[str] = set()

        def as_attributes(cells: Iterable[tuple[str, Any]]) -> dict[str, Any]:
            row: dict[str, Any] = {}
            for header, value in cells:
                if value is not None and len(row) < MAX_ATTRIBUTES and is_attribute(names[header], value):
                    row[names[header]] = value
                    kept.add(header)
            return row

        def read_column(header: str) -> Packed[Any]:
            column = as_text(table.column(header))
            values, kind = item_cells.dates(column, table.lines, self._options) or item_cells.attributes(
                column, self._read_numbers
            )
            kinds[header] = f" ({kind})"
            return Packed(values)

        cells: Iterable[Iterable[tuple[str, Any]]]
        if table.is_text or not names:
            cells = (row.items() for row in _by_row({h: read_column(h) for h in names}, len(table)))
        else:  # row by row: objects may have thousands of keys between them, and a few each
            cells = (
                [(h, item_cells.typed_attribute(cell)) for h, cell in record.items() if h in names]
                for record in table.each_record()
            )
        rows = Packed(map(as_attributes, cells))
        self._used += [(f"{ATTRIBUTE_PREFIX}{names[h]}{kinds.get(h, '')}", h) for h in names if h in kept]
        return rows

    def rows(self, faults: list[BadRow]) -> Iterator[dict[str, Any]]:
        """The valid rows as wire objects. The others are added to `faults`."""
        fields, features = (_by_row(columns, len(self._table)) for columns in (self._fields, self._features))
        parts = zip(self._table.lines.tolist(), fields, features, self._attributes, strict=True)
        for row, (line, item, given, attributes) in enumerate(parts):
            try:
                if row in self._problems:
                    raise BadRecord("bad_value", self._problems[row])
                if given:
                    item["features"] = item.get("features", {}) | given
                if attributes:
                    item["attributes"] = attributes | item.get("attributes", {})
                if row == len(self._table) - 1 and _is_totals(item):
                    raise BadRecord(
                        "invalid", "this looks like a row of totals; if it is an item, give it a title"
                    )
                parse_item(item)
            except RECORD_ERRORS as error:
                faults.append(BadRow(line, *Rejection.of(row, error)[1:3]))
            else:
                yield item


def _by_row(columns: Mapping[str, Packed[Any]], rows: int) -> Iterator[dict[str, Any]]:
    """Each row's cells by the names of their columns, without the empty ones."""
    for cells in zip(*columns.values(), strict=True) if columns else repeat((), rows):
        yield {name: cell for name, cell in zip(columns, cells, strict=True) if cell is not None}


def _attribute_name(header: str) -> str:
    """`Unit Price` is `unit_price`, which a condition can name."""
    return re.sub(r"\W+", "_", TYPE_SUFFIX.sub("", header).removeprefix(ATTRIBUTE_PREFIX).lower()).strip("_")


def _is_totals(item: dict[str, Any]) -> bool:
    return "title" not in item and item.get("item_id", "").lower() in ("total", "totals", "grand total")
