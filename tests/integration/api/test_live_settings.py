"""One set of settings for every role and command, with all five roles running."""

import json
import threading
import tomllib
from concurrent.futures import ThreadPoolExecutor

import pytest
from confluent_kafka import KafkaError
from msgspec.structs import replace

from stream_rec.kafka.dead_letters import read_letters
from stream_rec.kafka.json_topics import JsonWriter
from stream_rec.kafka.publisher import Publisher
from stream_rec.kafka.topics import Admin
from stream_rec.live.agreement import wait_for_workers
from stream_rec.live.follower import Follower
from stream_rec.live.sending import send_events
from stream_rec.live.shared_settings.backup import Backup
from stream_rec.live.shared_settings.record import change_record, read_record
from stream_rec.live.writing import backfill
from stream_rec.roles.train.fitting import train_now
from stream_rec.settings.shared import lists_digest, with_shared
from stream_rec.store import Store
from tests.support.api import ids, serving
from tests.support.commands import command
from tests.support.polling import eventually
from tests.support.roles import in_thread
from tests.support.world import START

SHARE = "[signals.weights]\nshare = 0.9\n"
POPULAR = '[ranking]\nmodel = "popularity"\n'


@pytest.fixture(scope="module")
def system(make_settings):
    with serving(make_settings(), ("ingest", "rank", "train", "monitor")) as api:
        api.store.models.freeze()  # a new model would outdate lists too
        yield api.plant()


@pytest.fixture
def api(system, write):
    yield system
    assert command(system.settings, "config", "apply", write("")).status == 0


@pytest.fixture
def write(tmp_path):
    def to_file(text, name="settings.toml"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return to_file


def apply(settings, file, *options):
    ran = command(settings, "config", "apply", file, "--json", *options)
    assert ran.status == 0, ran.err
    return ran.json()


def record(user, name):
    return json.dumps({"user_id": user, "item_id": "a1", "event": name, "timestamp": START}).encode()


def publish(settings, store, topic, *values):
    Publisher(settings, store, 120).publish(topic, [(None, value) for value in values], wait=True)


def empty(store):
    for node in store.connection.nodes():
        for key in node.scan_iter(f"{store.keys.namespace}:*"):
            store.connection.call("DEL", key)


def test_apply_shows_the_difference_and_returns_when_every_role_has_it(api, write):
    file = write(f'api_key = "hunter2"\n{SHARE}[events.names]\nforward = "share"\n')
    changes = [
        {"name": "events.names.forward", "old": None, "new": "share"},
        {"name": "signals.weights.share", "old": None, "new": 0.9},
    ]
    assert apply(api.settings, file, "--dry-run")["changes"] == changes
    assert command(api.settings, "config", "show", "--changed", "--json").json() == {}
    assert apply(api.settings, file) == {"applied": True, "changes": changes, "not_live": ["api_key"]}
    told = {beat["role"]: beat["settings"] for beat in api.store.workers.read().values()}
    assert told == dict.fromkeys(told, read_record(api.store).fingerprint) and len(told) == 5
    before = api.store.counters()["applied:share"]
    api.send([("by-http", "a1", "forward")])
    publish(api.settings, api.store, api.settings.topics.events, record("by-kafka", "forward"))
    assert api.store.counters()["applied:share"] == before + 2
    assert b"hunter2" not in api.store.shared_settings.read()

    shown = command(api.settings, "config", "show").out
    assert tomllib.loads(shown)["signals"]["weights"]["share"] == 0.9
    assert apply(api.settings, write(shown))["changes"] == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[ranking]\ndiversity = 7", "ranking.diversity"),
        ("[rankin]\ndiversity = 0.1", "rankin"),
        ("ranking = 3", "ranking"),
        ('[events.names]\ngo = "teleport"', "has no weight"),
        ("[ranking", "Cannot read"),
        (
            '[kafka_options]\ncreate_topics = false\n[events.topics]\nnowhere = "click"',
            "Missing Kafka topics",
        ),
    ],
)
def test_a_bad_file_is_named_and_changes_nothing(system, write, text, cause):
    before = read_record(system.store).values
    for options in ([], ["--dry-run"]):
        ran = command(system.settings, "config", "apply", write(text), *options)
        assert ran.status == 1 and cause in ran.err
    assert read_record(system.store).values == before


def test_leaving_a_setting_out_cannot_delete_profiles(settings, write):
    apply(settings, write("[privacy]\nidle_days = 1000\n"))
    ran = command(settings, "config", "apply", write(POPULAR))
    assert ran.status == 1 and "privacy.idle_days, which would fall from 1,000 to 180" in ran.err
    assert apply(settings, write("[privacy]\nidle_days = 180\n"))["changes"][0]["new"] == 180


