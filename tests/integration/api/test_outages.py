import signal
import threading
from contextlib import closing

import pytest

from stream_rec.errors import StreamRecError
from stream_rec.live.health.pulse import Pulse
from stream_rec.local.broker import Broker
from stream_rec.local.valkey import Valkey
from stream_rec.roles.serve import worker as server
from stream_rec.settings import Settings
from tests.support.api import ids, serving
from tests.support.polling import eventually

CLICK = {"user_id": "a1", "item_id": "b1", "event": "click"}


def test_with_redis_away_the_answer_is_503_and_all_resumes(make_settings, tmp_path, process_group):
    valkey = Valkey(tmp_path, process_group)
    with serving(make_settings(redis=valkey.url, redis_options={"timeout_seconds": 1})) as api:
        expected = set(ids(api.plant().recommend("a1", k=60)))
        frozen = (
            lambda: valkey.process.send_signal(signal.SIGSTOP),
            lambda: valkey.process.send_signal(signal.SIGCONT),
        )
        for take_away, bring_back in (frozen, (valkey.stop, valkey.start)):
            take_away()
            try:
                for path in ("/v1/recommendations?user_id=a1", "/v1/trending", "/v1/status", "/readyz"):
                    response = api.http.get(path)
                    assert (response.status_code, response.headers["retry-after"]) == (503, "1")
                assert api.http.post("/v1/events?wait=true", json=CLICK).status_code == 503
                assert api.http.delete("/v1/users?user_id=a1").status_code == 503
                assert api.http.get("/healthz").status_code == 200
            finally:
                bring_back()
            eventually(api.ready)
            assert set(ids(api.recommend("a1", k=60))) == expected
        api.send([("a1", "b1")])
        assert set(ids(api.recommend("a1", k=60))) == expected - {"b1"}

        api.store.connection.call("CONFIG SET", "maxmemory", 1)
        assert len(ids(api.recommend("a1"))) == 10
        api.store.connection.call("CONFIG SET", "maxmemory", 0)
    valkey.stop()


def test_lists_stay_readable_without_kafka_or_any_worker(redis_url, tmp_path):
    with closing(Broker()) as broker:
        settings = Settings(
            redis=redis_url,
            kafka=broker.address,
            embedded_broker=True,
            namespace=f"outage-{broker.address.rpartition(':')[2]}",
            data_dir=tmp_path,
        )
        broker.create_topics(settings)
        with serving(settings) as api:
            expected = ids(api.plant().recommend("a1"))
    impatient = settings.kafka_options.model_copy(update={"timeout_seconds": 0.3})
    with serving(settings.model_copy(update={"kafka_options": impatient}), roles=()) as api:
        answer = api.recommend("a1")
        assert (ids(answer), answer["cached"]) == (expected, True)
        response = api.http.post("/v1/events", json=CLICK)
        assert response.status_code == 503
        assert "Kafka" in response.json()["error"]


def test_a_taken_port_is_a_clear_error(planted):
    with pytest.raises(StreamRecError, match="Cannot listen"):
        server.run(planted.settings, threading.Event(), Pulse("serve", planted.settings))
