"""The programs in examples/, run as the docs say. Java and Go run with `make test-kafka`."""

import json
from functools import cache

import httpx
import pytest
from confluent_kafka import Consumer

from tests.support.api import serving
from tests.support.examples import VECTORS, build, output_of, run
from tests.support.polling import eventually
from tests.support.world import share_of

pytestmark = pytest.mark.timeout(900)  # a first build fetches and compiles the libraries

LANGUAGES = ["python", "node", *(pytest.param(name, marks=pytest.mark.kafka) for name in ("java", "go"))]
PSEUDONYM_KEY = "clé of the examples"
UNUSUAL = {"lists": {"format": "json"}, "privacy": {"pseudonym_key": PSEUDONYM_KEY}}


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    return cache(lambda language: build(language, tmp_path_factory.mktemp(language)))


@pytest.fixture(scope="module", params=[{}, UNUSUAL], ids=["default", "json and pseudonyms"])
def planted(make_settings, request):
    with serving(make_settings(**request.param)) as api:
        yield api.plant()


@pytest.mark.parametrize("language", LANGUAGES)
def test_the_vectors_agree_and_a_wrong_one_would_not(programs, language, tmp_path):
    check, vectors = programs(language)["check_vectors"], json.loads(VECTORS.read_bytes())
    assert f"{len(vectors['keys']) + len(vectors['lists'])} vectors agree" in output_of(check, VECTORS)
    key, listed = vectors["keys"][-1], vectors["lists"][-1]
    for wrong in (
        {"keys": [key | {"user_id": "someone else"}], "lists": []},
        {"keys": [], "lists": [listed | {"list": listed["list"] | {"at": 1.5}}]},
    ):
        (tmp_path / "wrong.json").write_text(json.dumps(wrong))
        done = run(check, tmp_path / "wrong.json")
        assert done.returncode and "Differs:" in done.stdout + done.stderr


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_produced_watch_changes_the_list_in_redis(planted, programs, language):
    if planted.store.connection.clustered:
        pytest.skip("the examples connect to one node")
    settings, user = planted.settings, f"é🎬 {{{language}}}:*"
    variables = {"STREAM_REC_PRIVACY__PSEUDONYM_KEY": PSEUDONYM_KEY} if settings.pseudonym_key else {}

    def call(name, *arguments):
        return output_of(programs(language)[name], *arguments, settings.namespace, **variables)

    eventually(
        lambda: (found := planted.store.lists.read([planted.store.keys.trending])[0]) and found.items[9:], 60
    )
    assert len(json.loads(call("lookup", settings.redis, user))) == 10
    call("produce", settings.kafka, user, "b3")
    key = planted.store.keys.users.of(settings.stored_id(user))
    eventually(lambda: planted.store.lists.read([key])[0], 60)
    items = json.loads(call("lookup", settings.redis, user))
    assert "b3" not in items
    assert share_of("b", items) >= 0.8


@pytest.fixture(scope="module")
def embedded(start_up):
    with start_up(kafka=None, redis=None, namespace="rec") as up:
        yield up


@pytest.mark.parametrize("language", LANGUAGES)
def test_each_producer_works_on_the_broker_of_up(embedded, programs, language):
    output_of(programs(language)["produce"], embedded.settings.kafka, language, "alien")
    export = f"{embedded.url}/v1/users?user_id={language}"
    eventually(lambda: "alien" in httpx.get(export, trust_env=False, timeout=60).text, 60)


@pytest.mark.kafka
def test_java_sends_a_whole_file_keyed_by_user(settings, programs, tmp_path):
    users = [7, "é🎬", 2**63 - 1]
    events = [{"user_id": users[n % 3], "item_id": f"à{n}", "event": "click"} for n in range(5_100)]
    sent = [(str(one["user_id"]).encode(), json.dumps(one, ensure_ascii=False).encode()) for one in events]
    sent += [(None, b"not JSON \xff"), (None, b"{}")]
    (tmp_path / "events.jsonl").write_bytes(b"\r\n".join(line for _, line in sent) + b"\n\n")
    arguments = (settings.kafka, tmp_path / "events.jsonl", settings.namespace)
    assert output_of(programs("java")["produce_file"], *arguments).split() == ["5000", "5102"]

    options = {
        "group.id": settings.namespace,
        "auto.offset.reset": "earliest",
        "isolation.level": "read_committed",
    }
    consumer, read = Consumer({"bootstrap.servers": settings.kafka, **options}), []
    consumer.subscribe([settings.topics.events])
    eventually(lambda: read.extend(consumer.consume(1000, 0.1)) or len(read) >= len(sent), 60)
    consumer.close()
    for key in {key for key, _ in sent if key}:
        assert [record.value() for record in read if record.key() == key] == [v for k, v in sent if k == key]
    assert {record.value() for record in read if record.key() is None} == {b"not JSON \xff", b"{}"}
