"""One source's mapping: from records in its shape to events in ours. Topics and files both use it."""

import dataclasses
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, compress, repeat
from typing import Any

import msgspec

from stream_rec.schema.events import BadRecord, Faults, Rejection, WireEvent
from stream_rec.settings import Settings
from stream_rec.settings.sources import FIELDS, Paths, SourceSettings
from stream_rec.sources.paths import ABSENT, Cells, filled, first_value, shape_of
from stream_rec.sources.presets import PRESETS, debezium
from stream_rec.sources.presets.preset import Ignored, Preset, Record

MAX_ELEMENTS = 10_000
IGNORED, MERGE = "\0ignored", "\0merge"  # in place of an event's name; no real name has a NUL


def listed_paths(paths: Paths) -> list[str]:
    return [paths] if isinstance(paths, str) else list(paths)


class SourceMapping:
    """`paths` has the places to look for each field, in order. The field's own name is always the last."""

    def __init__(self, source: SourceSettings, defaults: dict[str, list[str]]) -> None:
        self._preset = PRESETS[source.preset] if source.preset else Preset()
        self._of_changes = source.preset == "debezium"
        self.paths: dict[str, list[str]] = {}
        for field in FIELDS[source.target]:
            chosen = listed_paths(source.fields[field]) if field in source.fields else None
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


class EventMapping(SourceMapping):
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
