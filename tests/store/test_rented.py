"""Redis as teams rent it: failovers, Sentinel, TLS and restricted users."""

import asyncio
import shutil
import socket
import subprocess
from contextlib import closing

import pytest
import redis

from stream_rec import AsyncClient, Client, StreamRecError
from stream_rec.local.valkey import LOOPBACK, Valkey, free_port
from stream_rec.settings import Settings
from stream_rec.store import Store, Unavailable, server
from tests.support.failover import OneAddress, Sentinel, Watched
from tests.support.inline import Inline, taste_groups
from tests.support.polling import eventually
from tests.support.servers import connect, system_redis


def works(call):
    try:
        return call()
    except Unavailable:
        return None


class Readers:
    """A `Client` and an `AsyncClient` that keep their connections."""

    def __init__(self, url, **options):
        self._loop = asyncio.new_event_loop()
        self._plain, self._async = Client(url, **options), AsyncClient(url, **options)

    def lists(self, user):
        return [self._plain.recommend(user), self._loop.run_until_complete(self._async.recommend(user))]

    def personal(self, user):
        return all(found.source == "personal" for found in self.lists(user))

    def close(self):
        self._plain.close()
        self._loop.run_until_complete(self._async.close())
        self._loop.close()


def fill(settings):
    system = Inline(settings)
    system.send(taste_groups())
    system.rank()
    return system


@pytest.fixture(scope="module", params=["valkey", "redis-server"])
def node(request, process_group, tmp_path_factory):
    binary = system_redis() if request.param == "redis-server" else None
    node = Valkey(tmp_path_factory.mktemp("acl"), process_group, binary=binary)
    yield node
    node.stop()


@pytest.fixture
def dead_port():
    """A port that is ours, and on which nothing answers."""
    with socket.socket() as held:
        held.bind((LOOPBACK, 0))
        yield held.getsockname()[1]


def user_with(node, rules):
    connect(node).execute_command("ACL", "SETUSER", "app", "reset", "on", ">secret", *rules.split())
    return node.url.replace("//", "//app:secret@")


def test_writers_readers_and_listeners_follow_a_failover_behind_one_address(
    process_group, tmp_path, dead_port
):
    pair = OneAddress(tmp_path, process_group)
    try:
        store, readers = Store(Settings(redis=pair.url)).open(), Readers(pair.url)
        listener = store.listen()
        store.count({"earlier": 1})
        assert readers.lists("a0") == [[], []]
        pair.fail_over()
        # The demoted node is cut off, so it passes on neither lists nor wake-ups.
        connect(pair.replica).replicaof(LOOPBACK, dead_port)
        eventually(lambda: works(lambda: store.count({"seen": 1}) or True))
        assert connect(pair.primary).hget(store.keys.catalogue.counters, "seen") == b"1"
        eventually(lambda: works(lambda: store.progress.announce({}, [3]) or listener.wait(0.1)) == {3})
        fill(Settings(redis=pair.url))
        eventually(lambda: readers.personal("a0"))
        readers.close()
    finally:
        pair.stop()


def test_a_reader_may_be_pointed_at_a_replica(process_group, tmp_path):
    pair = OneAddress(tmp_path, process_group)
    try:
        fill(Settings(redis=pair.url))
        with closing(Readers(pair.replica.url)) as readers:
            eventually(lambda: readers.personal("a0"))
    finally:
        pair.stop()


