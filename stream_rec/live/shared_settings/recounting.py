"""The shared counts were made under the earlier `signals`, so a change of those calls for a recount."""

from msgspec.structs import replace

from stream_rec.live.agreement import behind
from stream_rec.live.shared_settings.record import Record, change_record, read_record
from stream_rec.settings import Settings
from stream_rec.settings.shared import fingerprint, shared_values
from stream_rec.store import Store


def request_due_recount(settings: Settings, store: Store) -> None:
    """It waits until the caller and every worker have the change, so that no old weight is counted later."""
    record = read_record(store)
    if not record.recount_due or fingerprint(shared_values(settings)) != record.fingerprint:
        return
    if not behind(settings, store, settings=record.fingerprint):
        store.recounts.request()
        change_record(
            store, lambda stored: replace(stored, recount_due=False) if stored == record else stored
        )


def recount_if_overtaken(settings: Settings, store: Store) -> None:
    """For the end of a command that has counted events under `settings`, and does not follow changes."""
    used = shared_values(settings).get("signals")

    def noted(record: Record) -> Record:
        return (
            replace(record, recount_due=True)
            if record.by and record.values.get("signals") != used
            else record
        )

    change_record(store, noted)
