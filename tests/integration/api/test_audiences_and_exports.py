"""Feeds through the commands, the export of all lists, and audiences, against one running system."""

import signal
import subprocess
import sys
import time

import polars as pl
import pytest

from stream_rec.local.data_dir import write_endpoints
from stream_rec.local.environment import environment
from stream_rec.local.valkey import free_port
from tests.support.api import ids, serving
from tests.support.commands import command
from tests.support.polling import eventually

FEEDS = {
    "cheap": {"filter": "price < 10", "cached": True},
    "under": {"filter": "price < :most", "cap": [{"by": "maker", "at_most": 1}]},
    "like": {"source": "similar", "filter": "price > item.price", "cached": True},
    "since": {"source": "because", "cached": True},
    "resume": {"source": "continue"},
}
KIDS = ["a1", "a2", "only-attributes"]


@pytest.fixture(scope="module")
def shop(make_settings):
    """Item aN or bN costs N, and children see only those with an even N."""
    ranking = {"filter": "NOT user.kids OR 'even' IN tags"}
    variants = {"plain": {}, "dear": {"feeds": {"cheap": {"filter": "price < 12"}}}}
    with serving(make_settings(ranking=ranking, feeds=FEEDS, experiment={"variants": variants})) as api:
        api.plant()
        facts = [(f"{group}{n}", {"price": n, "maker": f"m{n // 2}"}) for group in "ab" for n in range(30)]
        api.describe(*({"item_id": item, "attributes": attributes} for item, attributes in facts))
        for user in KIDS:
            api.call("PUT", "/v1/users", {"attributes": {"kids": True}}, user_id=user)
        api.send([("=cmd()", "a3", "watch"), ("guest", "b3"), ("gone", "b3")])
        api.call("POST", "/v1/users/merge", user_id="member", anonymous_id="guest")
        api.call("DELETE", "/v1/users", user_id="gone")
        api.describe({"item_id": "a0", "hidden": True})
        yield api


def prices(answer):
    return [int(item[1:]) for item in ids(answer)]


@pytest.mark.parametrize("with_server", [True, False])
def test_the_commands_take_feeds_filters_and_parameters(shop, with_server):
    write_endpoints(shop.settings, shop.url if with_server else f"http://127.0.0.1:{free_port()}")

    def run(*arguments):
        ran = command(shop.settings, *arguments, "--json")
        assert ran.status == 0, ran
        return ran.json()

    def refusal(*arguments):
        ran = command(shop.settings, *arguments)
        assert ran.status and not ran.out
        return ran.err

    eventually(lambda: run("recommend", "a1", "--feed", "cheap", "-k", 3)["cached"])
    assert set(prices(run("recommend", "a1", "--feed", "cheap"))) <= {0, 2, 4, 6, 8, 10}
    assert sorted(
        n // 2 for n in prices(run("recommend", "new", "--feed", "under", "--param", "most=6"))
    ) == [0, 1, 2]
    makers = ("--filter", "maker IN :makers", "--param", "makers=m3", "--param", "makers=m4")
    assert set(prices(run("trending", *makers))) == {6, 7, 8, 9}
    assert set(prices(run("trending", *makers, "--user", "only-attributes"))) == {6, 8}
    assert min(prices(run("similar", "a20", "--feed", "like"))) > 20
    assert set(prices(run("similar", "a1", "--filter", "price = 7"))) == {7}
    assert {"a1", "a2"}.isdisjoint(ids(run("similar", "a1", "a2", "--feed", "like")))
    assert run("recommend", "=cmd()", "--feed", "since")["seed"] == "a3"
    assert "50%" in command(shop.settings, "recommend", "=cmd()", "--feed", "resume").out
    assert "Did you mean `cheap`" in refusal("recommend", "a1", "--feed", "chaep")
    assert "character 8" in refusal("trending", "--filter", "price <")
    assert "Did you mean `price`" in refusal("trending", "--filter", "prize < 5")
    assert "Did you mean `most`" in refusal("recommend", "a1", "--feed", "under", "--param", "mots=1")
    assert "NAME=VALUE" in refusal("trending", "--param", "most")
    assert "need a --feed" in refusal("similar", "a1", "a2")


def exported(shop, path, *options):
    ran = command(shop.settings, "export-lists", path, *options, "--json")
    assert ran.status == 0, ran
    read = {".csv": pl.read_csv, ".jsonl": pl.read_ndjson, ".parquet": pl.read_parquet}[path.suffix]
    table = read(path)
    assert (ran.json()["rows"], ran.json()["lists"]) == (len(table), table[:, 0].n_unique())
    return table


def by_owner(table):
    return dict(table.group_by(table.columns[0]).agg("item_id").iter_rows())


