"""Which settings all roles share. These are the live ones: Redis holds them, and they change at run time."""

import json
import zlib
from typing import Any, NamedTuple

from stream_rec.finding import overlay
from stream_rec.settings import Settings, validated

Values = dict[str, Any]  # settings by section, as in a file

# A section is shared whole, or only in the keys given. Nothing here may hold a secret or an address.
SHARED: dict[str, Any] = {
    "events": True,
    "sources": True,
    "signals": True,
    "ranking": True,
    "feeds": True,
    "experiment": True,
    "training": True,
    "lists": True,
    "privacy": {"idle_days"},
    "limits": True,
}
# A change to any other section, or to a cached feed, has every cached list ranked again.
_NO_BEARING_ON_LISTS = {"events", "sources", "feeds", "training", "privacy", "limits"}

_DEFAULTS = Settings().model_dump(mode="json", include=SHARED)


class Difference(NamedTuple):
    """`name` is dotted, such as `ranking.diversity`. A value is None where the setting is unset."""

    name: str
    old: Any
    new: Any

    def __str__(self) -> str:
        old, new = ("unset" if v is None else json.dumps(v, ensure_ascii=False) for v in (self.old, self.new))
        return f"{self.name}: {old} -> {new}"


def shared_values(settings: Settings) -> Values:
    """The shared settings that are not at their default, so that a later release's defaults take effect."""
    return _beyond(settings.model_dump(mode="json", include=SHARED, exclude_defaults=True), _DEFAULTS)


def shared_part(values: Values, chosen: dict[str, Any] = SHARED) -> Values:
    """Those of `values`, which need not be valid, that are shared, or else `chosen` in the same manner."""
    return {
        name: {key: value for key, value in table.items() if key in keys}
        if isinstance(keys, set) and isinstance(table, dict)
        else table
        for name, table in values.items()
        if (keys := chosen.get(name))
    }


def own_part(values: Values) -> Values:
    """Those of `values` that each process has for itself: the rest of `shared_part`."""
    return {
        name: {key: value for key, value in table.items() if key not in keys}
        if isinstance(keys, set) and isinstance(table, dict)
        else table
        for name, table in values.items()
        if (keys := SHARED.get(name)) is not True
    }


def with_shared(settings: Settings, values: Values) -> Settings:
    """`settings` with these shared settings in place of all of its own. Raises StreamRecError."""
    whole = {name: dict(section) if name in SHARED else section for name, section in settings}
    return validated(overlay(own_part(whole), shared_part(values)))


def differences(old: Values, new: Values) -> list[Difference]:
    """Between two results of `shared_values`, by name."""
    before, after = _by_name(old), _by_name(new)
    return [
        Difference(name, before.get(name), after.get(name))
        for name in sorted(before | after)
        if before.get(name) != after.get(name)
    ]


def fingerprint(values: Values) -> int:
    """Equal for two results of `shared_values` that have no `differences`, in any release."""
    return _hashed([(one.name, one.new) for one in differences({}, values)])


def digest(settings: Settings, chosen: dict[str, Any]) -> int:
    """A 32-bit number that changes with the settings that are `chosen`, in the manner of SHARED."""
    return _hashed(settings.model_dump(mode="json", include=chosen, exclude_defaults=True))


def lists_digest(settings: Settings) -> int:
    """The digest of all that the cached lists depend on."""
    return feed_digest(settings, *(name for name, feed in settings.feeds.items() if feed.cached))


def feed_digest(settings: Settings, *names: str) -> int:
    """The digest of all that the lists of these feeds depend on, and so do the built-in ones."""
    chosen = {name: SHARED[name] for name in SHARED.keys() - _NO_BEARING_ON_LISTS}
    # The refresh's budget says when lists are ranked, and not what they hold.
    lists = settings.lists.model_copy(update={"refresh_cores": _DEFAULTS["lists"]["refresh_cores"]})
    settings = settings.model_copy(update={"lists": lists})
    return digest(settings, chosen | ({"feeds": set(names)} if names else {}))


def _hashed(document: Any) -> int:
    return zlib.crc32(json.dumps(document, sort_keys=True).encode())


def _beyond(values: Values, defaults: Values) -> Values:
    kept = {}
    for name, value in values.items():
        default = defaults.get(name)
        if isinstance(value, dict) and isinstance(default, dict):
            value, default = _beyond(value, default), {}
        if value != default:
            kept[name] = value
    return kept


def _by_name(values: Values) -> Values:
    whole = overlay(_DEFAULTS, values)
    # The one place where the order of a table means something.
    return _flat(whole, _DEFAULTS) | {
        "experiment (control)": next(iter(whole["experiment"]["variants"]), None)
    }


def _flat(table: Values, defaults: Values, prefix: str = "") -> Values:
    flat: Values = {}
    for name, value in table.items():
        # An empty table counts as a value where its name alone says something, as a variant's does.
        if isinstance(value, dict) and (value or name in defaults):
            flat |= _flat(value, defaults.get(name) or {}, f"{prefix}{name}.")
        else:
            flat[prefix + name] = value
    return flat
