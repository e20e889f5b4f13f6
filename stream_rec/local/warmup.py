"""Have numba compile the hot loops once, before several processes would each do so at the same time.

Run as a module, this fills numba's cache and leaves a stamp beside it.
"""

import json
import sys
import time

from stream_rec.compiled import cache_folder

_STAMP = f"filled-for-{sys.implementation.cache_tag}"


def command() -> list[str]:
    return [sys.executable, "-P", "-m", __name__]


def is_done() -> bool:
    """Whether the cache was filled for this Python and these sources, or there is nowhere to keep one."""
    folder = cache_folder()
    return folder is None or (folder / _STAMP).exists()


def _exercise() -> None:
    """Take a tiny log through every step that an event or a request waits for.

    The trainer compiles its own code, under `nice`, while the rest already works.
    """
    import numpy as np

    from stream_rec.engine.audience import Appeal, alike_items
    from stream_rec.engine.engine import Engine
    from stream_rec.engine.feeds.feed import Feed
    from stream_rec.engine.query import Query, Subject
    from stream_rec.engine.training.fit import learn
    from stream_rec.live.writing.attribution import places
    from stream_rec.live.writing.kernels import load_kernels
    from stream_rec.schema.events import EventParser
    from stream_rec.schema.items import Interests, Item
    from stream_rec.settings import Settings
    from stream_rec.settings.feeds import Boost, Cap, FeedSettings
    from stream_rec.signals.deltas import Deltas
    from stream_rec.signals.encode import to_records
    from stream_rec.signals.entries import decode_deltas, encode_deltas
    from stream_rec.signals.merge import merge
    from stream_rec.signals.records import Profiles

    settings, now, users = Settings(), time.time(), 30
    owners = np.repeat(np.arange(users), 10)
    events = [
        {"user_id": int(user), "item_id": n * 7 % 41, "event": "skip" if n < 5 else "click"}
        for n, user in enumerate(owners)
    ]
    times = [now - 60 * (len(events) - n) for n in range(len(events))]
    batch, _ = EventParser(settings).parse_records([json.dumps(event).encode() for event in events], times)

    engine = Engine(settings)
    merged = merge(Profiles.unpack([None] * users), owners, to_records(batch, now), engine.signals)
    merged.deltas.set_voters(np.arange(users))
    places(["a.AAAA"], ["item"], ["a"])
    hits, chain = merged.deltas.between(0, users)
    engine.fold(decode_deltas([encode_deltas(Deltas(hits, chain, list(map(str, hits["item"]))))]))
    load_kernels(engine.signals)
    Engine(settings).load_counts(engine.dump_counts())
    catalogue = [
        Item(str(n), title=f"Item {n % 5}", tags=(f"tag {n % 3}",), embedding=(1.0, n)) for n in range(45)
    ]
    profiles = Profiles.unpack(merged.profiles.pack())
    ranking = settings.ranking
    engine.rank(profiles, 10, ranking, now)
    engine.update_catalogue(catalogue)
    engine.use(learn(profiles, catalogue, settings, None, blend=False))
    engine.rank(profiles, 10, ranking, now)
    engine.similar_lists(engine.take_changed(10), 10, now)
    engine.trending(Query(), now, profiles[0], ranking)
    key = profiles.records["item"][0]
    Appeal(key, list(alike_items(engine.evidence, key)), now).scores(profiles)
    engine.rerank(profiles[0], ["1", "2"], ranking, now)
    query = Query(tags=("tag 1",), exclude=("1",), explain=True)
    diverse = ranking.model_copy(update={"diversity": 0.5})
    engine.recommend(profiles[0], query, diverse, now, Interests(tags=("tag 1",)))
    boost = Boost(when="'tag 1' IN tags", factor=2)
    for source in ("personal", "continue", "again", "together"):
        ruled = FeedSettings(source=source, boost=(boost,), cap=(Cap(by="tags", at_most=1),))
        engine.lists(Feed.of("", ruled, ranking), profiles[0], [Subject(seeds=["1"])], Query(), now)


def main() -> None:
    _exercise()
    if folder := cache_folder():
        (folder / _STAMP).touch()


if __name__ == "__main__":
    main()
