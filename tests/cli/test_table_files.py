import csv

import polars as pl
import pytest

from stream_rec.cli.table_files import write_table
from stream_rec.errors import StreamRecError
from tests.support.api import AWKWARD

FORMULAS = ["=1+1", "+1", "-2+3", "@SUM(A1)", "\t=1", " =1", "\r=1", "\uff1d1", "'quoted"]
HARMLESS = [*AWKWARD, "-4110354420726924665", "a=b", "x,=1"]
TABLE = pl.DataFrame({"id": FORMULAS + HARMLESS}).with_columns(other=pl.col("id").reverse(), score=-0.5)


@pytest.mark.parametrize(("name", "read"), [("a[1].JSONL", pl.read_ndjson), ("a*.parquet", pl.read_parquet)])
def test_pieces_come_back_exactly_and_in_order(tmp_path, name, read):
    (folder := tmp_path / "day=[1]").mkdir()
    write_table(folder / name, [TABLE.clear(), *TABLE.iter_slices(1)])
    assert read((folder / name).read_bytes()).equals(TABLE)
    assert [path.name for path in folder.iterdir()] == [name]


def test_no_cell_of_a_csv_is_a_formula(tmp_path):
    write_table(tmp_path / "a.csv", [TABLE.clear(), *TABLE.iter_slices(4)])
    with open(tmp_path / "a.csv", newline="", encoding="utf-8") as file:
        ids, others, scores = zip(*csv.reader(file), strict=True)
    assert list(ids) == ["id", *(f"'{text}" for text in FORMULAS), *HARMLESS]
    assert (others[:0:-1], set(scores[1:])) == (ids[1:], {"-0.5"})


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.parquet"])
def test_a_failure_leaves_the_old_file_and_a_success_its_permissions(tmp_path, name):
    def interrupted():
        yield TABLE
        raise KeyboardInterrupt

    (path := tmp_path / name).write_text("old")
    path.chmod(0o600)
    with pytest.raises(KeyboardInterrupt):
        write_table(path, interrupted())
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")
    write_table(path, [TABLE])
    assert path.stat().st_size > 100 and path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("name", "cause"),
    [("a.xlsx", "must end in"), ("no/a.csv", "No such file"), ("folder.csv", "no plain file")],
)
def test_an_unusable_path_is_refused_before_any_work(tmp_path, name, cause):
    (tmp_path / "folder.csv").mkdir()
    with pytest.raises(StreamRecError, match=cause):
        write_table(tmp_path / name, map(pytest.fail, ["a piece was asked for"]))
