from benchmarks.accuracy_live import MAX_AGE_SECONDS, TOLERANCE, compare
from tests.evaluation.logs import walking_rows


def test_lists_read_over_http_and_from_redis_score_as_evaluate_says(start_up, tmp_path):
    # Every fourth step goes astray, so that there is a ranking to get right below the first place.
    rows = [
        f"{user},{item + 2 * (step % 4 == 0)},{event},{1_700_000_000 + 5 * step}\n"
        for step, (user, item, event) in enumerate(walking_rows(4000, 300, 150))
    ]
    (tmp_path / "log.csv").write_text("user_id,item_id,event,timestamp\n" + "".join(rows))
    lists = {"max_age_seconds": MAX_AGE_SECONDS}
    with start_up(lists=lists) as up:
        found = compare(tmp_path / "log.csv", 120, up.url, up.data_dir, lists)
    for way in (found.http, found.get):
        assert way.offline.value > 0.4
        assert abs(way.gap) < TOLERANCE
