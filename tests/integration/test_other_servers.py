"""The pipeline on a Redis Cluster that fails over and moves slots."""

from contextlib import closing
from random import Random

from redis.crc import key_slot

from stream_rec.local.valkey import LOOPBACK
from tests.chaos.run import generated_log, play, spoiled, verify
from tests.chaos.state import Undisturbed
from tests.chaos.system import System
from tests.support.polling import eventually
from tests.support.servers import Cluster, connect


def test_a_cluster_moves_a_slot_and_fails_over_without_loss(make_settings, process_group, tmp_path):
    records, cluster = spoiled(generated_log(6000, 3), 3), Cluster(tmp_path, process_group)
    target, source, doomed = cluster.nodes
    replica = cluster.add_replica(doomed)
    settings = make_settings(redis=cluster.url)

    def move_slot():
        """Half of a shard's keys are on each node while events arrive."""
        slot = next(s for shard in range(16) if 5461 <= (s := key_slot(b"{%d}" % shard)) < 10922)
        giver, taker = connect(source), connect(target)
        taker.execute_command("CLUSTER", "SETSLOT", slot, "IMPORTING", cluster.id_of(source))
        giver.execute_command("CLUSTER", "SETSLOT", slot, "MIGRATING", cluster.id_of(target))
        keys = giver.execute_command("CLUSTER", "GETKEYSINSLOT", slot, 100)
        assert len(keys) > 1
        giver.migrate(LOOPBACK, target.port, keys[::2], 0, 5000)
        yield
        while keys := giver.execute_command("CLUSTER", "GETKEYSINSLOT", slot, 100):
            giver.migrate(LOOPBACK, target.port, keys, 0, 5000)
        for node in (target, source, doomed):
            connect(node).execute_command("CLUSTER", "SETSLOT", slot, "NODE", cluster.id_of(target))

    def fail_over():
        doomed.process.kill()
        yield
        eventually(lambda: connect(replica).info("replication")["role"] == "master", 60)

    def nothing():
        yield

    try:
        with closing(System(settings, process_group, tmp_path)) as system:
            system.start("ingest")
            system.start("rank")
            expected = Undisturbed(settings).after(records)
            system.wait_until_working()
            play(system, records, [(f.__name__, f) for f in (nothing, move_slot, fail_over)], Random(3))
            assert verify(system, records, expected) == []
    finally:
        cluster.stop()
