"""A world whose users place orders."""

from stream_rec.engine.feeds.feed import Feeds
from stream_rec.engine.query import Query, Subject
from stream_rec.engine.ranking.model import Model
from tests.support.world import START, World

DAY = 86400
FEEDS = {"together": {"source": "together"}, "again": {"source": "again"}}


class Shop(World):
    def __init__(self, **feeds):
        super().__init__(feeds=FEEDS | feeds, training={"factors": 4})

    def order(self, user, items, day=None, event="purchase"):
        """An hour after the last event, or on this day since START."""
        self.time = self.time + 3600 if day is None else START + round(day * DAY)
        return self.send([(user, item, event) for item in items.split()])

    def fit(self):
        """The model is used as workers get it, from its stored form."""
        self.engine.use(Model.from_arrays(self.train(blend=False).to_arrays()))
        return self

    def ask(self, feed, user=None, seeds="", now=None, **query):
        subject, query = Subject(seeds=seeds.split()), Query(**{"explain": True} | query)
        feed = Feeds(self.settings).get(feed)
        return self.engine.lists(feed, self.profiles(user), [subject], query, now or self.time)[0]


def reasons_of(listing):
    return {item: one.reasons[0] for item, one in zip(listing.items, listing.explanations, strict=True)}
