"""Catalogue entries from a file. Rows become wire objects, and `parse_item` alone judges them."""

import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import polars as pl

from stream_rec.schema.events import RECORD_ERRORS, BadRecord, Rejection
from stream_rec.schema.items import Item, parse_item
from stream_rec.sources.files.cells import as_ids, as_numbers, as_text
from stream_rec.sources.files.columns import ITEM_HEADERS, Layout
from stream_rec.sources.files.options import ReadOptions
from stream_rec.sources.files.table import BadRow, naming, read_table
from stream_rec.sources.files.times import as_times

_ALIASES = {
    "item_id": (*ITEM_HEADERS, "id"),
    "title": ("name", "movietitle productname itemname headline"),
    "description": ("summary overview synopsis",),
    "tags": ("genres categories keywords", "tag genre category"),
    "features": (),
    "embedding": ("vector",),
    "hidden": (),
    "expires_at": ("expires expiry",),
    "deleted": (),
}
_FEATURE_HEADER = re.compile(r"features?[.:_ ](.+)", re.IGNORECASE)
_TRUTH = dict.fromkeys(["true", "t", "yes", "y", "1", "1.0"], True)
_TRUTH |= dict.fromkeys(["false", "f", "no", "n", "0", "0.0"], False)


@dataclass(frozen=True)
class ItemFile:
    """`objects` are the valid rows in file order, each with only the fields that it gives."""

    objects: list[dict[str, Any]]
    rejections: list[BadRow]

    def catalogue(self) -> list[Item]:
        """The entries that these rows make of an empty catalogue."""
        items: dict[str, Item] = {}
        for change in map(parse_item, self.objects):
            items[change.item_id] = change.applied_to(items.get(change.item_id))
        return list(items.values())


def read_items(path: Path | str, options: ReadOptions | None = None) -> ItemFile:
    """Read a whole catalogue; `-` is standard input. Bad rows and files are treated as by `read_events`."""
    options = options or ReadOptions()
    layout = Layout(_ALIASES, ("item_id",), options.columns)
    with naming(path):
        table = read_table(path, layout, options)
        columns = table.fields(layout)
        ids, bad = as_ids(columns.pop("item_id"))
        fields = {name: _values(name, column, table.lines, options) for name, column in columns.items()}
        features = {
            named[1].lower(): _or_text(column, *as_numbers(column, table.lines))
            for header, column in zip(table.headers, table.columns, strict=True)
            if (named := _FEATURE_HEADER.fullmatch(header))
        }
    fields = {"item_id": ids.to_list()} | fields
    objects = []
    rejections = table.without(bad, "`item_id` must be text or an exact whole number").faults
    for row in (~bad).arg_true():
        item = {name: values[row] for name, values in fields.items() if values[row] is not None}
        try:
            if given := {name: values[row] for name, values in features.items() if values[row] is not None}:
                item["features"] = item.get("features", {}) | given
            if row == len(ids) - 1 and _is_totals(item):
                raise BadRecord(
                    "invalid", "this looks like a row of totals; if it is an item, give it a title"
                )
            parse_item(item)
            objects.append(item)
        except RECORD_ERRORS as error:
            _, code, reason, _ = Rejection.of(row, error)
            rejections.append(BadRow(int(table.lines[row]), code, reason, msgspec.json.encode(item)))
    return ItemFile(objects, sorted(rejections))


def _is_totals(item: dict[str, Any]) -> bool:
    return "title" not in item and item.get("item_id", "").lower() in ("total", "totals", "grand total")


def _values(name: str, column: pl.Series, lines: np.ndarray, options: ReadOptions) -> list[Any]:
    """A column in its wire form. A cell that has none stays as written, for `parse_item` to refuse."""
    if name == "expires_at":
        return _or_text(column, *as_times(column, lines, options))
    if name in ("title", "description"):
        return as_text(column).str.normalize("NFC").to_list()
    if name in ("hidden", "deleted"):
        return [cell and _TRUTH.get(cell.strip().lower(), cell) for cell in as_text(column)]
    read = {"tags": _tags, "features": _features, "embedding": _embedding}[name]
    return [read(_unpacked(cell)) for cell in column.to_list()]


def _or_text(column: pl.Series, values: pl.Series, unread: pl.Series) -> list[Any]:
    return [text if bad else value for value, bad, text in zip(values, unread, as_text(column), strict=True)]


def _unpacked(cell: Any) -> Any:
    """The array or object that a cell holds as JSON, or as pandas writes a list or dict; else the cell."""
    if isinstance(cell, str) and cell.startswith(("[", "{")):
        try:
            return msgspec.json.decode(cell if '"' in cell else cell.replace("'", '"'))
        except (msgspec.DecodeError, RecursionError):
            return cell
    return cell


def _tags(cell: Any) -> Any:
    if isinstance(cell, str):
        # macOS writes an accent as a character of its own, which would make a second tag of the same name.
        return [tag.strip() for tag in unicodedata.normalize("NFC", cell).split("|") if tag.strip()]
    return [cell] if isinstance(cell, int) else cell


def _features(cell: Any) -> Any:
    if isinstance(cell, dict):  # a Parquet struct has every row's names in every row
        return {name: value for name, value in cell.items() if value is not None}
    if isinstance(cell, str):
        pairs = [re.fullmatch(r"(.+)[:=]([^:=]+)", pair) for pair in cell.split("|")]
        if all(pairs):
            return {pair[1].strip(): _number(pair[2]) for pair in pairs if pair}
    return cell


def _embedding(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    numbers = cell.strip("[] \n")
    separator = r"\s*[|;]\s*|,?\s+" if re.search(r"[|;\s]", numbers) else ","
    return [_number(number) for number in re.split(separator, numbers)]


def _number(text: str) -> float | str:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return text
