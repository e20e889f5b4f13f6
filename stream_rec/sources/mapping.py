"""One source's mapping: from a record in its shape to objects in ours. Topics and files both use it."""

import dataclasses
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, compress, repeat
from typing import Any

import msgspec

from stream_rec.schema.attributes import parse_attribute
from stream_rec.schema.events import RECORD_ERRORS, BadRecord, Faults, Rejection, WireEvent
from stream_rec.settings import Settings
from stream_rec.settings.sources import FIELDS, Paths, SourceSettings
from stream_rec.sources.flags import field_named, flag_of, said
from stream_rec.sources.paths import ABSENT, Cells, filled, first_value, shape_of
from stream_rec.sources.presets import PRESETS, debezium
from stream_rec.sources.presets.preset import Ignored, Preset, Record

MAX_ELEMENTS = 10_000
IGNORED, MERGE = "\0ignored", "\0merge"  # in place of an event's name; no real name has a NUL

_ITEM_TIMES = ("published_at", "expires_at")
# Keys of a user's record that become attributes only if the source names them.
_PRIVATE = re.compile(
    r"passw|pwd|secret|token|hash|salt|key$|mail|phone|mobile|address|street|name$|birth|ssn|iban|card|(\b|_)ip(\b|_)",
    re.IGNORECASE,
)


def _listed(paths: Paths) -> list[str]:
    return [paths] if isinstance(paths, str) else list(paths)


class _Mapping:
    """`paths` has the places to look for each field, in order. The field's own name is always the last."""

    def __init__(self, source: SourceSettings, defaults: dict[str, list[str]]) -> None:
        self._preset = PRESETS[source.preset] if source.preset else Preset()
        self._of_changes = source.preset == "debezium"
        self.paths: dict[str, list[str]] = {}
        for field in FIELDS[source.target]:
            chosen = _listed(source.fields[field]) if field in source.fields else None
            usual = [*self._preset.fields.get(field, ()), *defaults.get(field, ())]
            self.paths[field] = list(dict.fromkeys([*(chosen or usual), field]))

    def _unwrapped(self, record: Any) -> Record:
        if type(record) is not dict:
            raise BadRecord("invalid", "the record is not an object")
        return self._preset.unwrap(record) if self._preset.unwrap else record


@dataclass
class MappedEvents:
    """The events of some records. Each of the first three holds a list with an entry for each event."""

    positions: list[int]  # of their records
    records: list[Record]  # those records, each with its element laid over it
    fields: dict[str, list[Any]]  # ours, with None for no value. One that no event has may be left out
    rejections: list[Rejection]  # of the records that could not be mapped, and of those that are ignored
    merging: list[tuple[Rejection, Record]] = dataclasses.field(default_factory=list)  # ignored, too

    def objects(self) -> Iterator[Record]:
        """Each event as its record's keys, with our fields laid over them."""
        return map(self._object, range(len(self.records)))

    def pass_over(self, rows: dict[int, tuple[str, bool]], uncounted: set[int]) -> None:
        """Take these events out, given why and whether each is a merge."""
        users = self.fields.get("user_id")
        for row, (reason, merges) in rows.items():
            if row not in uncounted:
                user = users[row] if users else None
                named = str(user) if type(user) in (str, int) and user != "" else None
                rejection = Rejection(self.positions[row], "ignored", reason, named)
                if merges:
                    self.merging.append((rejection, self._object(row)))
                else:
                    self.rejections.append(rejection)
        kept = [row not in rows for row in range(len(self.records))]
        columns: list[list[Any]] = [self.positions, self.records, *self.fields.values()]
        for column in columns:
            column[:] = compress(column, kept)

    def _object(self, row: int) -> Record:
        ours = {field: cells[row] for field, cells in self.fields.items() if cells[row] is not None}
        return self.records[row] | ours


