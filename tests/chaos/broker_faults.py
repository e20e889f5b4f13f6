"""The faults of a broker, in the form that faults.py describes."""

import time
from itertools import count

from tests.support.apache_kafka import Node
from tests.support.kafka_scenes import open_transaction
from tests.support.records import clicks

# Each fault lasts as long as it takes to be noticed, so a long run wants that short.
BRISK = {
    "broker.session.timeout.ms": 2500,
    "controller.quorum.fetch.timeout.ms": 1500,
    "group.min.session.timeout.ms": 1000,
}


def of_embedded(broker, random):
    def take_down():
        broker.control("broker_set_down", 1)
        time.sleep(random.uniform(0.5, 3))
        broker.control("broker_set_up", 1)
        yield  # only now, since a producer that retried might itself send events twice

    return {"take the broker down": take_down}


def of_cluster(cluster, topic, random):
    """A broker that comes back is not waited for, so it catches up during the faults that follow."""
    numbers = count()

    def strike(how, choose):
        cluster.heal()
        node = choose()
        how(node)
        yield
        cluster.wait_for_leaders()
        node.start()

    def a_leader():
        return cluster.leader(topic, random.randrange(8))

    def kill_all():
        cluster.heal()
        for node in cluster.nodes.values():
            node.kill()
        cluster.heal()
        yield

    def abort():
        """None of its events may count, and those behind it wait."""
        producer = open_transaction(cluster.address, topic, clicks(50), name=next(numbers))
        yield
        producer.abort_transaction(120)

    return {
        "kill a leader": lambda: strike(Node.kill, a_leader),
        "kill the controller": lambda: strike(Node.kill, cluster.controller),
        "restart a leader cleanly": lambda: strike(Node.stop, a_leader),
        "freeze a leader": lambda: strike(Node.freeze, a_leader),
        "kill every broker": kill_all,
        "abort a transaction": abort,
    }
