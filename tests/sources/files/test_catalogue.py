import json

import polars as pl
import pytest

from stream_rec.schema.items import Item
from stream_rec.sources.files import read_items
from stream_rec.sources.files.options import DateOrder, ReadOptions

OBJECTS = [
    {
        "item_id": "007",
        "title": "Up, Up",
        "tags": ["sci fi", "café"],
        "features": {"romance": 0.9, "action": 0.1},
        "embedding": [0.5, -1.0],
        "hidden": True,
        "expires_at": 1710374400,
    },
    {"item_id": "8", "title": "1917"},
]
SPELLINGS = {
    "pairs": "item_id,title,tags,features,embedding,hidden,expires_at\n"
    '007,"Up, Up",sci fi|café,romance:0.9|action:0.1,0.5|-1,true,2024-03-14\n8,1917,,,,,\n',
    "feature columns": "Catalogue\n\n"
    "movieId;Name;Genres;feature.romance;feature.action;Embedding;Hidden;Expires At\r\n"
    "007;Up, Up;sci fi | cafe\u0301;0,9;0,1;0,5 -1;YES;14.03.2024\r\n8;1917;;;;;;\r\n",
    "pandas": "id\ttitle\ttags\tfeatures\tembedding\thidden\texpires_at\n"
    "007\tUp, Up\t['sci fi', 'café']\t{'romance': 0.9, 'action': 0.1}\t[ 0.5 -1. ]\tTrue\t1710374400\n"
    "8\t1917\n",
    "json lines": "\n".join(map(json.dumps, OBJECTS)),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_each_spelling_gives_the_same_items_with_only_the_given_fields(tmp_path, spelling):
    (tmp_path / "items").write_bytes(SPELLINGS[spelling].encode())
    items = read_items(tmp_path / "items")
    assert (list(items.objects), items.rejections) == (OBJECTS, [])


def test_parquet_lists_and_structs(tmp_path):
    pl.DataFrame(OBJECTS).write_parquet(tmp_path / "items")
    assert list(read_items(tmp_path / "items").objects) == OBJECTS


def test_bad_rows_are_reported_and_later_rows_update_earlier_ones(tmp_path):
    rows = "item_id,title,hidden,feature_x\na,A,,\n,B,,\nc,C,perhaps,\nd,D,,lots\na,,yes,\nTotal,,,3\n```\n"
    (tmp_path / "items").write_text(rows)
    items = read_items(tmp_path / "items")
    assert items.catalogue() == [Item("a", title="A", hidden=True)]
    assert [row.line for row in items.rejections] == [3, 4, 5, 7]
    for row, cause in zip(items.rejections, ["item_id", "hidden", "feature_x", "totals"], strict=True):
        assert cause in row.reason


def test_spellings_of_numbers(tmp_path):
    cells = ["\u22121.5", "(1.5)", "1.5-", '"-1,500.0"', "1 500", "15%"]
    (tmp_path / "items").write_text("ID,FEATURE_X\n" + "".join(f"a,{cell}\n" for cell in cells), "utf-8")
    numbers = [item["features"]["x"] for item in read_items(tmp_path / "items").objects]
    assert numbers == [-1.5, -1.5, -1.5, -1500, 1500, 0.15]


def column_of(tmp_path, header, cells, **options):
    rows = "".join(f"i{row};{cell}\n" for row, cell in enumerate(cells))
    (tmp_path / "items.csv").write_text(f"item_id;{header}\n{rows}", "utf-8")
    items = read_items(tmp_path / "items.csv", ReadOptions(**options))
    assert not items.rejections
    return items.catalogue()


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["4,99 €", "1.299,50 €", "25 €", ""], [4.99, 1299.5, 25, None]),
        (["TRUE", "no", "n/a"], [True, False, None]),
        (["Y", "N"], [True, False]),
        (["t", "f"], [True, False]),
        (["F", "F"], ["F", "F"]),
        (["US|DE|", "FR"], [("US", "DE"), ("FR",)]),
        (["US | DE", "FR"], [("US", "DE"), ("FR",)]),
        (["Big sale | Acme", "Rug"], ["Big sale | Acme", "Rug"]),
        (["01234", "10115"], ["01234", "10115"]),
        (["Café", "Café"], ["Café", "Café"]),
        (["1.2.10", "2.0.11"], ["1.2.10", "2.0.11"]),
        (["12 pack 24", "6 cans 12"], ["12 pack 24", "6 cans 12"]),
        (["14.03.2024", "01.02.1959", "soon", ""], ["2024-03-14", "1959-02-01", "soon", None]),
        (["14 Mar 2024", "2024/01/31"], ["2024-03-14", "2024-01-31"]),
        (["3/14/24 3:09 PM", "1/2/24"], ["2024-03-14T15:09:00+00:00", "2024-01-02T00:00:00+00:00"]),
        (["01/02/2024", "03/04/2024"], ["01/02/2024", "03/04/2024"]),
    ],
)
def test_an_unknown_column_becomes_an_attribute_of_its_cells_kind(tmp_path, cells, values):
    found = [item.attributes.get("some_fact") for item in column_of(tmp_path, "Some Fact", cells)]
    assert [(type(value), value) for value in found] == [(type(value), value) for value in values]


def test_the_options_for_times_apply_to_attributes(tmp_path):
    options = {"date_order": DateOrder.DAY_FIRST, "timezone": "Asia/Tokyo"}
    assert column_of(tmp_path, "out", ["01/02/2024"], **options)[0].attributes == {"out": "2024-02-01"}


@pytest.mark.parametrize("header", ["Published At", "available_from"])
def test_published_at_takes_any_time_a_bare_year_and_a_day_before_1970(tmp_path, header):
    items = column_of(tmp_path, header, ["14.03.2024", "1710374400000", "1971", "1969-12-31", ""])
    assert [item.published_at for item in items] == [1710374400, 1710374400, 365 * 86400, -86400, None]
    assert not any(item.attributes for item in items)