class EventMapping(_Mapping):
    def __init__(self, source: SourceSettings, settings: Settings) -> None:
        defaults: dict[str, list[str]] = {field: [path] for field, path in settings.events.fields.items()}
        if source.preset == "debezium":
            defaults.setdefault("timestamp", ["timestamp", "created_at", "__source_ts_ms"])
        super().__init__(source, defaults)
        preset = self._preset
        self.each = source.each or preset.each
        self._default_event = source.event
        users_own = {name.lower() for name in (*settings.events.names, *settings.signals.own_events)}
        layers = (
            {theirs: ours for theirs, ours in preset.names.items() if theirs.lower() not in users_own},
            dict.fromkeys((name for name in preset.ignore if name.lower() not in users_own), IGNORED)
            if source.ignore is None
            else {},
            source.names,
            dict.fromkeys(source.ignore or (), IGNORED),
            dict.fromkeys(preset.merge_on if source.merge_on is None else source.merge_on, MERGE),
        )
        self._names = {theirs.lower(): ours for layer in layers for theirs, ours in layer.items()}

    def name(self, theirs: str) -> str | None:
        """Our name for an event, IGNORED or MERGE, if the source or its preset lists it."""
        return self._names.get(theirs.strip().lower())

    @property
    def shape(self) -> Any:
        """The type as which to decode a record, which leaves out what `events` does not read."""
        if self._preset.unwrap:
            return Any
        return shape_of([*chain(*self.paths.values()), *filter(None, [self.each])])

    def events(self, sources: Sequence[Any], decode: Callable[[Any], Any] | None = None) -> MappedEvents:
        """Map records, or what `decode` makes records of. It may raise one of `RECORD_ERRORS`."""
        faults, positions = Faults(), list(range(len(sources)))
        records = faults.each(decode, sources, blank=None) if decode else list(sources)
        if self._preset.unwrap or set(map(type, records)) != {dict}:
            records = faults.each(self._of_events, records, blank=None)
        cells, arrays = Cells(records), None
        if self.each and (found := cells.first_values([self.each])):
            arrays = faults.each(self._elements, found, blank=())
        bare_items, orders = dict[int, Any](), list[tuple[Record, range]]()
        if faults or arrays:
            rows, kept = list[Record](), list[int]()
            for position, record, elements in zip(positions, records, arrays or repeat(()), strict=False):
                if position in faults:
                    continue
                if len(elements):
                    orders.append((record, range(len(rows), len(rows) + len(elements))))
                for element in elements or [None]:
                    if type(element) is not dict and element is not None:
                        bare_items[len(rows)] = element
                    rows.append(record | element if type(element) is dict else record)
                    kept.append(position)
            cells, positions = Cells(rows), kept
        events = MappedEvents(positions, cells.values, self._fields(cells), list(faults.values()))
        for row, item in bare_items.items():
            events.fields["item_id"][row] = item
        passed = self._name(events)
        for record, span in orders:
            self._tell_apart(record, span, events.fields.get("event_id"))
        if passed:
            # A record of which nothing is used counts once, however many elements it has.
            repeats = {row for _, span in orders if all(map(passed.__contains__, span)) for row in span[1:]}
            events.pass_over(passed, repeats)
            for _, merge in events.merging:
                anonymous = first_value(merge, self.paths["anonymous_id"])
                merge["anonymous_id"] = None if anonymous is ABSENT else anonymous
        return events

    def _of_events(self, record: Any) -> Record:
        record = self._unwrapped(record)
        if self._of_changes and record[debezium.DELETED]:
            raise Ignored("a deleted row")
        return record

    def _elements(self, found: Any) -> Sequence[Any]:
        if found is None:
            return ()
        if type(found) is str:  # a cell of a table
            found = msgspec.json.decode(found) if found.startswith("[") else re.findall(r"[^\s|,;]+", found)
        if type(found) is not list:
            return [found]
        if len(found) > MAX_ELEMENTS:
            raise BadRecord("too_large", f"`{self.each}` has more than {MAX_ELEMENTS:,} elements")
        return found

    def _fields(self, cells: Cells) -> dict[str, list[Any]]:
        fields = {field: [None] * len(cells.values) for field in ("item_id", "event")}
        for field in WireEvent.__struct_fields__:
            found = cells.first_values(self.paths[field])
            if found and (own := cells.at(field)) and None in found:  # empty text there is not "no value"
                found = filled(found, own)
            if found:
                fields[field] = found
        return fields

    def _name(self, events: MappedEvents) -> dict[int, tuple[str, bool]]:
        """Give the events our names. Returns the rows to pass over, each with why and whether it merges."""
        theirs, items = events.fields["event"], events.fields["item_id"]
        if set(map(type, theirs)) != {str} or not all(theirs):
            theirs = [str(name) if type(name) is int else name or self._default_event for name in theirs]
            listed = {name: self.name(name) for name in {name for name in theirs if type(name) is str}}
            events.fields["event"] = [(type(name) is str and listed[name]) or name for name in theirs]
        else:
            listed = {name: self.name(name) for name in set(theirs)}
            events.fields["event"] = list(map({name: to or name for name, to in listed.items()}.get, theirs))
        passed, needs_items = dict[int, tuple[str, bool]](), self._preset.ignores_itemless and not all(items)
        if not needs_items and {IGNORED, MERGE}.isdisjoint(listed.values()):
            return passed
        for row, their_name in enumerate(theirs):
            name = listed[their_name] if type(their_name) is str else None
            if name is IGNORED or name is MERGE:
                passed[row] = f"the event is {their_name!r}", name is MERGE
            elif name is None and needs_items and items[row] in (None, ""):
                passed[row] = f"the event {their_name!r:.80} names no item", False
        return passed

    def _tell_apart(self, record: Record, rows: range, event_ids: list[Any] | None) -> None:
        """Elements that share their record's id would all but the first be taken for duplicates."""
        if event_ids and type(shared := first_value(record, self.paths["event_id"])) in (str, int):
            for number, row in enumerate(rows):
                if event_ids[row] == shared:
                    event_ids[row] = f"{shared}#{number}"


