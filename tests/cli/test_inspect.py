import json
import tomllib
from pathlib import Path

import pytest

from stream_rec.kafka.sender import Sender
from stream_rec.kafka.topics import Admin
from stream_rec.live.shared_settings.record import change_record
from stream_rec.settings import Settings
from stream_rec.sources.files import ReadOptions, read_events
from stream_rec.sources.inspection.findings import inspect_topic
from stream_rec.sources.topics import EventReader, Records
from tests.support.commands import command

SAMPLES = Path(__file__).parents[1] / "sources" / "files" / "samples"
ORDER = {"actor": {"id": "ana"}, "verb": "order", "when": 1700000000, "basket": [{"sku": "a"}, {"sku": "b"}]}


def test_a_topic_of_unknown_shape_gets_a_mapping_that_works_and_nothing_changes(make_settings):
    values = [json.dumps(one).encode() for one in (ORDER, ORDER | {"verb": "wave"})] + [b"\xff"]
    topic = f"orders-{make_settings().namespace}"
    theirs, settings = make_settings(sources={topic: {}}), make_settings()
    Admin(theirs).ensure([topic])
    Sender(theirs).send(topic, [(b"ana", value) for value in values])

    found = command(settings, "inspect", topic, "--json").json()
    assert [(event["item_id"], event["event"]) for event in found["first"]] == [
        ("a", "purchase"),
        ("b", "purchase"),
    ]
    assert found["rejected"] == 3
    assert "record 2 and 1 more: unknown `event` 'wave'" in found["notes"][0]
    assert found["mapping"].endswith('["wave"]')
    pasted = Settings(**tomllib.loads(found["mapping"]))
    batch = EventReader(pasted, topic).read(Records(values, (), [2e9] * 3))[0]
    assert (batch.users, batch.times.tolist()) == (["ana"] * 2, [1700000000] * 2)

    told = command(settings, "inspect", topic, "--ignore", "wave")
    assert "2 read, 1 rejected, 1 ignored" in told.out and 'ignore = ["wave"]' in told.out
    missing = command(settings, "inspect", f"no-{topic}")
    assert (missing.status, Admin(settings).describe([f"no-{topic}"])) == (1, {})
    assert "no file or topic" in missing.err


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("segment.jsonl", 3),
        ("sessions-nested.jsonl", 2),
        ("personalize-watch.csv", 2),
        ("shop-addtocart.csv", 4),
    ],
)
def test_the_mapping_for_a_file_reads_it_as_shown(settings, name, count):
    found = command(settings, "inspect", SAMPLES / name, "--json").json()
    pasted = Settings(**tomllib.loads(found["mapping"]))
    batch = read_events(SAMPLES / name, pasted, ReadOptions(source=next(iter(pasted.sources)))).batch
    assert (len(batch), batch.times.tolist()) == (count, [event["timestamp"] for event in found["first"]])
    assert batch.values.tolist() == [event.get("value", 0) for event in found["first"]]


def test_a_catalogue_and_what_would_stop_a_load_need_no_server(tmp_path):
    settings = Settings(data_dir=tmp_path)
    assert "as items: 2 read" in command(settings, "inspect", SAMPLES / "tmdb-genres.csv").out
    assert "A load would stop: most shares" in command(settings, "inspect", SAMPLES / "watch-percent.csv").out
    assert "could both be item_id" in command(settings, "inspect", SAMPLES / "woo-id-and-sku.csv").out


def inspected(records):
    values = [json.dumps(one).encode() for one in records]
    sample = Records(values, [None] * len(values), [1.7e9] * len(values))
    return inspect_topic("bus", sample, Settings(), ReadOptions(), None, None)


@pytest.mark.parametrize(
    "wrap",
    [lambda row: {"op": "c", "after": row}, lambda row: row, lambda row: {"product": row}],
    ids=["debezium", "plain", "nested"],
)
@pytest.mark.parametrize(
    ("key", "cells", "hidden"),
    [
        ("is_active", [True, False], [False, True]),
        ("published", [1, 0], [False, True]),
        ("isArchived", ["false", "true"], [False, True]),
        ("status", ["Active", "draft"], [False, True]),
        ("is_vegan", [True, False], [None, None]),
        ("status", [1, 0], [None, None]),  # a code, which may mean anything
    ],
)
def test_a_catalogue_topic_gets_the_flag_that_hides_its_items(wrap, key, cells, hidden):
    found = inspected(wrap({"id": f"i{n}", "name": "Mug", key: cell}) for n, cell in enumerate(cells))
    assert [item.get("hidden") for item in found.read] == hidden


def test_a_flag_of_which_only_some_words_are_known_is_pointed_out():
    found = inspected({"id": word, "name": "Mug", "status": word} for word in ("draft", "on order"))
    assert [item.get("hidden") for item in found.read] == [True, None]
    assert ["`status` may hide items" in warning for warning in found.warnings] == [True]


def test_an_unknown_event_with_no_item_is_named_as_one_to_ignore(tmp_path):
    (tmp_path / "log.csv").write_text("user_id,item_id,event\nana,mug,click\nana,,ping\nana,,click\n")
    in_file = read_events(tmp_path / "log.csv", Settings()).rejections
    found = inspected([ORDER, ORDER | {"verb": "ping", "basket": []}, ORDER | {"basket": []}])
    assert (
        [row.reason for row in found.rejected]
        == [row.reason for row in in_file]
        == [
            "unknown `event` 'ping' has no item: add it to `ignore`",
            "Object missing required field `item_id`",
        ]
    )


def test_trying_a_mapping_on_a_topic_speaks_of_that_topic_alone(settings, store, make_settings, tmp_path):
    topic, config = f"tried-{settings.namespace}", tmp_path / "bus.toml"
    theirs = make_settings(sources={topic: {}})
    Admin(theirs).ensure([topic])
    Sender(theirs).send(topic, [(b"ana", json.dumps(ORDER).encode())])
    change_record(store, lambda record: record.after_apply({}))
    config.write_text('[sources.other]\nevent = "view"\n')
    assert command(settings, "inspect", topic, "--config", config).err == ""
    assert "this file" in command(settings, "inspect", SAMPLES / "segment.jsonl", "--config", config).err
    config.write_text(f'[sources.{topic}]\neach = "basket"\n')
    told = command(settings, "inspect", topic, "--config", config).err
    assert told == f"Trying the given mapping of {topic}, which is not live.\n"
