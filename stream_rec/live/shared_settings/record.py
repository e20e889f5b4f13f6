"""The record of the live settings, and what a role's start or a `config apply` does to it."""

import time
from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from stream_rec.errors import StreamRecError
from stream_rec.settings.shared import Values, fingerprint
from stream_rec.store import Store

APPLY = "config apply"
MAX_BYTES = 500_000  # so that it fits a Kafka record
_REMEMBERED = 64


class Record(msgspec.Struct, frozen=True, kw_only=True):
    """A role's "file" is the shared settings that it was started with, known here by their fingerprint."""

    revision: int = 0  # grows with every change to the record
    values: Values = {}  # as `shared_values` gives them
    by: str = ""  # APPLY, or the role whose start made them live
    at: float = 0.0  # epoch seconds
    files: dict[str, int] = {}  # the file that each role last started with
    overridden: list[int] = []  # files that `config apply` has replaced since a role last brought a new one
    recount_due: bool = False  # `signals` have changed, and no recount has been requested since
    # False for a record that was begun on an empty Redis, until Kafka is known to hold no earlier one.
    confirmed: bool = False
    # For each feed that was changed over HTTP, what a file last gave it, or None if no file had it.
    replaced_feeds: dict[str, Values | None] = {}

    @property
    def fingerprint(self) -> int:
        return fingerprint(self.values)

    def after_start(self, role: str, values: Values) -> "Record":
        """A role's file becomes the live settings only if it is new, so a mere restart changes nothing."""
        file = fingerprint(values)
        if role in self.files:
            old = file == self.files[role]
        else:  # a role's first start, with the others' file or with none
            old = bool(self.by) and (not values or file in self.files.values())
        noted = replace(self, files=self.files | {role: file})
        if old or file in self.overridden or (self.by and file == self.fingerprint):
            return noted
        return noted._changed(values, role, [])

    def after_apply(self, values: Values) -> "Record":
        if self.by and fingerprint(values) == self.fingerprint:
            return self
        files = [*self.overridden, *self.files.values(), self.fingerprint] if self.by else []
        overridden = list(dict.fromkeys(reversed(files)))[:_REMEMBERED][::-1]
        return self._changed(values, APPLY, overridden)

    def after_feed(self, name: str, feed: Values | None) -> "Record":
        """With one feed as `shared_values` gives it, or with None deleted."""
        replaced = {name: self.values.get("feeds", {}).get(name)} | self.replaced_feeds
        if replaced[name] == feed:
            del replaced[name]
        return replace(self, values=_with_feeds(self.values, {name: feed}), replaced_feeds=replaced)

    def knowing(self, known: "Record") -> "Record":
        """This record from Redis, corrected by one from Kafka or from memory, in case Redis has lost data."""
        if not self.by or (self.confirmed and known.confirmed and known.revision > self.revision):
            return known
        if self.confirmed or not known.confirmed:
            return self
        # What was done on the empty Redis is done again, on the record that it had lost.
        file = _with_feeds(self.values, self.replaced_feeds)
        redone = known.after_apply(file) if self.by == APPLY else known.after_start(self.by, file)
        for name in self.replaced_feeds:
            redone = redone.after_feed(name, self.values.get("feeds", {}).get(name))
        return replace(redone, files=redone.files | self.files, revision=known.revision + 1)

    def _changed(self, values: Values, by: str, overridden: list[int]) -> "Record":
        """A feed that was changed over HTTP stays so, unless the file has changed it too or needs it."""
        given, live = values.get("feeds", {}), self.values.get("feeds", {})
        varied = {
            name
            for one in values.get("experiment", {}).get("variants", {}).values()
            for name in one.get("feeds", ())
        }
        replaced = {
            name: was
            for name, was in self.replaced_feeds.items()
            if given.get(name) == was and (name in live or name not in varied)
        }
        values = _with_feeds(values, {name: live.get(name) for name in replaced})
        due = self.recount_due or (bool(self.by) and values.get("signals") != self.values.get("signals"))
        return replace(
            self,
            values=values,
            by=by,
            at=time.time(),
            overridden=overridden,
            recount_due=due,
            replaced_feeds=replaced,
        )


def _with_feeds(values: Values, changes: dict[str, Values | None]) -> Values:
    feeds = {name: feed for name, feed in (values.get("feeds", {}) | changes).items() if feed is not None}
    return {name: section for name, section in values.items() if name != "feeds"} | (
        {"feeds": feeds} if feeds else {}
    )


def read_record(store: Store) -> Record:
    """`Record()` if Redis has none."""
    return decode_record(store.shared_settings.read())


def decode_record(stored: bytes | None) -> Record:
    return msgspec.json.decode(stored, type=Record) if stored else Record()


def change_record(store: Store, change: Callable[[Record], Record]) -> tuple[Record, Record]:
    """Store what `change` makes of the record, atomically. Returns the record before and after."""
    while True:
        stored = store.shared_settings.read()
        old = decode_record(stored)
        new = change(old)
        if new == old:
            return old, old
        new = replace(new, revision=max(new.revision, old.revision + 1))
        encoded = msgspec.json.encode(new)
        if len(encoded) > MAX_BYTES:
            raise StreamRecError(f"The live settings would take over {MAX_BYTES:,} bytes as JSON.")
        if store.shared_settings.replace(stored, encoded):
            return old, new
