"""Whole loads: many files, many parts, and what is asked before anything is loaded."""

import bz2
import gzip
import io
import json
import lzma
import random
import tarfile
import tracemalloc

import polars as pl
import pytest
from backports import zstd

from stream_rec.errors import StreamRecError
from stream_rec.schema.changes import Merge
from stream_rec.settings import Settings
from stream_rec.sources.files import ReadOptions, formats, read_events, read_items, spool

LOG = b"user_id,item_id,event,timestamp\nu,a,click,1700000000\n"


@pytest.fixture
def write(tmp_path):
    def write(content, name="log"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


def read(paths, offline=False, **options):
    return read_events(paths, Settings(), ReadOptions(**options), offline=offline)


def tiny_parts(monkeypatch):
    monkeypatch.setattr(formats, "BLOCK_BYTES", 300)
    monkeypatch.setattr(spool, "RUN_BYTES", 400)
    monkeypatch.setattr(spool, "BLOCK_ROWS", 3)
    monkeypatch.setattr(spool, "BLOCKS_AT_ONCE", 4)


def tarred(data):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, content in (("./logs/._a.csv", b"\0"), ("./logs/a.csv.gz", gzip.compress(data))):
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress, zstd.compress, tarred])
def test_compressions_whole_and_cut_short(write, pack):
    assert read(write(pack(LOG))).batch.items == ["a"]
    with pytest.raises(StreamRecError, match="damaged or cut short"):
        read(write(pack(LOG)[:-30]))


@pytest.mark.parametrize("timed", [True, False])
def test_a_log_read_in_many_parts_is_the_same_as_in_one(write, monkeypatch, timed):
    rng = random.Random(0)
    rows = [
        [
            rng.choice(["u", '"two\nlines"', "", "7.0"]),
            rng.choice("ab"),
            rng.choice(["watch", "like"]),
            '"0,500"',
        ]
        + [f"0{rng.randint(1, 3)}/02/2024"] * timed
        for _ in range(80)
    ]
    # Only the last row shows that commas are decimal and that the day comes first.
    rows.append(["u", "z", "watch", '"0,25"'] + ["13/02/2024"] * timed)
    path = write(
        "user_id,item_id,event,watch_ratio" + ",date" * timed + "\n" + "\n".join(map(",".join, rows))
    )

    def outcome():
        log = read(path)
        batch, times = log.batch, log.batch.times.tolist()
        assert times == sorted(times)
        numbers = [column.tolist() for column in (batch.values, batch.id_hashes, batch.positions)]
        return batch.users, batch.items, numbers, timed and times, [row[:3] for row in log.rejections]

    whole = outcome()
    tiny_parts(monkeypatch)
    assert outcome() == whole
    assert (len(whole[0]) + len(whole[4]), set(whole[2][0])) == (81, {0, 0.5, 0.25})


def test_a_spool_sorts_any_frames(monkeypatch):
    tiny_parts(monkeypatch)
    rng, sorter, rows = random.Random(1), spool.SpilledFrames(), []
    for _ in range(12):
        part = [(rng.randrange(9), len(rows) + n) for n in range(rng.randrange(1, 30))]
        sorter.add(pl.DataFrame(part, ["key", "row"], orient="row"))
        rows += part
    assert [row for frame in sorter for row in frame.rows()] == sorted(rows)


def test_files_of_a_folder_may_differ_and_folder_names_are_columns(write, tmp_path):
    write("userId;sku;ts\nu;a;1700000009\n;a;1700000009\n", "event=like/part.csv")
    write('{"user_id": "v", "item_id": "b", "timestamp": 1700000001}', "event=view/part.jsonl")
    log = read(tmp_path)
    assert (log.batch.users, len(set(log.batch.kinds)), len(log.usages)) == (["v", "u"], 2, 2)
    assert "line 3 of" in next(log.rejected.lines())
    write("user_id,item_id\nu,a\n", "event=skip/part.csv")
    with pytest.raises(StreamRecError, match=r"has times and .* has none"):
        read(tmp_path)


def test_a_later_file_without_times_comes_after_all_of_an_earlier_one(write):
    path = write("user_id,item_id,event\n" + "".join(f"u,{n},like\n" for n in range(2000)))
    first, second = (read(path).batch.times for _ in range(2))
    assert first.max() < second.min()
    assert read(path, offline=True).batch.times.min() < first.min() - 2000


@pytest.mark.parametrize(
    ("content", "options", "message", "answer"),
    [
        ("event,seen\nclick,3 May 2024", {}, "'seen' holds times", {"columns": {"timestamp": "seen"}}),
        ("event,t\nclick,1700000000123", {}, "'t' holds times", {"leave": ["t"]}),
        ("Book-Rating\n4", {}, "may hold ratings", {"columns": {"rating": "Book-Rating"}}),
        ("event,score\nrating,4", {}, "may hold ratings", {"columns": {"rating": "score"}}),
        ("event,progress\nplay,0.1", {}, "how much was watched", {"columns": {"watch_ratio": "progress"}}),
        ("what\ndislike", {"event": "like"}, "names of events", {"columns": {"event": "what"}}),
        ("event,time\nclick,15h09 14|03|2024", {}, "--time-format", {"time_format": "%Hh%M %d|%m|%Y"}),
        (
            "event\ntap\nu,a,tap\nu,a,hum",
            {},
            r"'tap' \(2\), 'hum' \(1\).*--name.*weight",
            {"names": {"tap": "click"}, "ignore": ["hum"]},
        ),
        ("rating\n4\nu,b,9", {}, "1 ratings are off the scale", {"rating_scale": (1, 10)}),
    ],
)
def test_what_would_change_the_result_is_asked_about(write, content, options, message, answer):
    path = write("user_id,item_id," + content.replace("\n", "\nu,a,", 1))
    with pytest.raises(StreamRecError, match=message):
        read(path, **options)
    log = read(path, **options, **answer)
    assert (len(log.batch) > 0, log.rejections) == (True, [])


