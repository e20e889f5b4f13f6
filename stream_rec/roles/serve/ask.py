"""A request, resolved: which feed, whose list, under which ranking settings, and how deep."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any

from stream_rec.conditions import tree
from stream_rec.conditions.parser import parse
from stream_rec.conditions.tree import Node
from stream_rec.conditions.values import OWN_FIELDS
from stream_rec.engine.feeds.feed import Feed, Feeds
from stream_rec.engine.query import MAX_DEPTH, Query
from stream_rec.engine.state.catalogue import Catalogue
from stream_rec.errors import BadRequest
from stream_rec.feed_names import TRENDING
from stream_rec.roles.serve.paging import read_cursor
from stream_rec.roles.serve.requests import ListRequest
from stream_rec.schema.list_ids import SHARED
from stream_rec.settings import Settings
from stream_rec.settings.feeds import FeedSettings

NO_PARAMETERS: Mapping[str, Any] = {}


@dataclass(slots=True)
class Viewer:
    user: str | None  # as stored
    variant: str  # what responses to the list are counted under
    feed: Feed
    overridden: bool  # whether the request changed the feed, so that no cached list fits


class Viewers:
    def __init__(self, settings: Settings) -> None:
        self._settings, self.feeds = settings, Feeds(settings)

    def of(
        self,
        user_id: str | None,
        name: str | FeedSettings,
        model: str | None = None,
        diversity: float | None = None,
    ) -> Viewer:
        """`name` may be a feed that is not saved. Raises BadRequest."""
        user, variant = None, SHARED
        if user_id is not None:
            user = self._settings.stored_id(user_id)
            variant = self._settings.experiment.variant_of(user)
        if isinstance(name, FeedSettings):
            return Viewer(user, SHARED, Feed.of("", name, self.feeds.ranking(variant)), True)
        feed, changes = self.feeds.get(name, variant), dict[str, object]()
        ranking = self.feeds.ranking(variant) if name == TRENDING else feed.ranking
        if diversity is not None and diversity != ranking.diversity:
            changes["diversity"] = diversity
        if model is not None and model != ranking.model:
            changes["model"] = model
            variant = SHARED  # another model's list says nothing about the user's variant
        if changes:
            feed = replace(feed, ranking=ranking.model_copy(update=changes))
        return Viewer(user, variant, feed, bool(changes))


class Ask:
    """Raises BadRequest."""

    __slots__ = ("context", "exclude", "filter", "k", "parameters", "request", "seeds", "seen", "viewer")

    def __init__(self, request: ListRequest, viewer: Viewer, parameters: Mapping[str, Any]) -> None:
        self.request, self.viewer, self.parameters = request, viewer, parameters
        self.seen = read_cursor(request.cursor)
        self.k = min(request.k, MAX_DEPTH - len(self.seen))
        self.filter = parse(request.filter) if request.filter else None
        self.seeds, self.context = request.seeds, request.viewed
        # A seed is never in its own list. The sources that go by it see to that themselves.
        leads = viewer.feed.seeded or viewer.feed.source == "because"
        self.exclude = (*request.exclude, *self.context, *(() if leads else self.seeds))
        if viewer.feed.seeded and not self.seeds:
            raise BadRequest(f"A feed with the source `{viewer.feed.source}` needs an `item_id`.", "item_id")

    @property
    def depth(self) -> int:
        """A ranking this long fills the page, wherever the items of earlier pages have moved."""
        return len(self.seen) + self.k

    @property
    def filtered(self) -> bool:
        """Whether the request narrows its feed."""
        return bool(self.request.tag or self.exclude or self.filter)

    @property
    def conditions(self) -> tuple[Node, ...]:
        return (*self.viewer.feed.conditions, *filter(None, [self.filter]))

    def query(self) -> Query:
        request = self.request
        every = request.tag_mode == "all"
        return Query(
            self.depth, request.tag, every, self.exclude, self.filter, self.parameters, request.explain
        )


def check_parameters_used(parameters: Mapping[str, Any], conditions: Sequence[Node]) -> None:
    """A misspelt parameter would otherwise leave a filter with a missing value. Raises BadRequest."""
    used = {
        name.value for condition in conditions for name in condition.inputs if name.kind == tree.PARAMETER
    }
    for name in parameters.keys() - used:
        raise BadRequest(f"No condition of this list has `:{name}`.{_nearest(name, used)}", f"param.{name}")


def check_attributes_known(condition: Node | None, catalogue: Catalogue) -> None:
    """For a request's own filter. Raises BadRequest."""
    for node in condition.walk() if condition else ():
        name = node.value
        if node.kind in (tree.CANDIDATE, tree.SEED) and not (
            name in OWN_FIELDS or name in catalogue.attribute_names
        ):
            advice = _nearest(name, {*OWN_FIELDS, *catalogue.attribute_names})
            message = f"`filter`: No item has the attribute `{name}`, at character {node.place}.{advice}"
            raise BadRequest(message, "filter", node.place)


def _nearest(name: str, known: set[str]) -> str:
    by_lower_case = {one.lower(): one for one in sorted(known)[:10_000]}
    nearest = get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.4)
    return f" Did you mean `{by_lower_case[nearest[0]]}`?" if nearest else ""
