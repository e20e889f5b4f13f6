"""`python -m tests.store.make_sample` writes the sample of the present format, while that is unreleased."""

import tempfile
from contextlib import closing
from pathlib import Path

import msgpack

from stream_rec.live.checkpoints import Checkpoints
from stream_rec.live.users.changes import Users
from stream_rec.local.processes import ProcessGroup
from stream_rec.local.valkey import Valkey
from stream_rec.roles.train.fitting import train_now
from stream_rec.schema.changes import Erase, Merge, Retract, SetAttributes, SetInterests
from stream_rec.schema.items import Interests
from stream_rec.settings import Settings
from stream_rec.store.format import FORMAT_VERSION
from tests.support.inline import T0, Inline, event, taste_groups


def fill(system):
    users = Users(system.settings, system.store)
    ann = [
        event("ann", "a1", "watch", 13000, watch_ratio=0.5),
        event("ann", "a2", "rating", 13001.25, rating=4, event_id="r1"),
        event("guest", "a3", "share", 13002),
    ]
    system.send([*taste_groups(), *ann, event("erased", "b1", at=13003), b"{broken"])
    first = {"item_id": "a1", "title": "First", "tags": ["x"], "features": {"f": 0.5}}
    system.send_items([first, {"item_id": "a4", "hidden": True}])
    users.apply(SetInterests("ann", T0 + 13100, Interests(("x",))))
    users.apply(SetAttributes("ann", T0 + 13100, {"country": "se"}))
    users.apply(Merge("ann", T0 + 13100, "guest"))
    users.apply(Erase("erased", T0 + 13100))
    train_now(system.settings, system.store)
    Checkpoints(system.settings, system.store).write()
    system.send([event(f"c{n // 2}", f"c{n % 2}", at=14_000 + n) for n in range(6)])

    # What format 1 did not have: a profile in pieces, a quantity, an undone like, and retractions.
    long = [event("long", f"l{n}", "purchase", 15_000 + 60 * n, quantity=3) for n in range(125)]
    long += [event("long", "l0", name, 23_000 + at) for at, name in enumerate(["like", "unlike"])]
    system.send([event("long", "junk", at=1), event("long", "private", at=2)])
    users.apply(Retract(None, T0 + 10, item="junk"))
    users.apply(Retract("long", T0 + 10, item="private"))
    system.send(long[:105])
    system.send(long[105:])


def commands(system):
    """Those that make every lasting key again, without the namespace. Cached lists are left out."""
    client = system.store.connection.client
    for key in sorted(client.scan_iter("rec:*")):
        name, kind = key.decode().removeprefix("rec:"), client.type(key)
        if client.ttl(key) >= 0:
            continue
        if kind == b"string":
            yield ["SET", name, client.get(key)]
        elif kind == b"hash":
            yield ["HSET", name, *(part for pair in client.hgetall(key).items() for part in pair)]
        elif kind == b"set":
            yield ["SADD", name, *client.smembers(key)]
        elif kind == b"zset":
            members = client.zrange(key, 0, -1, withscores=True)
            yield ["ZADD", name, *(part for member, score in members for part in (score, member))]
        else:
            for entry, fields in client.xrange(key):
                yield ["XADD", name, entry, *(part for pair in fields.items() for part in pair)]


def main():
    with tempfile.TemporaryDirectory() as folder, closing(ProcessGroup()) as group:
        server = Valkey(Path(folder), group)
        system = Inline(Settings(redis=server.url, signals={"weights": {"share": 0.9}}))
        fill(system)
        system.ingestor.tick()
        Path(__file__).with_name(f"format-{FORMAT_VERSION}.msgpack").write_bytes(
            msgpack.packb(list(commands(system)))
        )
        server.stop()


if __name__ == "__main__":
    main()