def test_lists_follow_a_change_with_no_reload_and_no_failed_request(api, write, monkeypatch):
    eventually(lambda: not read_record(api.store).recount_due, 60)  # an earlier test's would load counts
    wait_for_workers(api.settings, api.store, "recount", api.store.recounts.requested)
    loads, done = [], threading.Event()
    monkeypatch.setattr(Follower, "_load", lambda self: loads.append(self))
    popular = ids(api.recommend("a1", model="popularity"))
    assert ids(api.recommend("a1")) != popular

    def keep_asking():
        statuses = set()
        while not done.wait(0.005):
            statuses.add(api.http.get("/v1/recommendations?user_id=a2").status_code)
            statuses.add(api.http.get("/v1/items?item_id=a2").status_code)
        return statuses

    with ThreadPoolExecutor(1) as pool:
        statuses = pool.submit(keep_asking)
        try:
            apply(api.settings, write(f'{POPULAR}[lists]\nformat = "json"\nsize = 20\n'))
            assert ids(api.recommend("a1")) == popular
        finally:
            done.set()
    assert (statuses.result(), loads) == ({200}, [])
    keys = [f"{api.settings.namespace}:{key}" for key in ("user:a1", "user:b7", "similar:a1", "trending")]
    eventually(lambda: all(value[:1] == b"{" for value in api.store.connection.get_many(keys)), 60)
    assert api.store.lists.read(keys)[0].items[:10] == popular
    assert all(len(cached.items) <= 20 for cached in api.store.lists.read(keys))


def test_another_weight_is_applied_to_what_was_counted_before(api, write):
    def leader():
        return ids(api.get("/v1/trending", k=1, explain=True))

    api.send([(f"fan{n}", "bookmarked", "bookmark") for n in range(100)])
    eventually(lambda: leader() == ["bookmarked"], 60)
    apply(api.settings, write("[signals.weights]\nbookmark = 0\n"))
    eventually(lambda: leader() != ["bookmarked"], 120)
    eventually(lambda: not read_record(api.store).recount_due, 30)


def test_a_new_input_topic_is_read_and_a_removed_one_is_not(api, write):
    topic = f"{api.settings.namespace}.clicks"
    apply(api.settings, write(f'[events.topics]\n"{topic}" = "click"\n'))
    publish(api.settings, api.store, topic, record("from-clicks", None))
    assert api.get("/v1/users", user_id="from-clicks")["events"][0]["event"] == "click"
    apply(api.settings, write(""))
    JsonWriter(api.settings).write(topic, [json.loads(record("too-late", "click"))])
    publish(api.settings, api.store, api.settings.topics.events, record("in-time", "click"))
    assert not any(api.store.shards.user("too-late"))


@pytest.mark.parametrize("verb", ["import", "send"])
def test_a_command_given_another_weight_says_so_and_acts_as_the_roles_do(api, write, verb):
    log = write(f"user_id,item_id,event\n{verb},a1,share\n{verb},a2,share\n", "log.csv")
    ran = command(api.settings, verb, log, "--config", write(SHARE), "--json", "--partial")
    assert (ran.status, ran.json()["rejected"]) == (1, 2)
    assert "signals.weights.share: unset -> 0.9" in ran.err
    apply(api.settings, write(SHARE))
    ran = command(api.settings, verb, log, "--json")
    assert ran.json()["rejected"] == 0 and "Warning" not in ran.err
    assert [one["event"] for one in api.get("/v1/users", user_id=verb)["events"]] == ["share"] * 2


def test_an_import_that_a_change_of_weights_overtakes_is_counted_again(settings, store, write, monkeypatch):
    def overtaken(*given):
        change_record(store, lambda stored: replace(stored, values=tomllib.loads(SHARE)))
        return real(*given)

    change_record(store, lambda stored: stored.after_start("ingest", {}))
    log, real = write("user_id,item_id,event\nann,a1,click\n", "log.csv"), backfill.backfill
    assert command(settings, "import", log).status == 0 and not read_record(store).recount_due
    monkeypatch.setattr(backfill, "backfill", overtaken)
    assert command(settings, "import", log).status == 0 and read_record(store).recount_due


def test_a_command_keeps_its_own_layout_of_a_file(system, write):
    log = write("who,item_id,event\nlaid-out,a1,tapped\nlaid-out,a2,view\n", "log.csv")
    layout = write('[events]\nfields = { user_id = "who" }\nnames = { tapped = "click" }\n')
    for verb, rejected in (("send", 1), ("import", 0)):
        ran = command(system.settings, verb, log, "--config", layout, "--json", "--partial")
        assert ran.json()["rejected"] == rejected
        assert "events.fields.user_id" in ran.err and "events.names.tapped" in ran.err
        assert ("Warning" in ran.err) == bool(rejected)
    assert {one["event"] for one in system.get("/v1/users", user_id="laid-out")["events"]} == {
        "click",
        "view",
    }


