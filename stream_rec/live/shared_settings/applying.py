"""Check new shared settings or a changed feed, store them, and wait until they are in force."""

import time
from typing import NamedTuple

from stream_rec.errors import BadRequest, StreamRecError
from stream_rec.kafka.clients import KafkaUnavailable
from stream_rec.kafka.topics import Admin
from stream_rec.live.agreement import wait_for_workers
from stream_rec.live.shared_settings.backup import Backup
from stream_rec.live.shared_settings.following import POLL_SECONDS
from stream_rec.live.shared_settings.record import Record, change_record, read_record
from stream_rec.settings import Settings
from stream_rec.settings.feeds import FeedSettings
from stream_rec.settings.shared import Difference, Values, differences, shared_values, with_shared
from stream_rec.store import Store, Unavailable

_DELETING = ("privacy.idle_days", "limits.max_items")


class Outcome(NamedTuple):
    changes: list[Difference]
    warning: str | None = None


def apply_settings(settings: Settings, store: Store, dry_run: bool = False) -> Outcome:
    """Make the shared part of `settings` the live settings. Returns once every running worker uses them."""
    values, live = shared_values(settings), read_record(store)
    wanted = live.after_apply(values).values  # which keeps the feeds that were changed over HTTP
    changes = differences(live.values, shared_values(with_shared(settings, wanted)))
    _refuse_unmeant_deletion(settings, changes)
    _require_new_topics(settings, live.values, dry_run)
    if dry_run:
        return Outcome(changes)
    old, new = change_record(store, lambda stored: stored.after_apply(values))
    _wait_until_in_force(settings, store)
    return Outcome(differences(old.values, new.values), _back_up(settings, store))


def apply_feed(settings: Settings, store: Store, name: str, feed: FeedSettings | None) -> None:
    """Add, replace or with None delete one feed, and return once every running worker has done so.

    Raises BadRequest if the live settings would no longer fit together.
    """

    def change(stored: Record) -> Record:
        changed = stored.after_feed(
            name, feed.model_dump(mode="json", exclude_defaults=True) if feed else None
        )
        with_shared(settings, changed.values)
        return changed

    try:
        change_record(store, change)
    except Unavailable:
        raise
    except StreamRecError as error:
        raise BadRequest(str(error), "body" if feed else "name") from None
    _wait_until_in_force(settings, store)


def _wait_until_in_force(settings: Settings, store: Store) -> None:
    time.sleep(2 * POLL_SECONDS)  # for a worker that has only just started, and has sent no heartbeat yet
    wait_for_workers(settings, store, "settings", lambda: read_record(store).fingerprint)


def _refuse_unmeant_deletion(settings: Settings, changes: list[Difference]) -> None:
    for name, old, new in changes:
        section, _, key = name.partition(".")
        if name in _DELETING and new < old and key not in getattr(settings, section).model_fields_set:
            raise StreamRecError(
                f"The file leaves out {name}, which would fall from {old:,.10g} to {new:,.10g} "
                "and delete data. Set it in the file, to either value."
            )


def _require_new_topics(settings: Settings, live: Values, dry_run: bool) -> None:
    """Ingest could not follow a change that names a topic that it cannot have."""
    try:
        present = with_shared(settings, live).input_topics
    except StreamRecError:  # a later release wrote them, and these are to replace them
        present = []
    added = [topic for topic in settings.input_topics if topic not in present]
    if added and settings.kafka and not (dry_run and settings.kafka_options.create_topics):
        Admin(settings).ensure(added)


def _back_up(settings: Settings, store: Store) -> str | None:
    """Ingest does this too, but it may not be running."""
    if settings.kafka is None:
        return None
    backup = Backup(settings, store)
    try:
        backup.restore()
        backup.save()
    except KafkaUnavailable as error:
        return f"Ingest will copy the settings to Kafka once that answers. {error}"
    return backup.missing
