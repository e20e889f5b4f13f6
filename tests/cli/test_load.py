from contextlib import closing

from stream_rec.local.valkey import Valkey
from stream_rec.store import Store
from tests.support.commands import command


def test_an_import_waits_out_a_stall_of_redis(make_settings, process_group, tmp_path):
    log, server = tmp_path / "log.csv", Valkey(tmp_path / "valkey", process_group)
    log.write_text("user_id,item_id,event,timestamp\nana,alien,click,1700000000\n")
    settings = make_settings(redis=server.url, redis_options={"timeout_seconds": 0.5})
    with closing(Store(settings).open()) as store:
        store.connection.call("CLIENT PAUSE", 3000, "WRITE")
        ran = command(settings, "import", log, "--json")
    server.stop()
    assert (ran.status, ran.json()["applied"]) == (0, 1)
