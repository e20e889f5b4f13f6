"""Which events the log-ins, retractions and erasures cover. That depends on times alone, never on order."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from stream_rec.schema.accounts import Account
from stream_rec.schema.changes import MAX_AHEAD
from stream_rec.schema.events import MAX_FUTURE_SECONDS
from stream_rec.schema.windows import Login, Rule
from stream_rec.signals.records import LEAD_SECONDS, fingerprints_of, millis_of

KEPT, REFUSED = -1, -2  # fates beside the number of a log-in
MAX_LOGINS = 1000
RECENT_LOGINS = 8  # are kept apart even if they are one user's, since another may be heard of late


def refused_by(rules: Iterable[Rule], records: np.ndarray) -> np.ndarray:
    """Flags the records that any of the rules covers."""
    refused, times = np.zeros(len(records), bool), millis_of(records)
    earliest, latest = (int(times.min()), int(times.max())) if len(times) else (0, -1)
    for rule in rules:
        reach = rule.until + MAX_FUTURE_SECONDS * 1000 * bool(rule.ahead)
        if earliest <= reach and latest >= rule.since:
            covered = (times >= rule.since) & (times <= rule.until) | _among(records, rule.ahead)
            if rule.item is not None:
                covered &= records["item"] == rule.item
            if rule.kind is not None:
                covered &= records["kind"] == rule.kind
            refused |= covered
    return refused


def fates_of(account: Account, records: np.ndarray) -> np.ndarray:
    """For each record of this account's id: KEPT, REFUSED, or the number of the log-in whose user gets it."""
    logins = account.logins
    numbers = np.searchsorted([login.until for login in logins], millis_of(records))
    for number, login in enumerate(logins):
        if login.ahead:
            numbers[_among(records, login.ahead) & (numbers > number)] = number
    fates = np.array([n if login.user else REFUSED for n, login in enumerate(logins)] + [KEPT])[numbers]
    for number in np.unique(numbers).tolist() if account.rules else ():
        # What had gone to a user before a rule was made was not there to be retracted.
        rules = (rule for rule in account.rules if number == len(logins) or rule.at <= logins[number].until)
        fates[(numbers == number) & refused_by(rules, records)] = REFUSED
    fates[_among(records, account.erased_ahead)] = REFUSED
    return fates


def dated_after(until: int, records: np.ndarray) -> tuple[int, ...]:
    """The fingerprints of the records that count no later than `until` (ms) but may have been dated later."""
    times = millis_of(records)
    stated = times + records["lead"].astype(np.int64) * LEAD_SECONDS * 1000
    return tuple(fingerprints_of(records)[(times <= until) & (stated > until)].tolist())


def joined(*fingerprints: Iterable[int]) -> tuple[int, ...]:
    """Each once, and only the last MAX_AHEAD."""
    return tuple(dict.fromkeys(one for group in fingerprints for one in group))[-MAX_AHEAD:]


def with_login(logins: tuple[Login, ...], login: Login) -> tuple[Login, ...]:
    """Put a log-in in its place. Past MAX_LOGINS, the oldest no longer names its user."""
    if any(known.until == login.until and known.user in (None, login.user) for known in logins):
        return logins
    ordered = sorted([*logins, login], key=lambda one: one.until)
    excess = len(ordered) - MAX_LOGINS
    for at in range(len(ordered) - RECENT_LOGINS - 1, -1, -1):
        earlier, later = ordered[at : at + 2]
        if earlier.user == later.user or (at == 0 and excess > 0):
            user = later.user if earlier.user == later.user else None
            ordered[at : at + 2] = [Login(later.until, user, joined(earlier.ahead, later.ahead))]
            excess -= 1
    return tuple(ordered)


def next_user(logins: tuple[Login, ...], until: int) -> str | None:
    """Whoever logged in next after the log-in at this time."""
    return next((later.user for earlier, later in pairwise(logins) if earlier.until == until), None)


def _among(records: np.ndarray, fingerprints: tuple[int, ...]) -> np.ndarray:
    return np.isin(fingerprints_of(records), fingerprints) if fingerprints else np.zeros(len(records), bool)