def test_send_counts_what_ingest_rejected_of_its_own_records_only(system):
    settings, store, topic = system.settings, system.store, system.settings.topics.events
    ours = [(None, record("s", "click")), (None, record("s", "teleport"))]

    def someone_else_sends(_sent):
        publish(settings, store, topic, record("other", "teleport"), b"junk")

    publisher = Publisher(settings, store, 120)
    totals = send_events(settings, store, publisher, topic, lambda: ours, someone_else_sends)
    assert totals == {"accepted": 1, "rejected": 1}


def test_a_role_restarted_with_a_new_setting_takes_all_along_and_one_with_an_old_file_does_not(
    settings, write
):
    store, changed = Store(settings), with_shared(settings, tomllib.loads(POPULAR))
    with in_thread("ingest", settings):
        with serving(settings, ("rank",)) as api:
            api.plant()
            before = api.recommend("a1")
        with serving(changed, ()) as api:  # with no rank worker, the old list stays in Redis
            after = api.recommend("a1")
            assert ids(after) != ids(before) and not after["cached"]
            with in_thread("rank", settings):
                key = store.keys.users.of("a1")
                eventually(lambda: store.lists.read([key])[0].settings == lists_digest(changed), 60)
                assert store.lists.read([key])[0].items[:10] == ids(after)
            apply(settings, write(SHARE))
        with serving(changed, ()) as api:
            api.send([("a1", "b1", "share")])


@pytest.mark.kafka
def test_the_copy_in_kafka_is_compacted(settings, write):
    apply(settings, write(SHARE))
    assert Admin(settings).config(settings.topics.settings)["cleanup.policy"] == "compact"


def test_a_rebuild_reads_its_first_record_under_the_applied_settings(settings, write):
    store = Store(settings)
    with in_thread("ingest", settings):
        publish(settings, store, settings.topics.events, record("early", "click"))
        apply(settings, write(SHARE))
        publish(settings, store, settings.topics.events, record("ann", "share"))
        applied = read_record(store).values
        store.connection.call("DEL", store.keys.settings)
        eventually(lambda: read_record(store).values == applied, 30)  # a running role puts it back
    empty(store)
    with in_thread("train", settings):  # it starts first, and knows only the old file
        eventually(lambda: read_record(store).by == "train", 60)
        with in_thread("ingest", settings):
            eventually(lambda: store.counters()["applied"] == 2, 120)
    assert (read_record(store).values, list(read_letters(settings))) == (applied, [])


def test_a_broker_that_forgot_gets_the_settings_from_redis(settings, broker, write):
    store, other = Store(settings), settings.model_copy(update={"kafka": broker.address})
    apply(settings, write(SHARE))
    with in_thread("ingest", other):
        spare = Store(other.model_copy(update={"namespace": f"spare-{other.namespace}"}))

        def comes_back():
            Backup(other, spare).restore()
            return read_record(spare).values == read_record(store).values != {}

        eventually(comes_back, 60)


def test_a_deployment_that_may_not_create_the_topic_starts_and_is_told(make_settings, write):
    settings = make_settings(kafka_options={"create_topics": False})
    store = Store(settings)
    with in_thread("ingest", settings):
        ran = command(settings, "config", "apply", write(SHARE))
        assert ran.status == 0 and f"no copy in {settings.topics.settings}" in ran.err
        publish(settings, store, settings.topics.events, record("ann", "share"))
    assert store.counters()["applied"] == 1
    assert not Admin(settings).describe([settings.topics.settings])


def test_a_deployment_whose_rights_leave_out_the_topic_is_told(settings, broker, write):
    settings = settings.model_copy(update={"kafka": broker.address})
    broker._call("topic_set_error", settings.topics.settings.encode(), KafkaError.TOPIC_AUTHORIZATION_FAILED)
    ran = command(settings, "config", "apply", write(SHARE))
    assert ran.status == 0 and f"no copy in {settings.topics.settings}" in ran.err
    assert read_record(Store(settings)).confirmed


def test_the_server_reports_and_follows_a_rollback(settings):
    with serving(settings, ("ingest",)) as api:
        api.plant()
        assert [train_now(settings, api.store)["version"] for _ in range(2)] == [1, 2]
        assert command(settings, "model", "rollback").status == 0
        [beat] = [beat for beat in api.store.workers.read().values() if beat["role"] == "serve"]
        model = api.get("/v1/model")
        assert (beat["model"], model["version"], model["frozen"]) == (1, 1, True)
        assert [(one["version"], one["live"]) for one in model["versions"]] == [(2, False), (1, True)]
        assert api.get("/v1/status")["model"]["frozen"]
