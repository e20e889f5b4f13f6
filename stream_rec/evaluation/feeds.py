"""One evaluation of a feed: with its rules, without them, and beside a plain method for its source."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from msgspec import structs
from threadpoolctl import threadpool_limits

from stream_rec.engine.engine import Engine
from stream_rec.engine.feeds.feed import Feed, Feeds
from stream_rec.engine.feeds.orders.tables import fit_tables
from stream_rec.engine.feeds.orders.takings import Takings, kinds_named, taking_kinds
from stream_rec.engine.query import Query, Subject
from stream_rec.engine.ranking.model import Model
from stream_rec.engine.state.visibility import ANY_TIME
from stream_rec.engine.training.fit import learn
from stream_rec.engine.training.replay import Replay
from stream_rec.errors import StreamRecError
from stream_rec.evaluation import baselines, visit_splits
from stream_rec.evaluation.history import History
from stream_rec.evaluation.measures import Judge
from stream_rec.evaluation.plan import Plan, Protocol
from stream_rec.evaluation.player import OnProgress, prefixes
from stream_rec.evaluation.report import Report
from stream_rec.evaluation.run import counts_of, fit_places, quietly, rows_of, with_embedded_texts
from stream_rec.evaluation.splits import Split, make_split
from stream_rec.feed_names import TRENDING
from stream_rec.ids import item_key
from stream_rec.schema.items import Item
from stream_rec.settings import Settings
from stream_rec.signals.records import times_of
from stream_rec.signals.weights import weights_of

# The sources that have a protocol of their own, and its name. They need no item vectors and no blend.
OWN_PROTOCOLS = {"together": "rest-of-order", "again": "next-repeat", "continue": "next-resumed"}


@dataclass(frozen=True)
class Circumstances:
    """What conditions can ask about, and a log does not hold."""

    user_ids: Sequence[str] = ()  # in the order of the history's profiles
    attributes: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # by user id
    parameters: Mapping[str, Any] = field(default_factory=dict)

    def subject(self, user: int, seeds: Sequence[str]) -> Subject:
        user_id = self.user_ids[user] if self.user_ids else None
        return Subject(user_id, self.attributes.get(user_id or "", {}), seeds=seeds)


class _Questions(NamedTuple):
    split: Split
    seeds: Sequence[np.ndarray]  # the keys of each question's seed items; empty for a source that has none
    baselines: dict[str, np.ndarray]  # the plain methods' lists


def checked_feed(name: str, settings: Settings, plan: Plan, has_catalogue: bool) -> Feed:
    """Raises StreamRecError if it cannot be evaluated in this way."""
    feed = Feeds(settings).get(name)
    if plan.models or plan.vary:
        raise StreamRecError("--feed takes no --model or --vary. Change the feed's own `ranking` instead.")
    if plan.protocol is Protocol.NEW_ITEMS:
        raise StreamRecError("The new-items protocol compares models, and takes no --feed.")
    if feed.source in OWN_PROTOCOLS and plan.protocol is not Protocol.REPLAY:
        raise StreamRecError(f"The source `{feed.source}` has a protocol of its own. Leave --protocol out.")
    if plan.cart and feed.source != "together":
        raise StreamRecError("--cart is for a feed whose source is `together`.")
    if (feed.conditions or feed.caps) and not has_catalogue:
        raise StreamRecError(f"The rules of the feed `{name}` need the items' attributes. Give --items.")
    return feed


def evaluate_feed(
    history: History,
    catalogue: Sequence[Item],
    settings: Settings,
    plan: Plan,
    feed: Feed,
    circumstances: Circumstances | None = None,
    progress: OnProgress = quietly,
) -> Report:
    """The first row is the plain method, and the last is the feed. Only the last has any rules."""
    history = history.filtered(plan.min_user_items, plan.min_item_users)
    questions = _questions(history, feed, plan)
    if not len(split := questions.split):
        raise StreamRecError(
            f"There is nothing to predict: the last {plan.share:.0%} of {len(history):,} usable events "
            f"have no visit that {OWN_PROTOCOLS[feed.source]} can ask about."
        )
    unfiltered = feed.ranking.model_copy(update={"filter": "", "catalogue_only": False})
    feeds = (
        {} if questions.baselines else {"trending": Feed(TRENDING, "trending", unfiltered.without_rules())}
    )
    if feed.conditions or feed.pins or feed.caps:
        feeds[f"feed {feed.name}, no rules"] = Feed(feed.name, feed.source, unfiltered)
    feeds[f"feed {feed.name}"] = feed

    own_settings = settings.model_copy(
        update={"feeds": {feed.name: settings.feeds[feed.name]}, "experiment": Settings().experiment}
    )
    if feed.source not in OWN_PROTOCOLS:
        catalogue = with_embedded_texts(catalogue, settings, progress)
    player = _FeedPlayer(history, split, catalogue, own_settings, circumstances or Circumstances())
    with threadpool_limits(1):
        lists = player.play(feeds, questions.seeds, plan, progress)
    progress("Scoring", 1)
    rows = rows_of(Judge(history, split, catalogue), split, questions.baselines | lists, {})
    protocol = OWN_PROTOCOLS.get(feed.source, plan.protocol.value)
    return Report(protocol, plan.k, counts_of(history, split), rows, {}, {})


def _questions(history: History, feed: Feed, plan: Plan) -> _Questions:
    if feed.source not in OWN_PROTOCOLS:
        split = make_split(history, plan, goal_events=feed.ranking.goal_events)
        return _Questions(split, _latest_liked(history, split) if feed.seeded else (), {})
    if feed.source == "continue":
        viewings = Takings.of(history.profiles, history.table, kinds_named(["watch"]))
        split = visit_splits.next_resumed(history, viewings, plan)
        return _Questions(split, (), {"latest": baselines.own_items(viewings, split, plan.k, by_count=False)})
    kinds = taking_kinds(history.profiles, history.table, feed.ranking.goal_events)[0]
    takings = Takings.of(history.profiles, history.table, kinds)
    if feed.source == "together":
        split, carts = visit_splits.rest_of_order(history, takings, plan)
        return _Questions(
            split, carts, {"pair counts": baselines.pair_counts(history, takings, split, carts, plan.k)}
        )
    split = visit_splits.next_repeat(history, takings, plan)
    plain = {"most frequent": True, "latest": False}
    return _Questions(
        split, (), {name: baselines.own_items(takings, split, plan.k, plain[name]) for name in plain}
    )


def _latest_liked(history: History, split: Split) -> list[np.ndarray]:
    """For each question, the item of its user's latest positive event, if there is one."""
    records = split.played.records
    liked = np.flatnonzero(weights_of(records, history.table.weights) > 0)
    begins, ends = np.searchsorted(liked, [split.played.starts[split.users], split.ends])
    return [records["item"][liked[begin:end][-1:]] for begin, end in zip(begins, ends, strict=True)]


