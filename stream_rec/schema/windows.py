"""Spans of time whose events go to another user, or are refused."""

import msgspec


class Login(msgspec.Struct, frozen=True, array_like=True):
    """An anonymous id's events after the log-in before this one, and up to `until` (ms), belong to `user`.

    With None they were erased. `ahead` holds the fingerprints of those that were dated later.
    """

    until: int
    user: str | None
    ahead: tuple[int, ...] = ()


class Rule(msgspec.Struct, frozen=True, array_like=True):
    """Refuses the events from `since` to `until` that have this item key and kind, where those are given.

    `at` is when it was made. All three are in ms. `ahead` is as for a `Login`.
    """

    at: int
    since: int
    until: int
    item: int | None = None
    kind: int | None = None
    ahead: tuple[int, ...] = ()
