import gzip
import io
import json
import sys
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from stream_rec.errors import StreamRecError
from stream_rec.ids import item_key
from stream_rec.schema.events import EventParser
from stream_rec.settings import Settings
from stream_rec.settings.events import kind_of
from stream_rec.signals.encode import to_records
from stream_rec.signals.merge import APPLIED, merge
from stream_rec.signals.records import Profiles
from stream_rec.signals.weights import SignalTable
from stream_rec.sources.files import ReadOptions, read_events
from stream_rec.sources.files.options import DateOrder

SETTINGS = Settings()
CLEAN = (
    "user_id,item_id,event,timestamp,watch_ratio\n"
    "ann,007,click,1709287200,\n"
    "NA,café,watch,1709379015,0.85\n"
    "42,8078873160882064481,skip,1710406800,\n"
)
EXPECTED = [
    ("ann", "007", kind_of("click"), 1709287200, 0),
    ("NA", "café", kind_of("watch"), 1709379015, 0.85),
    ("42", "8078873160882064481", kind_of("skip"), 1710406800, 0),
]
OBJECTS = [
    {"userId": "ann", "movieId": "007", "event": "click", "timestamp": "2024-03-01T10:00:00Z"},
    {"userId": "NA", "movieId": "café", "event": "watch", "timestamp": 1709379015000, "watch_ratio": 0.85},
    {"user_id": 42, "movieId": 8078873160882064481, "event": "skip", "timestamp": 1710406800},
]


@pytest.fixture
def read(tmp_path):
    def read(content, settings=SETTINGS, **options):
        path = tmp_path / "log"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_events(path, settings, ReadOptions(**options))

    return read


def rows(log):
    batch = log.batch
    return list(zip(batch.users, batch.items, batch.kinds, batch.times, batch.values, strict=True))


def parquet(frame):
    buffer = io.BytesIO()
    frame.write_parquet(buffer)
    return buffer.getvalue()


def each_line(change):
    return "".join(change(line) + "\n" for line in CLEAN.splitlines())


HEADER, *BODY = CLEAN.splitlines(keepends=True)
SPELLINGS = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "gzip": gzip.compress(CLEAN.encode()),
    "tabs": CLEAN.replace(",", "\t"),
    "double colons": CLEAN.replace(",", "::"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "percent": CLEAN.replace("0.85", "85 %"),
    "letter case": CLEAN.replace("user_id", "User ID").replace("item_id", "movieId").replace("skip", "SKIP"),
    "spaces": CLEAN.replace(",", " , "),
    "quotes after spaces": each_line(lambda line: ", ".join(f'"{cell}"' for cell in line.split(","))),
    "blank rows": CLEAN.replace("\n", "\n\n  \n,,,,\n"),
    "title": "Export of user_id, by day\nsep=,\n\n" + CLEAN,
    "trailing separator": each_line(lambda line: line + ","),
    "no-value words": CLEAN.replace(",\n", ",n/a\n"),
    "unsorted, header repeated": HEADER + BODY[2] + HEADER + BODY[1] + BODY[0],
    "json lines": "\n".join(map(json.dumps, OBJECTS)),
    "json array": json.dumps(OBJECTS, indent=2),
    "parquet": parquet(
        pl.read_csv(CLEAN.encode(), schema_overrides={"item_id": pl.String}).with_columns(
            pl.from_epoch("timestamp")
        )
    ),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, spelling):
    log = read(SPELLINGS[spelling])
    assert (rows(log), log.rejections) == (EXPECTED, [])


def test_options_describe_what_the_file_does_not(read):
    assert rows(read(CLEAN.encode("cp1252"), encoding="cp1252")) == EXPECTED
    assert rows(read("".join(BODY), header=HEADER.strip().split(","))) == EXPECTED
    assert rows(read(CLEAN.replace("user_id", "who"), columns={"user_id": "Who"})) == EXPECTED


def test_a_dash_reads_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(CLEAN.encode()))))
    assert rows(read_events("-", SETTINGS)) == EXPECTED


