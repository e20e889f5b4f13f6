"""The live settings as a command sees them. Nothing here writes."""

from pathlib import Path
from typing import NamedTuple

from stream_rec.finding import overlay, read_file
from stream_rec.live.shared_settings.record import Record, read_record
from stream_rec.settings import Settings, find_settings, validated
from stream_rec.settings.shared import Difference, differences, own_part, shared_values, with_shared
from stream_rec.store import Store


class Resolved(NamedTuple):
    settings: Settings  # the command's own addresses and secrets, with the live settings
    store: Store  # not yet opened
    record: Record | None  # None until a role has started. `settings` are then all the command's own
    asked: Settings  # `settings`, with the shared ones that the command was given laid over them

    @property
    def differences(self) -> list[Difference]:
        """The shared settings given to the command that are not live: `old` is live, and `new` given."""
        return differences(shared_values(self.settings), shared_values(self.asked))


def resolve(config: Path | None, data_dir: Path | None, patience: float = 0) -> Resolved:
    """`patience` is the store's. Raises StreamRecError, which may be the store's Unavailable."""
    found = find_settings(read_file(config), data_dir)
    values = overlay(found.running, found.given)
    own = validated(own_part(values))
    store = Store(own, patience)
    record = read_record(store)
    if record.by:
        settings = with_shared(own, record.values)
        asked = with_shared(own, overlay(record.values, found.given))
    else:
        settings = asked = validated(values)
    store.use(settings)
    return Resolved(settings, store, record if record.by else None, asked)
