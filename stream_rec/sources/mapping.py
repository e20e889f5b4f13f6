"""One source's mapping: from a record in its shape to objects in ours. Topics and files both use it."""

import re
from typing import Any

import msgspec

from stream_rec.schema.attributes import parse_attribute
from stream_rec.schema.events import BadRecord
from stream_rec.settings import Settings
from stream_rec.settings.sources import FIELDS, Paths, SourceSettings
from stream_rec.sources.paths import ABSENT, first_value, follow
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


class EventMapping(_Mapping):
    def __init__(self, source: SourceSettings, settings: Settings) -> None:
        defaults: dict[str, list[str]] = {field: [path] for field, path in settings.events.fields.items()}
        if source.preset == "debezium":
            defaults.setdefault("timestamp", ["timestamp", "created_at", "__source_ts_ms"])
        super().__init__(source, defaults)
        preset = self._preset
        self.each = source.each or preset.each
        self._each_steps = (self.each or "").split(".")
        self._default_event = source.event
        # Looking these up is most of what a mapped topic costs. So each path is split once, here, and a
        # field's own name is left out where it comes last, since the record's keys are kept anyway.
        self._lookups = [
            (
                field,
                [(path, *_first_and_rest(path)) for path in (paths[:-1] if paths[-1] == field else paths)],
            )
            for field, paths in self.paths.items()
            if paths != [field]
        ]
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

    def events(self, record: Any) -> list[Record]:
        """The record's events: its keys, with our fields laid over them. Raises one of `RECORD_ERRORS`.

        One that is to be passed over has the `event` IGNORED or MERGE, and says why in `reason`.
        """
        record = self._unwrapped(record)
        if self._of_changes and record[debezium.DELETED]:
            raise Ignored("a deleted row")
        elements = self._elements(record) if self.each else None
        if not elements:
            return [self._event(record)]
        events = [
            self._event(record | element) if type(element) is dict else self._event(record, element)
            for element in elements
        ]
        if all(event["event"] in (IGNORED, MERGE) for event in events):
            return events[:1]
        shared = first_value(record, self.paths["event_id"])
        if type(shared) in (str, int):
            for number, event in enumerate(events):
                if event.get("event_id") == shared:  # or all but the first would be taken for duplicates
                    event["event_id"] = f"{shared}#{number}"
        return events

    def _elements(self, record: Record) -> list[Any] | None:
        found = record[self.each] if self.each in record else follow(record, self._each_steps)
        if found is None or found is ABSENT:
            return None
        if type(found) is str:  # a cell of a table
            found = msgspec.json.decode(found) if found.startswith("[") else re.findall(r"[^\s|,;]+", found)
        if type(found) is not list:
            return [found]
        if len(found) > MAX_ELEMENTS:
            raise BadRecord("too_large", f"`{self.each}` has more than {MAX_ELEMENTS:,} elements")
        return found

    def _event(self, record: Record, item_id: Any = None) -> Record:
        event, get = record.copy(), record.get
        for field, paths in self._lookups:
            for path, first, rest in paths:
                value = get(first)
                if rest is None:
                    pass
                elif type(value) is dict and type(rest) is str:
                    value = value.get(rest)
                elif value is None:
                    value = get(path)
                elif (value := follow(value, [rest] if type(rest) is str else rest)) is ABSENT:
                    continue
                if value is not None and value != "":
                    event[field] = value
                    break
        if item_id is not None:
            event["item_id"] = item_id
        name = event.get("event")
        if type(name) is int:
            name = str(name)
        name = name or self._default_event
        ours = self.name(name) if type(name) is str else None
        if ours is IGNORED or ours is MERGE:
            event["reason"] = f"the event is {name!r}"
        elif ours is None and self._preset.ignores_itemless and event.get("item_id") in (None, ""):
            ours, event["reason"] = IGNORED, f"the event {name!r:.80} names no item"
        event["event"] = ours or name
        return event


def _first_and_rest(path: str) -> tuple[str, Any]:
    """The rest is None, a single step, or a list of steps."""
    first, *rest = path.split(".")
    return first, rest if len(rest) > 1 else rest[0] if rest else None


class EntryMapping(_Mapping):
    """For items and users, whose records set the fields that they have."""

    def __init__(self, source: SourceSettings) -> None:
        self.id_field = "item_id" if source.target == "items" else "user_id"
        is_a_row = source.preset in (None, "debezium")  # in any other envelope, `id` is the message's
        ids = {"item_id": ["item_id", "id", "product_id"], "user_id": ["user_id", "id"]}
        super().__init__(source, ids if is_a_row else {})
        self._of_users = source.target == "users"
        self._attributes = source.attributes and {name: _listed(at) for name, at in source.attributes.items()}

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
        if (visible := entry.pop("visible", None)) is not None:
            hidden = msgspec.convert(entry.get("hidden") or False, bool, strict=False)
            entry["hidden"] = hidden or not msgspec.convert(visible, bool, strict=False)
        given = entry.get("attributes") or {}
        if type(given) is dict and (attributes := self._attributes_of(record)):
            entry["attributes"] = attributes | given
        return entry

    def _attributes_of(self, record: Record) -> Record:
        if self._attributes is not None:
            found = ((name, first_value(record, paths)) for name, paths in self._attributes.items())
            return {name: value for name, value in found if value is not ABSENT}
        under = self._preset.attributes_under
        keys, prefix = (record.get(under), f"{under}.") if under else (record, "")
        if type(keys) is not dict:
            return {}
        taken = {self._path_read(record, paths) for paths in self.paths.values()}
        return {
            name: value
            for name, value in keys.items()
            if f"{prefix}{name}" not in taken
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
