"""Files in the layouts of common exports and public data sets. Their values are invented."""

import io
import sys
from datetime import datetime
from pathlib import Path

import pytest

from stream_rec.errors import StreamRecError
from stream_rec.settings import Settings
from stream_rec.settings.events import BUILT_IN_KINDS
from stream_rec.sources.files import ReadOptions, read_events, read_items
from stream_rec.sources.files.options import Quotes, WatchUnit

SAMPLES = Path(__file__).parent / "samples"
NAMES = {kind: name for name, kind in BUILT_IN_KINDS.items()}


def log(*names, settings=None, **options):
    return read_events([SAMPLES / name for name in names], settings or Settings(), ReadOptions(**options))


def events(*names, **options):
    read = log(*names, **options)
    assert read.rejections == []
    batch = read.batch
    return list(zip(batch.users, batch.items, map(NAMES.get, batch.kinds.tolist()), strict=True))


def items(name, **options):
    read = read_items(SAMPLES / name, ReadOptions(**options))
    assert read.rejections == []
    return {item.item_id: item for item in read.catalogue()}


def at(*texts):
    return [datetime.fromisoformat(f"{text}Z").timestamp() for text in texts]


def asks(message, read, *arguments, **options):
    with pytest.raises(StreamRecError, match=message):
        read(*arguments, **options)


def test_times_are_kept_under_other_headers_and_in_other_spellings():
    batch = log("unknown-time-column.csv").batch
    assert (batch.items, batch.times.tolist()) == (["old", "new"], at("2019-01-01T10:00", "2024-06-01T10:00"))
    assert log("date-and-time-columns.csv").batch.times.tolist() == at("2024-06-01T09:00", "2024-06-01T10:00")
    assert log("gorse-feedback.csv").batch.times.tolist() == at("2024-02-01T10:00", "2024-02-02T02:00")
    assert events("gorse-feedback.csv") == [("u1", "a", "like"), ("u1", "b", "like")]


def test_recbole_needs_no_options():
    batch = log("recbole.inter").batch
    assert (batch.times.tolist(), batch.values.tolist()) == (
        [1700000100, 1700000200, 1700000300],
        [0, 1, 0.75],
    )
    film = items("recbole.item")["10"]
    assert (film.title, film.tags) == ("Paper Moonrise", ("Drama", "Comedy"))


def test_a_value_column_holds_what_each_event_needs():
    assert log("personalize-watch.csv").batch.values.tolist() == [0.02, 0.98]
    assert log("personalize-rating.csv").batch.values.tolist() == [0.75, 0]


def test_a_return_is_no_purchase():
    read = log("retail-returns.csv", event="purchase")
    assert (read.batch.users, read.batch.items, read.batch.quantities.tolist()) == (
        ["17001"],
        ["10001A"],
        [6],
    )
    assert [(row.line, "negative" in row.reason) for row in read.rejections] == [(3, True), (4, False)]
    [usage] = read.usages
    assert usage.lines() == [
        "Used: user_id from CustomerID, item_id from StockCode, timestamp from InvoiceDate, "
        "quantity from Quantity.",
        "Left: InvoiceNo, Description, UnitPrice, Country.",
    ]


def test_counts_and_hours_are_quantities():
    assert log("quantity.csv").batch.quantities.tolist() == [5000, 1]
    assert log("plays.dat", event="play").batch.quantities.tolist() == [9000, 1, 40]
    header = ["user_id", "item_id", "event", "hours", ""]
    assert log("steam.csv", header=header).batch.quantities.tolist() == [1, 273, 1, 0.1]
    assert events("steam.csv", header=header)[3] == ("101", "Game, Two", "watch")


def test_two_ids_ask_and_categories_stand_in_for_empty_tags():
    asks("'ID' and 'SKU' could both be item_id.*--column", items, "woo-id-and-sku.csv")
    shop = items("woo-id-and-sku.csv", columns={"item_id": "ID"})
    assert [item.tags for item in shop.values()] == [("Clothing > Shirts",), ("Clothing > Hats", "Sale")]
    assert shop["44"].attributes == {"type": "simple", "sku": "tee-1"}


def test_percentages_ask():
    asks("line 2 has 3.*--watch-unit percent", log, "watch-percent.csv")
    assert log("watch-percent.csv", watch_unit=WatchUnit.PERCENT).batch.values.tolist() == pytest.approx(
        [0.03, 0.95, 0.4]
    )
    assert log("watch-percent.csv", watch_unit=WatchUnit.SHARE).batch.values.tolist() == [1, 1, 1]


def test_half_stars_fit_and_another_scale_asks():
    assert log("half-stars.csv").batch.values.tolist() == [0, 0.875, 0.5]
    thumbs = Settings(signals={"rating_min": 0, "rating_max": 1})
    asks(
        "2 ratings are off the scale of 0 to 1.*line 3.*--rating-scale",
        log,
        "half-stars.csv",
        settings=thumbs,
    )
    values = log("half-stars.csv", settings=thumbs, rating_scale=(0, 5)).batch.values
    assert values.tolist() == pytest.approx([0.1, 0.9, 0.6])


def test_float_ids_are_whole_numbers_unless_they_are_to_be_kept():
    assert events("pandas-float-ids.csv") == [("17001", "10", "click")] * 2
    assert log("pandas-float-ids.csv", keep_ids=True).batch.users == ["17001.0", "17001"]


