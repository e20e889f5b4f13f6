"""What `make bench` chooses to run, saves and prints. The measuring itself takes too long for a test."""

import pytest

from benchmarks import tables
from benchmarks.__main__ import PAGE, chosen, parse
from benchmarks.logs import LARGE
from benchmarks.results import Results


@pytest.fixture
def results(tmp_path):
    return Results(tmp_path / "results.json")


def test_a_cell_has_the_median_beside_its_peer_and_marks_a_miss_of_its_own_logs_goal(results):
    for log in (LARGE, "small"):
        results.record("embedded", log, "ingest", [{"ingest": rate} for rate in (900_000, 200_400, 100)])
    results.record("embedded", "small", "plain-agent", [{"plain_ingest": 10_000}])
    assert tables.tables(results) == {
        "speed": "|  | Goal | small | Large |\n|---|---|---|---|\n"
        "| Ingest, events a CPU-second | 250,000; 150,000 on Large | **200,000** | 200,000 |\n"
        "| … a plain Faust agent | 25x | **10,000 (20x)** † |  |"
    }


def test_a_stopped_run_keeps_its_figures_and_resumes_with_the_part_that_it_was_in(results, tmp_path):
    def stopped():
        yield {"import": 5}
        raise KeyboardInterrupt

    results.record("embedded", LARGE, "ingest", [{"ingest": 1}])
    with pytest.raises(KeyboardInterrupt):
        results.record("embedded", LARGE, "import", stopped())
    saved = Results(tmp_path / "results.json")
    assert saved.of("embedded") == {LARGE: {"ingest": [1], "import": [5]}}
    assert chosen(parse(["--resume"]), saved, LARGE)[:2] == ["plain-agent", "import"]
    assert chosen(parse(["--resume", "--kafka"]), saved, LARGE)[0] == "ingest"
    assert chosen(parse(["--resume", "--only", "ingest"]), saved, LARGE) == ["ingest"]


def test_the_page_has_a_place_for_every_table_and_keeps_its_text(results):
    groups = (tables.SPEED, tables.SWEEP, tables.CLASSIC, tables.SCALE_OUT, tables.MONITORING, tables.SHAPES)
    names = [row.figure for rows in (*groups, tables.SIZING) for row in rows]
    for broker in ("embedded", "kafka"):
        results.record(broker, LARGE, "all", [dict.fromkeys([*names, "call:a", "command:b", "memory:b"], 1)])
    made, page = tables.tables(results), PAGE.read_text("utf-8")
    written = tables.written_into(page, made)
    assert len(made) == page.count("<!-- table ")
    assert all(f"\n{table}\n" in written for table in made.values())
    blank = dict.fromkeys(made, "")
    assert tables.written_into(written, blank) == tables.written_into(page, blank)
