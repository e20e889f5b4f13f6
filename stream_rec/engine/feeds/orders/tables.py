"""Which tables a model needs for the feeds that are set, and fitting them. No such feed, no cost."""

from collections.abc import Sequence

import numpy as np

from stream_rec.engine.feeds.orders.companions import fit_companions
from stream_rec.engine.feeds.orders.habit_fitting import fit_habits
from stream_rec.engine.feeds.orders.takings import Takings, taking_kinds
from stream_rec.settings import Settings
from stream_rec.signals.bots import without_bots
from stream_rec.signals.records import Profiles
from stream_rec.signals.weights import SignalTable

LEARNING = ("together", "again")  # the sources that have a table


def table_name(source: str, events: Sequence[str]) -> str:
    """In `Fitted.tables`. Feeds with the same source and `goal_events` share one."""
    return " ".join([source, *sorted(set(events))])


def wanted_tables(settings: Settings) -> dict[str, tuple[str, Sequence[str]]]:
    """By name, each one's source and `goal_events`, through all variants."""
    rankings = [("", settings.ranking), *settings.experiment.rankings(settings.ranking).items()]
    wanted = [
        (feed.source, feed.ranking_on(ranking).goal_events)
        for variant, ranking in rankings
        for feed in settings.experiment.feeds(variant, settings.feeds).values()
        if feed.source in LEARNING
    ]
    return {table_name(*one): one for one in wanted}


def fit_tables(history: Profiles, settings: Settings) -> dict[str, tuple[np.ndarray, ...]]:
    """Always from nothing, so what was retracted or erased leaves no trace in the next model."""
    tables: dict[str, tuple[np.ndarray, ...]] = {}
    if wanted := wanted_tables(settings):
        history, signals = without_bots(history), SignalTable.of(settings.signals)
        for name, (source, events) in wanted.items():
            kinds, purity = taking_kinds(history, signals, events)
            takings = Takings.of(history, signals, kinds)
            tables[name] = (
                fit_habits(takings, kinds) if source == "again" else fit_companions(takings, kinds, purity)
            )
    return tables