def test_tags_in_other_forms_and_a_published_flag():
    shop = items("tags-comma.csv", columns={"item_id": "Handle"})
    assert shop["brass-ring"].tags == ("Brass", "Ring", "Gift")
    assert [item.hidden for item in shop.values()] == [False, True]
    assert [film.tags for film in items("tmdb-genres.csv").values()] == [("Drama",), ()]


def test_several_ids_in_a_cell_ask_and_then_give_an_event_each():
    options = {"header": ["", "user_id", "timestamp", "item_id", ""], "event": "click"}
    asks("'N1 N2 N3'.*--each item_id", log, "news-behaviors.tsv", **options)
    assert log("news-behaviors.tsv", each="item_id", **options).batch.items == ["N1", "N2", "N3", "N2", "N6"]


def test_no_row_vanishes_into_a_quote_or_a_wrong_separator():
    news = items("news-quotes.tsv", header=["item_id", "tags", "title", "description"])
    assert [item.description[:8] for item in news.values()] == ['"An abst', "More tex", "A screen", "Text"]
    asks(r"6 cells, split at '\|'.* 2 names", items, "short-header.item", header=["item_id", "title"])
    films = items("short-header.item", header=["item_id", "title", "", "", "", ""])
    assert films["3"].title == "Orchard, The (1997)"


def test_a_folder_or_its_files_are_one_log_and_joined_parquet_is_refused(monkeypatch):
    parts = [f"spark-out/part-0000{n}.snappy.parquet" for n in range(2)]
    assert len(set(events("spark-out"))) == 4
    assert events(*parts) == events("spark-out")
    piped = b"".join((SAMPLES / part).read_bytes() for part in parts)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(piped)))
    asks("joined end to end", read_events, "-", Settings())


def test_common_spellings_of_events():
    assert [name for _, _, name in events("shop-addtocart.csv")] == ["view", "cart", "purchase", "view"]


def test_nested_records_go_through_the_mapping():
    asks("--preset segment", log, "segment.jsonl")
    viewed = [("anon-1", "S1", "view"), ("u1", "S1", "view"), ("u1", "S1", "cart")]
    assert events("segment.jsonl", preset="segment") == viewed
    assert [event[1:] for event in events("ga4.jsonl", preset="ga4")] == [
        ("S1", "view"),
        ("S1", "purchase"),
        ("S2", "purchase"),
    ]
    assert log("ga4.jsonl", preset="ga4").rejected.codes == {"ignored": 1}

    asks("--each events", log, "sessions-nested.jsonl")
    fields = {"user_id": "session", "item_id": "aid", "timestamp": "ts", "event": "type"}
    settings = Settings(sources={"visits": {"each": "events", "fields": fields}})
    session = [("1", "5", "click"), ("1", "5", "purchase")]
    assert events("sessions-nested.jsonl", settings=settings, source="visits") == session
    assert events("sessions-nested.jsonl", each="events") == session


def test_lists_of_text_where_numbers_and_text_are_usual():
    rule, pencil = items("reviews-meta.jsonl", columns={"item_id": "parent_asin"}).values()
    assert (rule.description, rule.tags, pencil.title) == (
        "A rule.\nIt measures.",
        ("Tools", "Measuring"),
        "Pencil",
    )
    assert rule.attributes == {
        "main_category": "Tools",
        "average_rating": 4.5,
        "features": ("30 cm long", "Stainless"),
    }


def test_quotes_behind_backslashes():
    asks("line 3: .*--quotes backslash", items, "books-backslash-quote.csv", encoding="cp1252")
    books = items("books-backslash-quote.csv", encoding="cp1252", quotes=Quotes.BACKSLASH)
    assert [book.title for book in books.values()] == ["Plain Café", 'The "Odd" Year; a Diary', "Last Book"]


@pytest.mark.parametrize("name", ["events.xlsx", "events.csv.zip", "events.csv.bz2"])
def test_workbooks_and_compression(name):
    assert events(name) == [("u1", "a", "click")]


@pytest.mark.parametrize("kind", ["xlsx", "xls", "ods"])
def test_a_workbook_with_notes_times_of_day_and_long_numbers(kind):
    read = log(f"typed-cells.{kind}")
    assert (read.batch.users, read.batch.items) == (["José", "007"], ["9780141036144", "1234567890123456789"])
    assert read.batch.times.tolist() == at("2024-01-02T09:30:05", "2024-01-03T00:00:00")
    assert read.batch.values.tolist() == [0.75, 0]
    assert [(row.line, row.reason) for row in read.rejections] == [
        (6, "`item_id` must be text or an exact whole number")
    ]
    asks("no column for user_id", log, f"typed-cells.{kind}", sheet="Read me")
    asks("no sheet 'Logs', only Read me, Log", log, f"typed-cells.{kind}", sheet="Logs")
    asks("choose one of the sheets Read me, Log", log, f"typed-cells.{kind}", columns={"user_id": "who"})


def test_parquet_with_a_uuid_a_decimal_an_offset_and_lengths_of_time():
    assert events("typed-cells.parquet") == [("f81d4fae-7dec-41d0-a765-00a0c91e6bf6", "170", "watch")]
    batch = log("typed-cells.parquet").batch
    assert (batch.times.tolist(), batch.values.tolist()) == (at("2024-01-02T09:30:05"), [0.25])


def test_a_feature_that_is_no_number_is_named_with_its_column():
    assert [row.reason for row in read_items(SAMPLES / "feature-units.csv").rejections] == [
        "'$12.50' in the column 'feature_price' is not a number",
        "'7.25 kg' in the column 'feature_price' is not a number",
    ]
    assert items("price-swamps-tags.csv")["cam1"].features == {"price": 1200, "year": 2021}