def test_the_export_has_everyones_list_as_http_gives_it(shop, tmp_path):
    table = exported(shop, tmp_path / "lists.parquet", "--feed", "under", "--param", "most=20", "-k", 4)
    lists = by_owner(table)
    people = {f"{group}{n}" for group in "ab" for n in range(60)} | {"=cmd()", "member", "only-attributes"}
    assert lists.keys() == people
    assert table["place"].to_list() == [1, 2, 3, 4] * len(people)
    for user in (*KIDS, "b7", "member"):
        answer = shop.recommend(user, feed="under", k=4, **{"param.most": 20})
        assert lists[user] == ids(answer)
        [(source, list_id)] = table.filter(user_id=user).select("source", "list_id").unique().rows()
        assert (source, list_id.split(".")[::2]) == (answer["source"], [answer["variant"], "under"])


def test_every_filter_holds_in_the_export(shop, tmp_path):
    lists = by_owner(exported(shop, tmp_path / "lists.csv", "--feed", "cheap", "-k", 60))
    assert "'=cmd()" in lists
    for user, items in lists.items():
        most = 12 if shop.settings.experiment.variant_of(user.lstrip("'")) == "dear" else 10
        had = {one["item_id"] for one in shop.get("/v1/users", user_id=user.lstrip("'"))["items"]}
        allowed = {f"{group}{n}" for group in "ab" for n in range(0, most, 2 if user in KIDS else 1)}
        assert set(items) == allowed - had - {"a0"}


def test_the_export_of_each_kind_of_feed(shop, tmp_path):
    path = tmp_path / "lists.jsonl"
    like = by_owner(exported(shop, path, "--feed", "like"))
    assert "a0" not in like and len(like) == 57  # nothing costs more than a29 and b29
    assert all(int(item[1:]) > int(seed[1:]) for seed, items in like.items() for item in items)
    assert exported(shop, path, "--feed", "since").filter(user_id="=cmd()")["seed"][0] == "a3"
    resume = exported(shop, path, "--feed", "resume").select("user_id", "item_id", "progress")
    assert resume.rows() == [("=cmd()", "a3", 0.5)]
    assert exported(shop, tmp_path / "none.csv", "--filter", "price < 0").columns[:3] == [
        "user_id",
        "place",
        "item_id",
    ]
    before = path.read_bytes()
    for options, cause in (
        (["--filter", "prize < 5"], "`price`"),
        (["--filter", "("], "character"),
        (["--feed", "x"], "no feed"),
    ):
        ran = command(shop.settings, "export-lists", path, *options)
        assert (ran.status, cause in ran.err, path.read_bytes()) == (1, True, before)


def export_in_forks(shop, path):
    arguments = [sys.executable, "-m", "stream_rec", "export-lists", path, "--workers", "3"]
    return subprocess.Popen(arguments, env=environment(shop.settings))


def test_several_workers_give_the_same_lists(shop, tmp_path):
    assert export_in_forks(shop, tmp_path / "forks.parquet").wait() == 0
    forks, alone = pl.read_parquet(tmp_path / "forks.parquet"), exported(shop, tmp_path / "alone.parquet")
    assert by_owner(forks) == by_owner(alone)


def test_an_export_that_is_terminated_leaves_nothing(shop, tmp_path):
    with export_in_forks(shop, tmp_path / "lists.csv") as process:
        while process.poll() is None and not any(tmp_path.glob("*/draft")):
            time.sleep(0.005)
        process.terminate()
    assert (process.returncode, list(tmp_path.iterdir())) == (128 + signal.SIGTERM, [])


def test_an_audience_over_http(shop):
    def audience(item_id, **parameters):
        return [one["user_id"] for one in shop.get("/v1/audience", item_id=item_id, **parameters)["users"]]

    assert [user[0] for user in audience("b5")] == ["b"] * 10
    everyone = audience("b5", k=100_000)
    assert {"a3", "member"} <= set(everyone) and {*KIDS, "guest", "gone"}.isdisjoint(everyone)
    assert "a1" in audience("b6", k=1000, feed="under", **{"param.most": 7})
    assert audience("b6", feed="under", **{"param.most": 6}) == []
    for query, status, field in (
        ("item_id=nothing", 404, "item_id"),
        ("item_id=a1&feed=like", 422, "feed"),
        ("item_id=a1&k=100001", 422, "k"),
        ("item_id=a1&param.most=1", 422, "param.most"),
    ):
        response = shop.http.get(f"/v1/audience?{query}")
        assert (response.status_code, response.json()["field"]) == (status, field)


def test_the_cached_list_of_a_user_with_only_attributes_follows_them(shop):
    def odd_items(kids):
        shop.call("PUT", "/v1/users", {"attributes": {"kids": kids}}, user_id="only-attributes")
        [cached] = shop.store.lists.read([shop.store.keys.users.of("only-attributes")])
        assert len(cached.items) >= 29
        return [item for item in cached.items if int(item[1:]) % 2]

    assert odd_items(kids=False)
    assert not odd_items(kids=True)
