"""A short fault run, and proof that it can fail. `make chaos` is the long one."""

from tests.chaos.run import generated_log, run, spoiled

SEED = 7
RECORDS = spoiled(generated_log(12_000, SEED), SEED)
PIPELINE = ["ingest", "rank"]


def test_faults_lose_nothing_and_count_nothing_twice(tmp_path):
    faults = [
        "SIGKILL ingest",
        "flush Redis's scripts",
        "restore Redis from an older copy",
        "freeze ingest until its partitions move",
        "SIGKILL rank",
        "take the broker down",
        "fill Redis to maxmemory",
        "SIGTERM ingest",
    ]
    report = run(tmp_path, RECORDS, SEED, faults, roles=PIPELINE)
    assert report.problems == []
    assert all(report.expected.totals[name] for name in ("applied", "duplicate", "rejected"))
    assert sum(map(len, report.expected.exact_pairs().values())) > 10_000


def test_the_comparison_fails_without_the_offset_check(tmp_path):
    faults = ["kill Redis", "SIGKILL ingest"]
    report = run(tmp_path, RECORDS[:3000], SEED, faults, roles=PIPELINE, tampering="no_offset_check")
    assert any(problem.startswith("duplicate is") for problem in report.problems)
