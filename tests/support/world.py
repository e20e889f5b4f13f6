"""Profiles and an engine fed by the production signal code, with no server."""

import numpy as np

from stream_rec.engine.engine import Engine
from stream_rec.engine.query import Query
from stream_rec.engine.ranking.blend import LearnedBlend, fixed_blend
from stream_rec.engine.ranking.model import Model
from stream_rec.engine.training.fit import learn
from stream_rec.ids import item_key, user_digest
from stream_rec.schema.events import EventParser
from stream_rec.schema.items import Item
from stream_rec.settings import Settings
from stream_rec.signals.deltas import Deltas
from stream_rec.signals.encode import to_records
from stream_rec.signals.entries import decode_deltas, encode_deltas
from stream_rec.signals.merge import merge
from stream_rec.signals.records import Profiles

START = 1_700_000_000
NOW = 1_800_000_000.0


class World:
    def __init__(self, **settings):
        self.settings = Settings(**settings)
        self.engine = Engine(self.settings)
        self.packed = {}
        self.catalogue = {}
        self.time = START

    def send(self, events):
        """Apply (user, item[, event[, other fields]]) tuples, which by default are clicks 11 s apart."""
        objects = []
        for user, item, *rest in events:
            self.time += 11
            event = {"user_id": user, "item_id": item, "timestamp": self.time}
            objects.append(event | {"event": rest[0] if rest else "click"} | (rest[1] if rest[1:] else {}))
        batch, rejections = EventParser(self.settings).parse_objects(objects)
        assert not rejections
        numbers = {user: number for number, user in enumerate(dict.fromkeys(batch.users))}
        owners = np.array([numbers[user] for user in batch.users])
        profiles = Profiles.unpack_whole([self.packed.get(user) for user in numbers])
        merged = merge(profiles, owners, to_records(batch, NOW), self.engine.signals)
        self.packed.update(zip(numbers, merged.profiles.pack(), strict=True))
        merged.deltas.set_voters(np.array([user_digest(user) & 255 for user in numbers]))
        names = {item_key(item): item for item in batch.items}
        named = [names.get(key, "") for key in merged.deltas.hits["item"].tolist()]
        self.engine.fold(
            decode_deltas([encode_deltas(Deltas(merged.deltas.hits, merged.deltas.chain, named))])
        )
        return self

    def describe(self, item_id, **fields):
        self.catalogue[item_id] = Item(item_id, **fields)
        self.engine.update_catalogue([self.catalogue[item_id]])

    def profiles(self, *users):
        return Profiles.unpack([self.packed.get(user) for user in users])

    def history(self):
        return self.profiles(*self.packed)

    def train(self, blend=True):
        catalogue = list(self.catalogue.values())
        self.engine.use(learn(self.history(), catalogue, self.settings, self.engine.model, blend))
        return self.engine.model

    def train_a_blend(self):
        """On planted data the default blend is as good as any, so give the learned one a poor rival."""
        self.engine.use(Model(blend=fixed_blend(("popularity", 1.0))))
        assert isinstance(self.train().blend, LearnedBlend)
        return self

    def ranking(self, **changes):
        return self.settings.ranking.model_copy(update=changes)

    def listing(self, user, query=None, interests=None, **ranking):
        return self.engine.recommend(
            self.profiles(user), query or Query(), self.ranking(**ranking), NOW, interests
        )

    def top(self, user, k=10, **ranking):
        return self.listing(user, Query(k), **ranking).items


def taste_events(users=120, groups="ab", items=30, each=10, seed=0):
    """User `a7` clicks `each` random items of a0 to a29, and likewise for the other groups."""
    random = np.random.default_rng(seed)
    return [
        (f"{group}{user}", f"{group}{item}")
        for user in range(users // len(groups))
        for group in groups
        for item in random.choice(items, each, replace=False)
    ]


def share_of(group, items):
    return sum(item.startswith(group) for item in items) / len(items)
