"""A team's own topic and files, through a running system."""

import json

from stream_rec.kafka.publisher import Publisher
from tests.support.commands import command
from tests.support.records import START


def calls(visitor, user):
    ids = {"anonymousId": visitor, "timestamp": START}
    return [
        {"type": "page", **ids},
        {"type": "track", "event": "Product Viewed", "properties": {"product_id": "mug"}, **ids},
        {"type": "identify", "userId": user, **ids},
    ]


def test_a_topic_and_a_file_of_segment_calls_give_the_same(start, tmp_path):
    topic = f"{tmp_path.name}.tracks"
    api = start(sources={topic: {"preset": "segment"}})
    records = [(b"a", json.dumps(call).encode()) for call in calls("a", "ana")]
    Publisher(api.settings, api.store, 60).publish(topic, records, wait=True)
    assert api.get("/v1/status")["events"] == {"applied": 1, "duplicate": 0, "rejected": 0, "ignored": 2}
    for verb in ("send", "import"):
        (tmp_path / "calls").write_text("\n".join(map(json.dumps, calls(f"before-{verb}", verb))))
        ran = command(api.settings, verb, tmp_path / "calls", "--source", topic, "--json")
        assert (ran.json()["rows"], ran.json()["ignored"]) == (3, 2)
        assert "user_id from userId or anonymousId" in ran.err
    for user in ("ana", "send", "import"):
        assert [event["item_id"] for event in api.get("/v1/users", user_id=user)["events"]] == ["mug"]
