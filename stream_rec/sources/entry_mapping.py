"""A source's mapping into items or users. Topics and files both use it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

from stream_rec.schema.attributes import parse_attribute
from stream_rec.schema.events import RECORD_ERRORS, BadRecord
from stream_rec.settings.sources import SourceSettings
from stream_rec.sources.flags import field_named, flag_of, said
from stream_rec.sources.mapping import SourceMapping, listed_paths
from stream_rec.sources.paths import ABSENT, first_value
from stream_rec.sources.presets import debezium
from stream_rec.sources.presets.preset import Record

_ITEM_TIMES = ("published_at", "expires_at")
# Keys of a user's record that become attributes only if the source names them.
_PRIVATE = re.compile(
    r"passw|pwd|secret|token|hash|salt|key$|mail|phone|mobile|address|street|name$|birth|ssn|iban|card|(\b|_)ip(\b|_)",
    re.IGNORECASE,
)


class EntryMapping(SourceMapping):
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
        self._attributes = source.attributes and {
            name: listed_paths(at) for name, at in source.attributes.items()
        }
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
