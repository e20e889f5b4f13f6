"""Real servers on loopback, beyond the embedded two: a Redis Cluster."""

import shutil
import socket

import pytest
import redis

from stream_rec.local.processes import stop
from stream_rec.local.valkey import LOOPBACK, Valkey, free_port
from tests.support.polling import eventually

SLOTS = 16384


def system_redis():
    """The path of the machine's own redis-server. Skips the test if there is none."""
    return shutil.which("redis-server") or pytest.skip("redis-server is not installed")


def connect(server):
    return redis.Redis(LOOPBACK, server.port, socket_timeout=10)


class Cluster:
    """Three primaries that share the slots equally."""

    def __init__(self, folder, group):
        self._folder, self._group = folder, group
        self.nodes = []
        self._bus_ports = []
        for index in range(3):
            first, last = SLOTS * index // 3, SLOTS * (index + 1) // 3 - 1
            connect(self._add_node()).execute_command("CLUSTER", "ADDSLOTSRANGE", first, last)
        self.url = self.nodes[0].url
        self.wait_until_agreed()

    def add_replica(self, primary):
        replica = self._add_node()
        self.wait_until_agreed()
        connect(replica).execute_command("CLUSTER", "REPLICATE", self.id_of(primary))
        eventually(lambda: connect(replica).info("replication").get("master_link_status") == "up")
        return replica

    def id_of(self, node):
        return connect(node).execute_command("CLUSTER", "MYID").decode()

    def wait_until_agreed(self):
        def agreed(node):
            info = connect(node).execute_command("CLUSTER", "INFO")
            nodes = connect(node).execute_command("CLUSTER", "NODES")
            known = nodes.count(b"\n") == len(self.nodes) and b"handshake" not in nodes
            return b"cluster_state:ok" in info and known

        eventually(lambda: all(map(agreed, self.nodes)), what="the cluster to form")

    def stop(self):
        stop(node.process for node in self.nodes)

    def _add_node(self):
        bus_port = free_port()
        options = ["--cluster-enabled", "yes", "--cluster-port", str(bus_port)]
        options += ["--cluster-node-timeout", "2000", "--repl-diskless-sync-delay", "0"]
        node = Valkey(self._folder / f"node-{len(self.nodes)}", self._group, options)
        for other, other_bus in zip(self.nodes, self._bus_ports, strict=True):
            connect(node).execute_command("CLUSTER", "MEET", LOOPBACK, other.port, other_bus)
        self.nodes.append(node)
        self._bus_ports.append(bus_port)
        return node


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0
