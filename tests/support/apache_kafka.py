"""Apache Kafka on loopback, in KRaft mode. STREAM_REC_TEST_KAFKA_VERSION picks the release."""

import json
import os
import re
import shutil
import signal
import subprocess
import uuid
from contextlib import suppress

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient

from stream_rec.local.processes import stop
from stream_rec.local.valkey import LOOPBACK, free_port
from tests.support.maven import class_path, java
from tests.support.polling import eventually
from tests.support.servers import listening

NEWEST = "4.4.0"
VERSION = os.environ.get("STREAM_REC_TEST_KAFKA_VERSION", NEWEST)
START_SECONDS = 240

# Fewer threads and smaller buffers than a server's. None of these changes what a client sees.
FRUGAL = {
    "num.network.threads": 1,
    "num.io.threads": 2,
    "background.threads": 2,
    "group.coordinator.threads": 1,
    "log.cleaner.dedupe.buffer.size": 4 * 2**20,
    "log.index.size.max.bytes": 2**18,
}


def kafka_class_path():
    # The logger comes first, so that its release of the logging interface is the one on the path.
    return class_path("org.slf4j:slf4j-simple:1.7.36", f"org.apache.kafka:kafka_2.13:{VERSION}")


class Node:
    """One process, both broker and controller, with its `properties`, data and `log` in `folder`."""

    def __init__(self, folder, group, properties, java_options=()):
        self.folder, self.log, self.data = folder, folder / "server.log", folder / "data"
        self.process, self._frozen = None, False
        self._group, self._file, self._java_options = group, folder / "server.properties", java_options
        folder.mkdir(parents=True)
        properties = properties | {"log.dirs": self.data}
        self._file.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
        self.id = int(properties["node.id"])
        self.port = int(properties["advertised.listeners"].split(",")[0].rpartition(":")[2])

    def format(self, *options):
        arguments = ["format", "--cluster-id", uuid.uuid4().hex[:21] + "A", "--config", self._file, *options]
        command = java(kafka_class_path(), "kafka.tools.StorageTool", *arguments)
        done = subprocess.run(command, capture_output=True, text=True)
        assert not done.returncode, done.stdout + done.stderr

    def format_like(self, other):
        """Join the cluster of a node that is formatted and not yet started, which saves starting a JVM."""
        shutil.copytree(other.data, self.data)
        meta = self.data / "meta.properties"
        text = re.sub(r"directory\.id=.*", "", meta.read_text())  # a broker makes up its own
        meta.write_text(text.replace(f"node.id={other.id}", f"node.id={self.id}"))

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None and not self._frozen

    def start(self):
        """Returns at once. Thaws a frozen node, and does nothing if the node is running."""
        if self._frozen:
            self.process.send_signal(signal.SIGCONT)
            self._frozen = False
        if not self.running:
            options = ["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", *self._java_options]
            with self.log.open("ab") as log:
                command = java(kafka_class_path(), *options, "kafka.Kafka", self._file)
                self.process = self._group.spawn(command, stdout=log, stderr=log)

    def wait_until_listening(self):
        def ready():
            if not self.running:
                raise RuntimeError(f"Kafka ended while starting:\n{self.log.read_text()[-4000:]}")
            return listening(self.port)

        eventually(ready, START_SECONDS, f"Kafka to listen; see {self.log}", interval=0.1)

    def stop(self):
        """A controlled shutdown, which hands over the node's partitions first."""
        stop([self.process], grace_seconds=60)

    def freeze(self):
        """Go silent with the connections left open, as a host does that loses its power or its network."""
        self.process.send_signal(signal.SIGSTOP)
        self._frozen = True

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()


