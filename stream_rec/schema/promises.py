"""What the client reads of the live settings: which feeds are cached, and the filters that each must keep."""

from typing import Any, NamedTuple

import msgspec

from stream_rec.conditions.parser import parse
from stream_rec.conditions.tree import ALWAYS, Node
from stream_rec.errors import StreamRecError
from stream_rec.feed_names import BUILT_IN_SOURCES
from stream_rec.ids import variant_of


class Promise(NamedTuple):
    source: str
    filters: tuple[Node, ...]


class _Variant(msgspec.Struct):
    share: float = 1
    ranking: dict[str, Any] = {}
    feeds: dict[str, dict[str, Any]] = {}


class _Experiment(msgspec.Struct):
    name: str = "experiment"
    variants: dict[str, _Variant] = {}


class _Values(_Variant):
    experiment: _Experiment = msgspec.field(default_factory=_Experiment)


class _Record(msgspec.Struct):
    values: _Values = msgspec.field(default_factory=_Values)


class Promises:
    """From the stored record, which holds only settings that are valid and not at their defaults."""

    def __init__(self, record: bytes | None) -> None:
        self._values = msgspec.json.decode(record or b"{}", type=_Record).values
        self._shares = {name: variant.share for name, variant in self._values.experiment.variants.items()}
        self._known: dict[tuple[str, str], Promise] = {}

    def of(self, feed: str, user: str | None) -> Promise:
        """For a stored user id. Raises StreamRecError unless the feed is cached."""
        variant = (
            variant_of(user, self._values.experiment.name, self._shares) if user and self._shares else ""
        )
        if (feed, variant) not in self._known:
            self._known[feed, variant] = self._promise(feed, self._values.experiment.variants.get(variant))
        return self._known[feed, variant]

    def _promise(self, name: str, variant: _Variant | None) -> Promise:
        values, variant = self._values, variant or _Variant()
        if name in BUILT_IN_SOURCES:
            feed: dict[str, Any] = {"source": BUILT_IN_SOURCES[name]}
        elif name not in values.feeds:
            raise StreamRecError(f"There is no feed named `{name}`.")
        elif not (feed := values.feeds[name] | variant.feeds.get(name, {})).get("cached"):
            raise StreamRecError(f"The feed `{name}` is not in Redis. Give it `cached = true`, or use HTTP.")
        ranking = values.ranking | variant.ranking
        filters = tuple(parse(text) for one in (ranking, feed) if (text := one.get("filter", "")).strip())
        return Promise(
            feed.get("source", "personal"), filters or (ALWAYS,) * bool(ranking.get("catalogue_only"))
        )
