"""The whole system as a Redis user with the documented rights and no more, through a failover."""

import json
import re
from pathlib import Path

import httpx

from stream_rec import Client
from stream_rec.settings import Settings
from stream_rec.store import Store, server
from tests.support.failover import OneAddress
from tests.support.polling import eventually
from tests.support.records import clicks, outcomes
from tests.support.servers import Cluster, connect
from tests.support.up import Up

MANUAL = (Path(__file__).parents[2] / "docs" / "operations.md").read_text()
RULES = dict(re.findall(r"^ACL SETUSER (\w+) on >PASSWORD (.*)$", MANUAL, re.MULTILINE))


def add_users(nodes, *more):
    for node in nodes:
        for user, rules in RULES.items():
            connect(node).execute_command("ACL", "SETUSER", user, "on", ">pw", *rules.split(), *more)


def test_every_role_works_and_a_failover_that_loses_writes_loses_no_event(process_group, tmp_path):
    assert RULES["rec"] == server.least_rights("rec")
    pair = OneAddress(tmp_path, process_group)
    nodes = [pair.primary, pair.replica]
    add_users(nodes)
    url, reader = pair.url.replace("//", "//rec:pw@"), Client(pair.url, username="app", password="pw")
    try:
        with (
            Up(process_group, Settings(redis=url, data_dir=tmp_path)) as up,
            httpx.Client(base_url=up.url, timeout=60) as http,
        ):

            def posted(first, users=50):
                events = [json.loads(value) for _, value in clicks(500, first, users)]
                return http.post("/v1/events?wait=true", json=events).status_code == 200

            eventually(lambda: posted(0), 120)
            assert reader.recommend("u1")
            pair.promote()
            eventually(lambda: posted(500), 120)
            workers = {child.pid for child in up.children()}
            pair.fail_over()
            eventually(lambda: posted(1000, users=60), 120)
            store = Store(up.settings)
            eventually(lambda: outcomes(store).get("applied") == 1500, 120)
            eventually(lambda: connect(pair.primary).exists("rec:user:u59") and reader.recommend("u59"), 120)
            assert workers == {child.pid for child in up.children()}

            assert http.post("/v1/items?wait=true", json={"item_id": "i1", "hidden": True}).is_success
            assert http.delete("/v1/users?user_id=u1").is_success
            up.cli("train")
            up.cli("status", check=False)
            assert http.get("/metrics").is_success
        assert [connect(node).acl_log() for node in nodes] == [[], []]
    finally:
        pair.stop()


def test_a_cluster_needs_one_right_more(process_group, tmp_path):
    cluster = Cluster(tmp_path, process_group)
    try:
        add_users(cluster.nodes, "+cluster|slots")
        store = Store(Settings(redis=cluster.url.replace("//", "//rec:pw@"))).open()
        listener = store.listen()
        eventually(lambda: store.progress.announce({"p": 1}, [3]) or listener.wait(0.1) == {3})
        assert len(store.memory()) == 3
        assert Client(cluster.url, username="app", password="pw").recommend("ana") == []
    finally:
        cluster.stop()
