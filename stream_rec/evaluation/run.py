"""One evaluation, from a history to a report."""

from collections.abc import Mapping, Sequence

import numpy as np
from threadpoolctl import threadpool_limits

from stream_rec.engine import classic
from stream_rec.errors import StreamRecError
from stream_rec.evaluation.cache import as_cached, cached_places
from stream_rec.evaluation.estimates import mean
from stream_rec.evaluation.history import History
from stream_rec.evaluation.measures import Judge
from stream_rec.evaluation.plan import ENGINE_MODELS, Plan
from stream_rec.evaluation.player import Asking, OnProgress, Player
from stream_rec.evaluation.ratings import rating_errors
from stream_rec.evaluation.report import Report, Row
from stream_rec.evaluation.splits import Split, make_split
from stream_rec.schema.items import Item
from stream_rec.settings import Settings
from stream_rec.sources.sentences import SentenceModel


def quietly(activity: str, finished: float) -> None:
    """The progress callback that shows nothing."""


def evaluate(
    history: History,
    catalogue: Sequence[Item],
    settings: Settings,
    plan: Plan,
    progress: OnProgress = quietly,
    arrivals: np.ndarray | None = None,
) -> Report:
    """The same input gives the same report. `arrivals` is as for `cached_places`."""
    contenders = plan.contenders(settings.ranking, bool(catalogue))
    goal_events = {event for ranking in contenders.values() if ranking for event in ranking.goal_events}
    if unknown := goal_events - settings.signals.weights.keys():
        raise StreamRecError(f"The goal event {min(unknown)!r} has no weight in signals.weights.")
    catalogue = with_embedded_texts(catalogue, settings, progress)
    history = history.filtered(plan.min_user_items, plan.min_item_users)
    split = make_split(history, plan, catalogue, settings.ranking.goal_events)
    fresh = {
        name: Asking(name, how, split.users, split.ends, split.places, split.among)
        for name, how in contenders.items()
    }
    cached = {}
    if split.replayed:
        places = cached_places(split, settings, arrivals)
        # Classic lists are never cached.
        cached = {name: as_cached(fresh[name], split, places) for name in fresh if name in ENGINE_MODELS}
    player = Player(split.played, history.names, catalogue, settings)
    with threadpool_limits(1):  # the products are small, and threads only wait for each other
        lists = player.play([*fresh.values(), *cached.values()], fit_places(split, plan), plan.k, progress)

    progress("Scoring", 1)
    rows = rows_of(
        Judge(history, split, catalogue),
        split,
        dict(zip(fresh, lists[: len(fresh)], strict=True)),
        dict(zip(cached, lists[len(fresh) :], strict=True)),
    )
    predictors = [name for name in classic.RATING_MODELS if name in contenders or not plan.models]
    return Report(
        plan.protocol.value,
        plan.k,
        counts_of(history, split),
        rows,
        rating_errors(predictors, history, split.tested, settings),
        player.engine.model.blend_weights() if "hybrid" in contenders else {},
    )


def with_embedded_texts(
    catalogue: Sequence[Item], settings: Settings, progress: OnProgress
) -> Sequence[Item]:
    if not (settings.training.text_model and catalogue):
        return catalogue
    progress("Embedding texts", 0)
    return SentenceModel(settings.training.text_model).embedded(catalogue)


def counts_of(history: History, split: Split) -> dict[str, int]:
    return {
        "events": len(history),
        "users": len(np.unique(history.users)),
        "items": len(history.keys),
        "lists": len(split),
        "users_asked": len(np.unique(split.users)),
    }


def fit_places(split: Split, plan: Plan) -> list[int]:
    """How many events have been played at each fit: evenly spread over the test period, from its start."""
    places = np.linspace(split.start, len(split.played.records), plan.refits, endpoint=False)
    return np.unique(places.astype(np.int64)).tolist()


def rows_of(
    judge: Judge, split: Split, fresh: Mapping[str, np.ndarray], cached: Mapping[str, np.ndarray]
) -> dict[str, Row]:
    first = next(iter(fresh))
    reference = judge.ndcg(fresh[first])
    return {
        name: Row(
            judge.score(lists),
            None if name == first else mean(judge.ndcg(lists) - reference, split.users),
            judge.score(cached[name]) if name in cached else None,
        )
        for name, lists in fresh.items()
    }