class ApacheKafka:
    """A running cluster. `address` is for clients, `admin` an AdminClient, and `nodes` are by id from 1.

    `properties` are added to every broker's. `listeners` maps the names of further listeners to their
    security protocols, and `addresses` has each one's bootstrap servers. As on a broker that nobody has
    configured, a topic is created for any client that asks for it, with one partition and one replica.
    """

    def __init__(self, folder, group, size=1, properties=None, listeners=None, format=(), java_options=()):
        protocols = {"PLAINTEXT": "PLAINTEXT", **(listeners or {}), "CONTROLLER": "PLAINTEXT"}
        ids = range(1, size + 1)
        places = {name: {one: f"{LOOPBACK}:{free_port()}" for one in ids} for name in protocols}
        self.addresses = {name: ",".join(place.values()) for name, place in places.items()}
        self.address = self.addresses["PLAINTEXT"]
        shared = {
            "process.roles": "broker,controller",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": ",".join(f"{one}@{places['CONTROLLER'][one]}" for one in ids),
            "listener.security.protocol.map": ",".join(map(":".join, protocols.items())),
            "offsets.topic.num.partitions": 3,
            "offsets.topic.replication.factor": size,
            "transaction.state.log.num.partitions": 1,
            "transaction.state.log.replication.factor": size,
            "transaction.state.log.min.isr": min(size, 2),
            "group.initial.rebalance.delay.ms": 0,
            # A dead broker is noticed in 4 s instead of 9, and logs are cleaned within seconds.
            "broker.heartbeat.interval.ms": 500,
            "broker.session.timeout.ms": 4000,
            "log.initial.task.delay.ms": 1000,
            "log.retention.check.interval.ms": 1000,
            "log.cleaner.backoff.ms": 300,
            "unclean.leader.election.interval.ms": 1000,
        }
        self.nodes = {}
        for one in ids:
            bound = [f"{name}://{place[one]}" for name, place in places.items()]
            own = {"node.id": one, "listeners": ",".join(bound), "advertised.listeners": ",".join(bound[:-1])}
            self.nodes[one] = Node(
                folder / f"node-{one}", group, FRUGAL | shared | own | (properties or {}), java_options
            )
        first, *others = self.nodes.values()
        first.format(*format)
        for node in others:
            node.format_like(first)
        try:
            self.heal()
        except BaseException:
            self.close()
            raise

    @property
    def admin(self):
        """Keep it in a variable while its requests are under way."""
        running = ",".join(f"{LOOPBACK}:{node.port}" for node in self.nodes.values() if node.running)
        return AdminClient({"bootstrap.servers": running, "log_level": 0, "error_cb": lambda error: None})

    def heal(self):
        """Start the nodes that are down, and wait until every replica is in sync."""
        for node in self.nodes.values():
            node.start()
        for node in self.nodes.values():
            node.wait_until_listening()
        self.wait_until(
            lambda brokers, partitions: (
                brokers == set(self.nodes) and all(len(one.isrs) == len(one.replicas) for one in partitions)
            ),
            "every replica to be in sync",
        )

    def wait_for_leaders(self):
        """Wait until every partition that has a running replica is led by one."""
        running = {one for one, node in self.nodes.items() if node.running}
        self.wait_until(
            lambda _, partitions: all(
                one.leader in running for one in partitions if running & {*one.replicas}
            ),
            "leaders",
        )

    def wait_until(self, check, what):
        """Wait for `check(ids of the live brokers, metadata of all partitions)`."""

        def holds():
            with suppress(KafkaException):
                found = self.admin.list_topics(timeout=2)
                partitions = [one for topic in found.topics.values() for one in topic.partitions.values()]
                return check(set(found.brokers), partitions)

        eventually(holds, START_SECONDS, what, interval=0.1)

    def wait_until_all_agree(self, topic, check):
        """Wait for `check(the topic's metadata or None)` to hold several times, each a new client's view."""

        def holds():
            return all(check(self.admin.list_topics(timeout=30).topics.get(topic)) for _ in range(6))

        eventually(holds, 60, f"the brokers to agree on {topic}")

    def leader(self, topic, partition=0):
        return self.nodes[self.admin.list_topics(topic, 30).topics[topic].partitions[partition].leader]

    def controller(self):
        """The active controller. Clients are never told which it is, so this reads the nodes' own votes."""
        states = [
            json.loads((node.data / "__cluster_metadata-0" / "quorum-state").read_text())
            for node in self.nodes.values()
        ]
        return self.nodes[
            max(states, key=lambda state: (state["leaderId"] > 0, state["leaderEpoch"]))["leaderId"]
        ]

    def delete_topics(self):
        admin = self.admin
        if names := [name for name in admin.list_topics(timeout=30).topics if not name.startswith("__")]:
            for answer in admin.delete_topics(names).values():
                if (error := answer.exception()) and error.args[0].code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
                    raise error

    def close(self):
        for node in self.nodes.values():
            node.kill()
