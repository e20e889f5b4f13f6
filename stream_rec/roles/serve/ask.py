"""A request, resolved: whose list it is, under which ranking settings, and how deep."""

from dataclasses import dataclass

from stream_rec.engine.query import MAX_DEPTH, Query
from stream_rec.roles.serve.paging import read_cursor
from stream_rec.roles.serve.requests import ListRequest
from stream_rec.schema.list_ids import SHARED
from stream_rec.settings import Settings
from stream_rec.settings.ranking import RankingSettings


@dataclass(slots=True)
class Viewer:
    user: str | None  # as stored
    variant: str  # what responses to the list are counted under
    ranking: RankingSettings
    overridden: bool  # whether the request changed `ranking`, so that no cached list fits


class Viewers:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._rankings = settings.experiment.rankings(settings.ranking)

    def of(self, user_id: str | None, model: str | None = None, diversity: float | None = None) -> Viewer:
        user, variant, ranking = None, SHARED, self._settings.ranking
        if user_id is not None:
            user = self._settings.stored_id(user_id)
            variant = self._settings.experiment.variant_of(user)
            ranking = self._rankings[variant]
        changes: dict[str, object] = {}
        if diversity is not None and diversity != ranking.diversity:
            changes["diversity"] = diversity
        if model is not None and model != ranking.model:
            changes["model"] = model
            variant = SHARED  # another model's list says nothing about the user's variant
        return Viewer(
            user, variant, ranking.model_copy(update=changes) if changes else ranking, bool(changes)
        )


class Ask:
    __slots__ = ("k", "request", "seen", "viewer")

    def __init__(self, request: ListRequest, viewer: Viewer) -> None:
        self.request, self.viewer = request, viewer
        self.seen = read_cursor(request.cursor)
        self.k = min(request.k, MAX_DEPTH - len(self.seen))

    @property
    def depth(self) -> int:
        """A ranking this long fills the page, wherever the items of earlier pages have moved."""
        return len(self.seen) + self.k

    @property
    def filtered(self) -> bool:
        return bool(self.request.tag or self.request.exclude)

    def query(self) -> Query:
        request = self.request
        return Query(
            self.depth, request.tag, request.tag_mode == "all", request.exclude, explain=request.explain
        )