def test_sentinels_lead_to_the_new_primary(process_group, tmp_path, dead_port):
    pair = Watched(tmp_path, process_group)
    url = f"redis+sentinel://{LOOPBACK}:{dead_port},{LOOPBACK}:{pair.sentinel.port}/main/2"
    try:
        settings = Settings(redis=url, redis_options={"sentinel_password": "watch"})
        store, readers = Store(settings).open(), Readers(f"{url}?sentinel_password=watch")
        listener = store.listen()
        assert readers.lists("a0") == [[], []]
        pair.primary.process.kill()
        pair.primary.process.wait()
        eventually(lambda: works(lambda: store.count({"seen": 1}) or True), 60)
        eventually(lambda: works(lambda: store.progress.announce({}, [3]) or listener.wait(0.1)) == {3})
        fill(settings)
        eventually(lambda: works(lambda: readers.personal("a0")))
        assert redis.Redis(LOOPBACK, pair.replica.port, db=2).exists("rec:user:a0")
        readers.close()
        with pytest.raises(Unavailable, match="No master found for 'main'") as refusal:
            Client(url, sentinel_password="hunter2").trending()
        assert "hunter2" not in str(refusal.value)
    finally:
        pair.stop()


@pytest.mark.parametrize(
    "url", ["redis+sentinel://:pw@host", "redis+sentinel://:pw@a,,b/main", "redis+sentinel://a:pw/main"]
)
def test_a_faulty_sentinel_address_is_refused_without_its_password(url):
    with pytest.raises(StreamRecError, match="must be a URL") as refusal:
        Client(url)
    assert "pw" not in str(refusal.value)


def test_mutual_tls_directly_and_through_a_sentinel(process_group, tmp_path):
    port, sentinel_port = free_port(), free_port()
    pem, key = str(tmp_path / "node.crt"), str(tmp_path / "node.key")
    openssl = shutil.which("openssl") or pytest.skip("openssl is not installed")
    request = f"req -x509 -newkey rsa:2048 -nodes -subj /CN=node -addext subjectAltName=IP:{LOOPBACK}"
    subprocess.run([openssl, *request.split(), "-out", pem, "-keyout", key], check=True, capture_output=True)
    tls = {"tls-cert-file": pem, "tls-key-file": key, "tls-ca-cert-file": pem, "tls-replication": "yes"}
    options = [word for name, value in tls.items() for word in (f"--{name}", value)]
    node = Valkey(tmp_path / "node", process_group, [*options, "--tls-port", str(port)], system_redis())
    lines = [f"{name} {value}" for name, value in tls.items()] + [f"tls-port {sentinel_port}"]
    sentinel = Sentinel(tmp_path, process_group, port, lines, system_redis())
    files = {"ca_file": pem, "cert_file": pem, "key_file": key}
    try:
        for url in (f"rediss://{LOOPBACK}:{port}", f"rediss+sentinel://{LOOPBACK}:{sentinel_port}/main"):
            settings = Settings(redis=url, redis_options=files)
            eventually(lambda settings=settings: works(Store(settings).open))
            fill(settings)
            with closing(Readers(url, **settings.redis_options.client_options())) as readers:
                assert readers.personal("a0")
            with pytest.raises(Unavailable, match="CERTIFICATE_VERIFY_FAILED"):
                Store(Settings(redis=url)).open()
    finally:
        sentinel.stop()
        node.stop()


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ("-info", "+info"),
        ("resetchannels", "&rec:*"),
        ("-@pubsub resetchannels", "+@pubsub &rec:*"),
        ("-@scripting", "+@scripting"),
        ("-xadd -time", "+xadd +time"),
        ("resetkeys ~other:*", "~rec:*"),
        ("resetkeys %R~rec:*", "~rec:*"),
    ],
)
def test_a_missing_right_stops_the_start_and_is_named(node, change, named):
    url = user_with(node, f"{server.least_rights('rec')} {change}")
    with pytest.raises(StreamRecError) as refusal:
        Store(Settings(redis=url)).open()
    assert f"lacks these rights: {named}. " in str(refusal.value)
    assert not isinstance(refusal.value, Unavailable)  # which a role would wait out


def test_readers_need_only_to_read(node):
    fill(Settings(redis=user_with(node, server.least_rights("rec"))))
    with closing(Readers(user_with(node, "%R~rec:* +@read +@connection -@dangerous"))) as readers:
        assert readers.personal("a0")
        assert all(readers.lists("stranger"))