def test_the_settings_map_a_producers_nested_fields_and_names(read):
    events = {"fields": {"user_id": "user.id", "event": "event.type"}, "names": {"tap": "click"}}
    line = '{"user": {"id": 7}, "item_id": "a", "event": {"type": "tap"}, "timestamp": 1700000000}'
    assert rows(read(line, Settings(events=events))) == [("7", "a", kind_of("click"), 1700000000, 0)]


def test_a_log_without_an_event_column_is_ratings_or_takes_the_option(read):
    ratings = "userId,movieId,rating,timestamp\n1,2,4,1700000000\n"
    assert rows(read(ratings)) == [("1", "2", kind_of("rating"), 1700000000, 0.75)]
    assert read(ratings, event="like").batch.kinds.tolist() == [kind_of("like")]


def times(read, *cells, **options):
    log = read("user_id;item_id;timestamp\n" + "".join(f"u;i;{c}\n" for c in cells), event="click", **options)
    return log.batch.times[np.argsort(log.batch.positions)].tolist()


@pytest.mark.parametrize(
    ("cell", "options"),
    [
        ("2024-03-14T15:09:00", {}),
        ("2024-03-14 15:09:00.000Z", {"timezone": "Asia/Tokyo"}),
        ("2024-03-14T16:09:00+01:00", {}),
        ("2024-03-14 11:09:00", {"timezone": "America/New_York"}),
        ("2024/03/14 15:09", {}),
        ("14.03.2024 15:09", {}),
        ("3/14/24 3:09 PM", {}),
        ("Thu, 14 Mar 2024 10:09:00 -0500", {}),
        ("March 14, 2024, 3:09pm", {}),
        ("20240314150900", {}),
        ("20240314T150900", {}),
        ("20240314T160900", {"timezone": "Europe/Paris"}),
        ("1710428940000000000", {}),
        ("1710428940,0", {}),
        ("45365,63125", {"time_format": "spreadsheet"}),
        ("15h09 14|03|2024", {"time_format": "%Hh%M %d|%m|%Y"}),
    ],
)
def test_date_spellings(read, cell, options):
    assert times(read, cell, **options) == [datetime(2024, 3, 14, 15, 9, tzinfo=UTC).timestamp()]


def test_the_date_order_comes_from_another_row_or_the_option(read):
    february = datetime(2024, 2, 1, tzinfo=UTC).timestamp()
    assert times(read, "01/02/2024", "13/02/2024")[0] == february
    assert times(read, "02/01/2024", date_order=DateOrder.MONTH_FIRST) == [february]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEADER + "u,i,click,01/02/2024,\n", r"line 2: .*01/02/2024.*--date-order"),
        (HEADER + "u,i,click,13/02/2024,\nu,i,click,02/14/2024,\n", r"line 3: .*02/14/2024.*--date-order"),
        (HEADER + "u,i,click,45365.5,\n", r"line 2: .*--time-format spreadsheet"),
        ("user_id;item_id;event;dwell_seconds\nu;i;dwell;1,234\n", r"line 2: '1,234' could be"),
        (CLEAN.encode("cp1252"), r"line 3 is not valid utf-8.*--encoding"),
        (CLEAN + '"u,i,click,,\nv,j,click,,\n', r"line 5: a quoted cell is not closed"),
        ("title\nuser_id,thing\nu,i\n", r"line 2: there is no column for item_id.*--column"),
        ("user_id,movieId,productId,event\n", r"'movieId' and 'productId' could both be item_id"),
        ("user_id,item_id\nu,i\n", r"no event column.*--event"),
        (gzip.compress(CLEAN.encode())[:-12], r"gzip data is damaged"),
        (SPELLINGS["parquet"][:-12], r"Parquet data is damaged"),
        ("\n\n", r"the file is empty"),
    ],
)
def test_an_ambiguous_or_broken_file_is_refused_with_the_cause(read, content, message):
    with pytest.raises(StreamRecError, match=message):
        read(content)


MESSY = CLEAN + (
    '"two\nlines",i,click,1710406801,\n'
    ",i,click,1710406801,\n"
    "u,i,dance,1710406801,\n"
    "u,i,click,yesterday,\n"
    "u,i,watch,1710406801,#DIV/0!\n"
    "u,i,watch,1710406801,0,5\n"
    "u,i,click,2024-W11-5,\n"
)


