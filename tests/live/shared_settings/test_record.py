import random

import pytest

from stream_rec.errors import StreamRecError
from stream_rec.live.shared_settings.record import Record, change_record, read_record
from stream_rec.local.valkey import Valkey
from stream_rec.store import Store

ROLES = ("ingest", "rank", "train", "serve")
A, B, C, D = ({"ranking": {"diversity": diversity}} for diversity in (0.1, 0.2, 0.3, 0.4))


def started(record, file, roles=ROLES):
    for role in roles:
        record = record.after_start(role, file)
    return record


def test_a_rolling_restart_brings_a_changed_file_and_a_crash_in_its_course_does_not_take_it_back():
    record = started(Record(), A).after_start("ingest", B)
    assert record.values == B
    assert record.after_start("rank", A).values == B
    assert started(started(record, B), A).values == A
    assert started(started(record, B), {}).values == {}


def test_a_first_start_with_the_others_file_or_with_none_changes_nothing():
    record = started(Record(), A).after_start("serve", B)
    assert [record.after_start("monitor", file).values for file in (A, {}, C)] == [B, B, C]


@pytest.mark.parametrize("seed", range(20))
def test_no_restart_with_a_file_that_was_once_in_use_undoes_an_apply(seed):
    rng, record, used = random.Random(seed), started(Record(), A), [A]
    for step in range(30):
        applied = {"lists": {"size": 100 + step}}
        record = record.after_apply(applied)
        used.append(applied)
        for _ in range(rng.randrange(4)):
            record = record.after_start(rng.choice([*ROLES, "monitor"]), rng.choice(used))
            assert record.values == applied
    assert record.after_start("rank", B).values == B


def test_what_was_done_on_an_emptied_redis_is_done_again_on_the_record_that_it_lost():
    lost = started(Record(revision=7, confirmed=True), A).after_apply(C)
    assert Record().knowing(lost) == lost
    outcomes = [started(Record(), A), started(Record(), B), started(Record(), A).after_apply(D)]
    assert [record.knowing(lost).values for record in outcomes] == [C, B, D]
    assert all(record.knowing(lost).confirmed and record.knowing(lost).revision > 7 for record in outcomes)
    restored_from_a_backup = started(Record(revision=5, confirmed=True), A)
    assert restored_from_a_backup.knowing(lost) == lost == lost.knowing(restored_from_a_backup)


def test_only_a_change_of_signals_calls_for_a_recount_even_if_it_is_soon_undone():
    record = started(Record(), {"signals": {"weights": {"share": 1}}})
    assert not record.recount_due and not record.after_apply(record.values | A).recount_due
    assert record.after_apply({}).after_apply(record.values).recount_due
    assert record.after_start("rank", {}).recount_due


def test_a_change_that_was_overtaken_is_made_again(store):
    def overtaken(record):
        if not record.by:
            change_record(store, lambda stored: stored.after_start("rank", A))
        return record.after_apply(B)

    change_record(store, overtaken)
    record = read_record(store)
    assert (record.values, list(record.files), record.revision) == (B, ["rank"], 2)
    with pytest.raises(StreamRecError, match="over 500,000 bytes"):
        change_record(
            store, lambda stored: stored.after_apply({"events": {"names": {"x" * 600_000: "view"}}})
        )


def test_a_full_redis_still_takes_a_change(make_settings, tmp_path, process_group):
    server = Valkey(tmp_path, process_group)
    try:
        store = Store(make_settings(redis=server.url)).open()
        store.connection.call("CONFIG", "SET", "maxmemory", 1)
        for values in (A, B):
            change_record(store, lambda stored, values=values: stored.after_apply(values))
            assert read_record(store).values == values
    finally:
        server.stop()


def test_a_feed_from_http_outlasts_files_until_one_changes_that_feed():
    file = {"feeds": {"home": {"filter": "a"}, "old": {}}}
    record = Record().after_start("rank", file)
    record = record.after_feed("home", {"filter": "b"}).after_feed("mine", {}).after_feed("old", None)
    edited = {"home": {"filter": "b"}, "mine": {}}
    other = file | {"ranking": {"diversity": 0.5}}
    assert record.after_start("rank", file).values == {"feeds": edited}
    assert (
        record.after_start("rank", other).values
        == record.after_apply(other).values
        == other | {"feeds": edited}
    )

    newer = {"feeds": {"home": {"filter": "c"}, "old": {}}}
    assert record.after_apply(newer).values == {"feeds": {"home": {"filter": "c"}, "mine": {}}}
    assert record.after_apply(newer).after_apply(file).values["feeds"]["home"] == {"filter": "a"}
    varied = file | {"experiment": {"variants": {"v": {"feeds": {"old": {"filter": "d"}}}}}}
    assert "old" in record.after_apply(varied).values["feeds"]