class EntryMapping(_Mapping):
    """For items and users, whose records set the fields that they have."""

    def __init__(self, source: SourceSettings, left: Iterable[str] = ()) -> None:
        """`left` are keys that hide nothing, whatever their names suggest."""
        self.id_field = "item_id" if source.target == "items" else "user_id"
        is_a_row = source.preset in (None, "debezium")  # in any other envelope, `id` is the message's
        usual = {"item_id": ["item_id", "id", "product_id"], "user_id": ["user_id", "id"]}
        if source.target == "items":
            usual["deleted"] = ["deleted", "is_deleted", "isDeleted"]
        super().__init__(source, usual if is_a_row else {})
        self._of_users = source.target == "users"
        self._attributes = source.attributes and {name: _listed(at) for name, at in source.attributes.items()}
        self._flag_paths = {path: f for f in ("hidden", "visible") for path in self.paths.get(f, ())}
        self._named = set(chain(left, *self.paths.values(), *(self._attributes or {}).values()))

    def entry(self, record: Any) -> Record:
        """An object with our field names. Raises one of `RECORD_ERRORS`."""
        record = self._unwrapped(record)
        found = ((field, first_value(record, paths)) for field, paths in self.paths.items())
        entry = {field: value for field, value in found if value is not ABSENT}
        if self._of_changes and record[debezium.DELETED]:
            if entry.get(self.id_field) is None:
                raise BadRecord(
                    "invalid",
                    f"the deletion has no `{self.id_field}`: map it to the table's key, "
                    "or have the database log whole rows (REPLICA IDENTITY FULL)",
                )
            return {self.id_field: entry[self.id_field], "timestamp": entry.get("timestamp"), "deleted": True}
        if self._of_changes:
            entry["deleted"] = entry.get("deleted") or False
            entry |= {field: debezium.as_time(entry[field]) for field in _ITEM_TIMES if field in entry}
        if entry.get("deleted"):
            entry["deleted"] = said(entry["deleted"], "deleted")
        if not self._of_users and (hiding := list(self._hiding(record))):
            entry["hidden"] = any(hiding)
        entry.pop("visible", None)
        given = entry.get("attributes") or {}
        if type(given) is dict and (attributes := self._attributes_of(record)):
            entry["attributes"] = attributes | given
        return entry

    def doubtful_flags(self, records: Iterable[Any]) -> list[str]:
        """Advice on each key that is named like a flag, and has both known words and others."""
        cells = defaultdict[tuple[str, str], list[Any]](list)
        for record in records:
            with suppress(*RECORD_ERRORS):
                for path, name, cell in self._unnamed_flags(self._unwrapped(record)):
                    cells[path, name].append(cell)
        flags = ((path, flag_of(name, own)) for (path, name), own in cells.items())
        return [
            f"`{path}` may hide items, but not all of its values are understood. "
            f"Name it as `{flag.field}` in `fields` to use it, or in `attributes` if it hides nothing."
            for path, flag in flags
            if flag and not flag.is_clear
        ]

    def _hiding(self, record: Record) -> Iterator[bool]:
        """For each flag that the record has, whether it hides the item."""
        for path, field in self._flag_paths.items():
            if (cell := first_value(record, [path])) is not None and cell is not ABSENT:
                if type(truth := said(cell, field)) is not bool:
                    raise BadRecord(
                        "invalid", f"`{path}` is {cell!r:.60}, which is no known word for `{field}`"
                    )
                yield truth == (field == "hidden")
        for _, name, cell in self._unnamed_flags(record):
            if (flag := flag_of(name, [cell])) and flag.is_clear:
                yield said(cell, flag.field) == (flag.field == "hidden")

    def _unnamed_flags(self, record: Record) -> Iterator[tuple[str, str, Any]]:
        """The `_own_keys` that are named like flags, and that the source does not use for anything."""
        return (key for key in self._own_keys(record) if field_named(key[1]) and key[0] not in self._named)

    def _own_keys(self, record: Record) -> list[tuple[str, str, Any]]:
        """The path, name and value of each key of the item or user itself, outside any envelope."""
        under = self._preset.attributes_under
        keys, prefix = (record.get(under), f"{under}.") if under else (record, "")
        pairs = keys.items() if type(keys) is dict else ()
        return [(prefix + name, name, value) for name, value in pairs if type(name) is str]

    def _attributes_of(self, record: Record) -> Record:
        if self._attributes is not None:
            found = ((name, first_value(record, paths)) for name, paths in self._attributes.items())
            return {name: value for name, value in found if value is not ABSENT}
        taken = {self._path_read(record, paths) for paths in self.paths.values()} | self._flag_paths.keys()
        return {
            name: value
            for path, name, value in self._own_keys(record)
            if path not in taken
            and is_attribute(name, value)
            and not (self._of_users and _PRIVATE.search(name))
        }

    @staticmethod
    def _path_read(record: Record, paths: list[str]) -> str | None:
        return next((path for path in paths if first_value(record, [path]) is not ABSENT), None)


def is_attribute(name: Any, value: Any) -> bool:
    """Whether a key that no mapping names can be kept. One that cannot costs its record nothing."""
    if type(name) is not str or not 0 < len(name) <= 64 or name.startswith("__"):
        return False
    try:
        parse_attribute(name, value)
    except BadRecord:
        return False
    return True
