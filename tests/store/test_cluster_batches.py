import pytest

from stream_rec.store.connection import Connection, Unavailable
from tests.support.servers import Cluster, connect

KEYS = [f"key{number}" for number in range(30)]


def test_replies_keep_their_order_and_a_dead_node_makes_no_other_run_a_command_twice(process_group, tmp_path):
    cluster = Cluster(tmp_path, process_group)
    connection = Connection(cluster.url)
    assert connection.run([("INCRBY", key, at) for at, key in enumerate(KEYS)]) == list(range(len(KEYS)))
    first, dead, last = cluster.nodes
    for node in (first, last):  # so that they go on answering
        connect(node).config_set("cluster-require-full-coverage", "no")
    dead.process.kill()
    dead.process.wait()
    with pytest.raises(Unavailable):
        connection.run([("INCRBY", key, 100) for key in KEYS])
    for node in map(connect, (first, last)):
        held = {key.decode(): int(node.get(key)) for key in node.keys()}  # noqa: SIM118
        assert held and held == {key: 100 + KEYS.index(key) for key in held}
    cluster.stop()
