"""What a release has stored must open in every later one.

format-1.msgpack holds the commands that rebuild a small namespace as format 1 wrote it: a checkpoint with
deltas after it, a model, a catalogue, a merge and an erasure. Never regenerate it. A new format adds a file.
"""

from pathlib import Path

import msgpack

from stream_rec.engine.query import Query
from stream_rec.live.export import export_user
from stream_rec.schema.items import Item
from stream_rec.store import Store
from tests.support.inline import T0, Inline, event


def test_format_1_opens_whole(make_settings):
    settings = make_settings(signals={"weights": {"share": 0.9}})
    connection = Store(settings).connection
    for command, key, *arguments in msgpack.unpackb(
        Path(__file__).with_name("format-1.msgpack").read_bytes()
    ):
        connection.call(command, f"{settings.namespace}:{key}", *arguments)
    system = Inline(settings)
    assert system.totals() == (650, 0, 1)
    assert system.ingestor.resume("rec.events/0") == 651

    engine = system.ranker.follower.engine
    ann = export_user(system.settings, system.store, "ann", engine.name_of)
    assert ann["events"] == [
        {"item_id": "a1", "event": "watch", "timestamp": T0 + 13000, "watch_ratio": 0.5},
        {"item_id": "a2", "event": "rating", "timestamp": T0 + 13001.25, "rating": 4},
        {"item_id": "a3", "event": "share", "timestamp": T0 + 13002},
    ]
    assert (ann["interests"]["tags"], ann["merged"][0]["stored_as"]) == (("x",), "guest")
    assert engine.item("a1") == Item("a1", "First", tags=("x",), features={"f": 0.5})
    assert (engine.model.version, len(engine.model.keys)) == (1, 79)  # one item has too few users
    assert engine.similar("c0", Query(1), 1).items == ["c1"]

    system.rank()
    listed = system.cached("user:ann").items
    assert {item[0] for item in listed[:10]} == {"a"}
    assert "a4" not in listed

    again = [event("ann", "a1", "watch", 13000, watch_ratio=0.5), event("ann", "x", event_id="r1")]
    system.send([*again, event("erased", "b1", at=13003)])
    assert system.totals() == (650, 3, 1)