class _FeedPlayer:
    """As `Player`, but each list is asked for at its question's time, which conditions and pins go by."""

    def __init__(
        self,
        history: History,
        split: Split,
        catalogue: Sequence[Item],
        settings: Settings,
        circumstances: Circumstances,
    ) -> None:
        # What is hidden or deleted today was there to be chosen then.
        self._catalogue = [structs.replace(item, hidden=False, deleted=False) for item in catalogue]
        self._engine = Engine(settings)
        self._engine.update_catalogue(self._catalogue)
        self._replay = Replay(split.played, self._engine, history.names)
        self._split, self._names, self._settings = split, history.names, settings
        self._circumstances = circumstances

    def play(
        self, feeds: Mapping[str, Feed], seeds: Sequence[np.ndarray], plan: Plan, progress: OnProgress
    ) -> dict[str, np.ndarray]:
        """For each feed, item keys of shape (questions, k), with 0 where a list is short."""
        split, replay, fits = self._split, self._replay, fit_places(self._split, plan)
        query = Query(plan.k, parameters=self._circumstances.parameters)
        # A holdout asks after the last event.
        times = np.append(times_of(split.played.records)[replay.order], ANY_TIME)
        lists = {name: np.zeros((len(split), plan.k), np.uint64) for name in feeds}
        for question, (user, place) in enumerate(zip(split.users, split.places.tolist(), strict=True)):
            if due := [fit for fit in fits if fit <= place]:
                progress("Training", question / len(split))
                replay.advance(due[-1])
                self._engine.use(
                    self._fit(vectors=not any(f.source in OWN_PROTOCOLS for f in feeds.values()))
                )
                del fits[: len(due)]
            replay.advance(place)
            progress("Ranking", question / len(split))
            profile = prefixes(split.played, split.users[[question]], split.ends[[question]])
            given = [self._names[key] for key in seeds[question].tolist()] if seeds else []
            subject = self._circumstances.subject(user, given)
            for name, feed in feeds.items():
                [listing] = self._engine.lists(feed, profile, [subject], query, float(times[place]))
                lists[name][question, : len(listing.items)] = list(map(item_key, listing.items))
        return lists

    def _fit(self, vectors: bool) -> Model:
        played, model = self._replay.played(), self._engine.model
        if vectors:
            return learn(played, self._catalogue, self._settings, model, blend=not model.version)
        return replace(model, tables=fit_tables(played, self._settings))
