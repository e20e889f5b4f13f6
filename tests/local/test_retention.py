from contextlib import closing

from stream_rec.kafka.sender import Sender
from stream_rec.kafka.topics import Admin
from stream_rec.local import retention
from stream_rec.local.broker import Broker
from stream_rec.store import Store


def test_a_record_goes_only_when_it_is_applied_and_past_both_margins(make_settings, monkeypatch):
    monkeypatch.setattr(retention, "KEPT_RECORDS", 4)
    monkeypatch.setattr(retention, "KEPT_TURNS", 3)
    with closing(Broker()) as broker:
        settings = make_settings().model_copy(update={"kafka": broker.address})
        broker.create_topics(settings)
        store, admin, sender, topic = (
            Store(settings),
            Admin(settings),
            Sender(settings),
            settings.topics.events,
        )
        for _ in range(20):
            [number] = sender.send(topic, [(b"key", b"value")])
        info = admin.describe([topic])[topic]
        keeper, partition, starts = retention.Retention(settings, store, broker), info.partitions[number], []
        for applied in (5, 10, 10, 10, 11, 12, 20):
            store.progress.announce({info.partition_id(number, []): applied})
            keeper.turn()
            starts.append(admin.starts([partition])[partition])
    assert starts == [0, 0, 0, 0, 5, 8, 11]
