"""The shared counts were made under the earlier `signals`, so a change of those calls for a recount."""

from msgspec.structs import replace

from stream_rec.live.agreement import behind
from stream_rec.live.shared_settings.record import change_record, read_record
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
