"""A feed as the engine uses it, with its conditions parsed, and all the feeds of one set of settings."""

from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property, lru_cache

from stream_rec.conditions.parser import parse
from stream_rec.conditions.tree import ALWAYS, AND, USER, Node
from stream_rec.errors import BadRequest
from stream_rec.feed_names import BUILT_IN_SOURCES, PERSONAL, SEEDED, SIMILAR, TRENDING
from stream_rec.schema.list_ids import SHARED
from stream_rec.settings import Settings
from stream_rec.settings.feeds import Cap, FeedSettings, Pin, SourceName
from stream_rec.settings.ranking import RankingSettings
from stream_rec.settings.shared import feed_digest


@dataclass(frozen=True, eq=False)
class Feed:
    name: str
    source: SourceName
    ranking: RankingSettings
    own_filter: Node | None = None
    boosts: tuple[tuple[Node, float], ...] = ()  # each with its factor
    quotas: tuple[tuple[Node, float], ...] = ()  # each with its share
    pins: tuple[Pin, ...] = ()  # by place, one for each item
    caps: tuple[Cap, ...] = ()
    cached: bool = False
    digest: int = 0  # of all the settings that its lists depend on

    @classmethod
    def of(cls, name: str, given: FeedSettings, base: RankingSettings, digest: int = 0) -> "Feed":
        return cls(
            name,
            given.source,
            given.ranking_on(base),
            parse(given.filter) if given.filter else None,
            tuple((parse(boost.when), boost.factor) for boost in given.boost),
            tuple((parse(quota.when), quota.share) for quota in given.quota),
            tuple(sorted(given.pin, key=lambda pin: pin.place)),
            given.cap,
            given.cached,
            digest,
        )

    @property
    def seeded(self) -> bool:
        """Whether its lists belong to an item, and not to a user."""
        return self.source in SEEDED

    @property
    def is_built_in(self) -> bool:
        return self.name in BUILT_IN_SOURCES

    @cached_property
    def for_anyone(self) -> "Feed":
        """With only those parts of its filters that are the same for every user, seed and request."""
        parts = tuple(part for condition in self.filters for part in condition.conjuncts if not part.inputs)
        ranking = self.ranking.model_copy(update={"filter": "", "catalogue_only": bool(self.filters)})
        return replace(self, ranking=ranking, own_filter=Node(AND, parts) if parts else None)

    @cached_property
    def filters(self) -> tuple[Node, ...]:
        """The one for every list first."""
        return (
            *common_filters(self.ranking.filter, self.ranking.catalogue_only),
            *filter(None, [self.own_filter]),
        )

    @cached_property
    def conditions(self) -> tuple[Node, ...]:
        return (*self.filters, *(when for when, _ in (*self.boosts, *self.quotas)))


@lru_cache(maxsize=64)
def common_filters(text: str, catalogue_only: bool) -> tuple[Node, ...]:
    return (parse(text),) if text else (ALWAYS,) if catalogue_only else ()


class Feeds:
    """Each variant has its own, and so has SHARED, which stands for no user."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._rankings = settings.experiment.rankings(settings.ranking) | {SHARED: settings.ranking}
        self._by_variant: dict[str, dict[str, Feed]] = {}
        self.shared = self.of(SHARED)

    def ranking(self, variant: str) -> RankingSettings:
        return self._rankings[variant]

    def of(self, variant: str) -> dict[str, Feed]:
        """By name. A variant that no longer exists has the feeds of SHARED."""
        variant = variant if variant in self._rankings else SHARED
        if variant not in self._by_variant:
            settings, ranking = self._settings, self._rankings[variant]
            digest, shared = feed_digest(settings), ranking.without_rules()
            self._by_variant[variant] = {
                PERSONAL: Feed(PERSONAL, "personal", ranking, cached=True, digest=digest),
                SIMILAR: Feed(SIMILAR, "similar", shared, cached=True, digest=digest),
                TRENDING: Feed(TRENDING, "trending", shared, cached=True, digest=digest),
            } | {
                name: Feed.of(name, given, ranking, feed_digest(settings, name))
                for name, given in settings.experiment.feeds(variant, settings.feeds).items()
            }
        return self._by_variant[variant]

    def get(self, name: str, variant: str = SHARED) -> Feed:
        """Raises BadRequest."""
        if feed := self.of(variant).get(name):
            return feed
        nearest = get_close_matches(name, list(self._settings.feeds), n=1)
        advice = f" Did you mean `{nearest[0]}`?" if nearest else ""
        raise BadRequest(f"There is no feed named `{name}`.{advice}", "feed")

    def cached(self, variant: str, seeded: bool) -> list[Feed]:
        """Those that are kept in Redis for each item, or else for each user."""
        feeds = self.of(variant).values()
        return [feed for feed in feeds if feed.cached and feed.seeded == seeded and feed.name != TRENDING]

    @property
    def variants(self) -> list[str]:
        """SHARED included."""
        return list(self._rankings)

    @cached_property
    def user_names(self) -> set[str]:
        """The attributes of users that any cached feed's filters read."""
        feeds = (feed for variant in self.variants for feed in self.cached(variant, seeded=False))
        return {name for feed in feeds for condition in feed.filters for name in condition.names(USER)}
