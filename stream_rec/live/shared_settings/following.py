"""How a role keeps to the live settings."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from stream_rec.errors import StreamRecError
from stream_rec.live.health.pulse import Pulse
from stream_rec.live.pacing import Every
from stream_rec.live.shared_settings.record import Record, change_record
from stream_rec.settings import Settings
from stream_rec.settings.shared import differences, fingerprint, shared_values, with_shared
from stream_rec.store import Store, Unavailable

log = logging.getLogger(__name__)

POLL_SECONDS = 0.25
_RETRY_SECONDS = 10

Rebuild = Callable[[Settings], None]


class LiveSettings:
    """`current` is the role's own settings until the first `follow`. Use it from one thread."""

    def __init__(self, own: Settings, store: Store, pulse: Pulse) -> None:
        self.current = own
        self._store, self._pulse = store, pulse
        self._file = self._values = shared_values(own)
        self._record: Record | None = None
        self._poll, self._retry = Every(POLL_SECONDS), Every(_RETRY_SECONDS)
        self._in_force: int | None = None  # the fingerprint of what `current` was made from
        self._refused: int | None = None

    def follow(self, rebuild: Rebuild = lambda settings: None) -> None:
        """Call on every turn. After a change, `rebuild` makes anew whatever was made from `current`.

        Once it returns, the heartbeat says that the change is in force here. If the change cannot be used,
        the first call raises StreamRecError, and later ones keep `current`. May raise `Unavailable`.
        """
        if self._record is None:
            self._record = self._join()
        elif self._poll.due():
            known = self._record
            self._record = change_record(self._store, lambda stored: stored.knowing(known))[1]
        else:
            return
        wanted = self._record.fingerprint
        if wanted == self._in_force or (wanted == self._refused and not self._retry.due()):
            return
        try:
            self._take(self._record, rebuild)
        except Unavailable:
            raise
        except StreamRecError as error:
            if self._in_force is None:
                raise StreamRecError(f"Cannot use the live settings. {error}") from None
            self._refused = wanted
            log.error("Keeping the earlier settings, since the live ones cannot be used. %s", error)

    def wait(self, stop: threading.Event, seconds: float, rebuild: Rebuild) -> None:
        """Sleep as `stop.wait` does, and follow meanwhile, if Redis answers."""
        end = time.monotonic() + seconds
        while not stop.wait(min(POLL_SECONDS, max(end - time.monotonic(), 0))) and time.monotonic() < end:
            with suppress(Unavailable):
                self.follow(rebuild)

    def _join(self) -> Record:
        self._store.open()
        role = self._pulse.role
        old, new = change_record(self._store, lambda stored: stored.after_start(role, self._file))
        if old.by and (changes := differences(old.values, new.values)):
            log.warning("This role's new settings now hold for all roles: %s", "; ".join(map(str, changes)))
        return new

    def _take(self, record: Record, rebuild: Rebuild) -> None:
        if record.fingerprint != fingerprint(self._values):
            changes = differences(self._values, record.values)
            settings = with_shared(self.current, record.values)
            rebuild(settings)
            self._store.use(settings)
            self.current, self._values = settings, record.values
            log.info("Following the live settings, set by %s: %s", record.by, "; ".join(map(str, changes)))
        self._in_force, self._refused = record.fingerprint, None
        self._pulse.use(self.current, self._in_force)