def test_a_stray_name_is_a_bad_row_and_is_listed(write):
    log = read(write(LOG + b"u,a,click,1700000001\n" * 60 + b"u,a,hum,1700000001\n" * 2))
    assert (len(log.batch), len(log.rejected), "'hum' (2)" in log.advice) == (61, 2, True)


def test_a_time_deep_in_json_is_asked_about(write):
    path = write('{"user_id": 1, "item_id": 2, "event": "click", "meta": {"sent": "2024-02-01T10:00:00Z"}}')
    with pytest.raises(StreamRecError, match=r"--column timestamp=meta\.sent"):
        read(path)
    assert read(path, columns={"timestamp": "meta.sent"}).batch.times.tolist() == [1706781600]


def test_a_file_of_segment_calls_keeps_its_merges(write):
    identify = {"type": "identify", "userId": "u", "anonymousId": "a", "timestamp": 1700000000}
    log = read(write(json.dumps(identify)), preset="segment")
    assert (list(log.merges()), len(log), log.rejected.codes) == (
        [Merge("u", 1700000000, "a")],
        0,
        {"ignored": 1},
    )


def test_other_columns_of_a_catalogue_are_attributes_of_the_kind_that_all_their_cells_have(write):
    path = write(
        "id;Unit Price;zip;kids;countries;cost;status\n"
        "a;4,5;01234;TRUE;US|DE;1;draft\nb;12;99999;false;FR;1;active\n"
    )
    first, second = read_items(path, ReadOptions(leave=["cost"])).catalogue()
    assert first.attributes == {"unit_price": 4.5, "zip": "01234", "kids": True, "countries": ("US", "DE")}
    assert (second.attributes["countries"], first.hidden, second.hidden) == (("FR",), True, False)


@pytest.mark.parametrize("column", ["status\na,draft\nb,in review", "deleted_at\na,2024-01-01"])
def test_a_column_that_may_hide_items_is_asked_about(write, column):
    path, header = write(f"id,{column}"), column.split()[0]
    with pytest.raises(StreamRecError, match=f"--leave {header}"):
        read_items(path)
    assert (
        header
        in next(iter(read_items(path, ReadOptions(columns={f"attributes.{header}": header})).objects))[
            "attributes"
        ]
    )


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_many_unused_keys_cost_no_column_each(write):
    rows = ({"user_id": n, "item_id": n, "event": "click", f"key{n % 1500}": "x"} for n in range(3000))
    path = write("\n".join(map(json.dumps, rows)))
    assert peak_bytes(lambda: read(path)) < 20e6
    assert peak_bytes(lambda: read_items(path)) < 20e6


@pytest.mark.parametrize(
    ("start", "message"), [(LOG, "line 3 has more than"), (b"[{", "a JSON array may have")]
)
def test_a_small_file_that_unpacks_without_end_is_refused_early(write, monkeypatch, start, message):
    monkeypatch.setattr(formats, "MAX_JSON_ARRAY_BYTES", 2**24)
    path = write(gzip.compress(start) + gzip.compress(b"x" * 2**22) * 400)

    def refused():
        with pytest.raises(StreamRecError, match=message):
            read(path)

    assert peak_bytes(refused) < 100e6


def test_a_number_is_written_like_those_of_the_other_columns(write):
    log = read(write("user_id;item_id;event;watch_ratio;quantity\nu;a;watch;0,85;1.200\n"))
    assert log.batch.quantities.tolist() == [1200]
    rows = "id;price;stock;code;feature_x\na;€ 4,50;1.200;1;0,5\nb;on request;3;2\nc;7;5;3A\nd;;;\n"
    items = read_items(write(rows)).catalogue()
    assert items[0].attributes == {"price": 4.5, "stock": 1200, "code": "1"}
    assert items[1].attributes["price"] == "on request"


def test_a_column_to_leave_stays_out_under_a_mapping_and_a_misspelt_one_is_noticed(write):
    path = write('{"op": "c", "after": {"id": 1, "price": 2, "cost": 1}}')
    items = read_items(path, ReadOptions(preset="debezium", leave=["Cost", "margin"]))
    assert (next(iter(items.objects))["attributes"], items.not_found) == ({"price": 2}, ["margin"])


def test_lines_are_counted_through_blank_parts_and_a_bad_number_is_quoted(write, monkeypatch):
    tiny_parts(monkeypatch)
    [row] = read(write("user_id,item_id,event,qty\n" + "\n" * 1000 + "u,a,click,2 kg")).rejections
    assert (row.line, row.reason) == (1002, "`quantity` is '2 kg', which is not a number")