def test_bad_rows_are_reported_by_line_and_cost_no_other(read):
    log = read(MESSY)
    assert log.batch.users == ["ann", "NA", "42", "two\nlines", "u"]
    assert [row.line for row in log.rejections] == [7, 8, 9, 10, 11]
    for row, cause in zip(
        log.rejections, ["user_id", "dance", "timestamp", "watch_ratio", "cells"], strict=True
    ):
        assert cause in row.reason


def test_bad_json_lines_are_reported_by_line(read):
    good = '{"user_id": 1, "item_id": 2, "event": "click"}'
    log = read(
        "\n".join([good, "{oops", "", "[]", good.replace("1", "true"), good.replace("2", "[2]"), good])
    )
    assert (log.batch.items, [row.line for row in log.rejections]) == (["2", "2"], [2, 4, 5, 6])


def test_float_ids_pass_only_while_they_are_exact(read):
    log = read(parquet(pl.DataFrame({"user_id": [42.0, 8.07e18, 1.5], "item_id": 1})), event="click")
    assert (log.batch.users, [row.line for row in log.rejections]) == (["42"], [2, 3])


def assert_send_equals_import(log):
    payloads = [value for _, value in log.payloads()]
    sent, rejected = EventParser(SETTINGS).parse_records(payloads, [1.0] * len(payloads))
    assert sent.users == log.batch.users
    assert to_records(sent, 2e9).tolist() == to_records(log.batch, 2e9).tolist()
    assert len(rejected) == len(log.rejections)


@pytest.mark.parametrize(
    "content", [MESSY, SPELLINGS["json lines"], "user_id,item_id,rating\nu,i,3\nu,i,9\n"]
)
def test_sending_a_row_gives_the_same_record_as_importing_it(read, content):
    assert_send_equals_import(read(content, partial=True))


CELLS = st.sampled_from(["", "u", "7", "click", "watch", "0,5", "1e400", "1709287200123456789", "3 May 2024"])


@settings(max_examples=60, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.lists(CELLS | st.text(max_size=6), max_size=6), max_size=6))
def test_any_rows_are_read_or_refused_clearly(read, table):
    try:
        log = read(HEADER.replace(",", ";") + "\n".join(";".join(row) for row in table), partial=True)
    except StreamRecError as error:
        assert "line " in str(error) or "Use it with" in str(error) or "--each" in str(error)
    else:
        assert_send_equals_import(log)


def test_a_log_without_times_keeps_its_order_and_counts_once(read):
    content = "user_id,item_id\n" + "".join(f"u,{n % 900}\n" for n in range(1000))
    table, owners = SignalTable.of(SETTINGS.signals), np.zeros(1000, np.int64)
    log = read(content, event="click")
    assert log.batch.items == [str(n % 900) for n in range(1000)]
    first = merge(Profiles.empty(1), owners, to_records(log.batch, 2e9), table)
    assert (first.outcomes & APPLIED).all()
    assert first.profiles.headers["bot_until"] == 0
    again = read(content.replace("\n", "\r\n"), event="click")
    assert not merge(first.profiles, owners, to_records(again.batch, 2e9), table).outcomes.any()


@pytest.mark.parametrize(
    "days", [("like", "dislike", "like"), ("bookmark", "unbookmark", "bookmark"), ("cart", "click", "cart")]
)
def test_a_change_of_mind_in_a_later_file_without_times_is_a_new_event(read, days):
    def fingerprints(day):
        log = read(f"user_id,item_id,event\nann,a,{days[day]}\nann,b,click\nuser{day},c,click\n")
        return log.batch.id_hashes.tolist()

    assert len({fingerprints(day)[0] for day in range(3)}) == 3
    assert fingerprints(2) == fingerprints(2)
    assert {fingerprints(day)[1] for day in range(3)} == {item_key("click|item_id=b#1")}


@pytest.mark.parametrize("blank", ["", "n/a"])
def test_a_blank_time_in_a_timed_file_is_a_rejected_row(read, blank):
    log = read(CLEAN + f"bo,a,click,{blank},\n")
    assert (rows(log), [(row.line, row.code) for row in log.rejections]) == (EXPECTED, [(5, "bad_time")])
    assert_send_equals_import(log)
