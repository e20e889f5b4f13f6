"""Catalogue entries from files. Rows become wire objects, and `parse_item` alone judges them."""

from dataclasses import dataclass
from itertools import islice
from typing import Any

from stream_rec.errors import StreamRecError
from stream_rec.schema.events import RECORD_ERRORS, Rejection
from stream_rec.schema.items import Item, parse_item
from stream_rec.settings import Settings
from stream_rec.sources.entry_mapping import EntryMapping
from stream_rec.sources.files.columns import ITEM_HEADERS, MORE_ITEM_HEADERS, Layout
from stream_rec.sources.files.formats import read_tables
from stream_rec.sources.files.inputs import Paths, opened
from stream_rec.sources.files.item_columns import ATTRIBUTE_PREFIX, ItemColumns
from stream_rec.sources.files.options import ReadOptions
from stream_rec.sources.files.packed import Packed
from stream_rec.sources.files.rejected import RejectedRows
from stream_rec.sources.files.table import BadRow, ObjectTable, Table, joined
from stream_rec.sources.files.usage import Usage
from stream_rec.sources.headers import plain

MAX_ROWS = 5_000_000  # of one load, which is held in memory

ALIASES = {
    "item_id": (ITEM_HEADERS[0], f"{ITEM_HEADERS[1]} id", MORE_ITEM_HEADERS),
    "title": ("name", "movietitle productname itemname headline", "booktitle producttitle"),
    "description": ("summary overview synopsis", "abstract bodyhtml"),
    "tags": ("genres categories keywords", "tag genre category", "class"),
    "features": (),
    "embedding": ("vector",),
    "hidden": (),
    "visible": (),
    "published_at": ("publishat publishedon availablefrom",),
    "expires_at": ("expires expiry",),
    "deleted": ("isdeleted",),
    "attributes": (),
}


@dataclass(frozen=True)
class ItemFile:
    """`objects` are the valid rows in file order, each with only the fields that it gives."""

    objects: Packed[dict[str, Any]]
    rejected: RejectedRows
    usages: dict[Usage, str]  # each with the first file that has it
    not_found: list[str]  # of the columns to leave: a misspelt one would be published as an attribute

    @property
    def rejections(self) -> list[BadRow]:
        return list(self.rejected)

    def catalogue(self) -> list[Item]:
        """The entries that these rows make of an empty catalogue."""
        items: dict[str, Item] = {}
        for change in map(parse_item, self.objects):
            items[change.item_id] = change.applied_to(items.get(change.item_id))
        return list(items.values())


def read_items(
    paths: Paths, options: ReadOptions | None = None, settings: Settings | None = None, preview: bool = False
) -> ItemFile:
    """Read a whole catalogue, or for a `preview` its start. Bad rows and files are treated as in a log."""
    options = options or ReadOptions()
    source = options.source_for(settings or Settings(), "items")
    mapping = (
        EntryMapping(source, options.leave) if source.preset or source.fields or source.attributes else None
    )
    chosen = {
        field: header for field, header in options.columns.items() if not field.startswith(ATTRIBUTE_PREFIX)
    }
    layout = Layout(ALIASES, ("item_id",), {} if mapping else chosen, left=options.leave)
    most, count = 1 if preview else None, 0
    with opened(paths) as inputs:
        read = ItemFile(Packed(), RejectedRows([one.name for one in inputs[:most]]), {}, list(options.leave))
        for number, one in enumerate(inputs[:most]):
            with one.naming():
                tables = []
                for table in islice(read_tables(one, Layout({}, ()) if mapping else layout, options), most):
                    tables.append(table)
                    if (count := count + len(table) + len(table.faults)) > MAX_ROWS:
                        raise StreamRecError(f"a catalogue may have {MAX_ROWS:,} rows at a time. Split it.")
                table = joined(tables)
                seen = set(map(plain, table.headers))
                if mapping:
                    table = _mapped(table, mapping, set(map(plain, options.leave)), seen)
                read.not_found[:] = [header for header in read.not_found if plain(header) not in seen]
                columns = ItemColumns(table, layout, options, mapping)
                read.usages.setdefault(columns.usage, one.name)
                faults = list(table.faults)
                read.objects.extend(columns.rows(faults))
                read.rejected.add(number, faults)
    return read


def _mapped(table: Table, mapping: EntryMapping, left: set[str], seen: set[str]) -> Table:
    """Attributes whose plain names are in `left` are dropped, and those names added to `seen`."""
    rows, lines, faults = [], [], table.faults
    records = table.records()
    if advice := mapping.doubtful_flags(records):
        raise StreamRecError(advice[0])
    for line, record in zip(table.lines.tolist(), records, strict=True):
        try:
            entry = mapping.entry(record)
            if left and type(attributes := entry.get("attributes")) is dict:
                seen |= left & set(map(plain, attributes))
                entry["attributes"] = {name: v for name, v in attributes.items() if plain(name) not in left}
            if table.is_text:  # so that each attribute is a column, whose kind all of its cells decide
                entry |= {ATTRIBUTE_PREFIX + name: cell for name, cell in entry.pop("attributes", {}).items()}
            rows.append(entry)
            lines.append(line)
        except RECORD_ERRORS as error:
            faults.append(BadRow(line, *Rejection.of(line, error)[1:3]))
    mapped = ObjectTable(rows, lines, faults)
    mapped.is_text = table.is_text
    return mapped
