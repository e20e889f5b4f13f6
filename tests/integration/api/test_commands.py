"""The commands that load, read and operate, against a running system."""

import json
import subprocess
import sys

import pytest

from stream_rec.cli import COMMANDS, main
from stream_rec.local.data_dir import write_endpoints
from stream_rec.local.valkey import free_port
from tests.support.api import AWKWARD, ids
from tests.support.polling import eventually
from tests.support.world import START, share_of


@pytest.fixture
def run(planted, capsys, monkeypatch):
    """Run a command in this process, with the planted system as the `up` in the data folder."""
    write_endpoints(planted.settings, planted.url)
    monkeypatch.setenv("STREAM_REC_DATA_DIR", str(planted.settings.data_dir))
    monkeypatch.setenv("STREAM_REC_NAMESPACE", planted.settings.namespace)

    def command(*arguments, status=0):
        with pytest.raises(SystemExit) as ending:
            main(list(map(str, arguments)))
        printed = capsys.readouterr()
        assert ending.value.code == status, printed
        return json.loads(printed.out) if "--json" in arguments else printed.out + printed.err

    return command


def test_lists_as_tables_and_as_json(run, planted):
    for command, path, who in (
        (("recommend", "a1"), "/v1/recommendations", {"user_id": "a1"}),
        (("similar", "a1"), "/v1/similar-items", {"item_id": "a1"}),
        (("trending",), "/v1/trending", {}),
    ):
        expected = ids(planted.get(path, k=3, tag=["b", "even"], tag_mode="all", exclude="b0", **who))
        filters = ("-k", 3, "--tag", "b", "--tag", "even", "--all-tags", "--exclude", "b0")
        assert ids(run(*command, *filters, "--json")) == expected
        assert [line.split()[1] for line in run(*command, *filters).splitlines()] == ["item", *expected]
    assert "because you clicked Film a" in run("recommend", "a1", "--explain")
    assert "trending" in run("recommend", "stranger")
    assert run("recommend", "a1", "--model", "als", "--explain", "--json")["items"][0]["shares"] == {"als": 1}
    assert "`model`" in run("recommend", "a1", "--model", "best", status=1)
    assert "256 bytes" in run("recommend", "x" * 300, status=2)


def test_without_a_server_lists_come_from_the_cache_or_are_ranked_in_place(run, planted):
    planted.send([("offline", "a1"), ("offline", "a2")])
    write_endpoints(planted.settings, f"http://127.0.0.1:{free_port()}")
    answer = run("recommend", "offline", "--json")
    assert (answer["cached"], answer["source"]) == (True, "personal")
    assert share_of("a", ids(answer)) >= 0.9
    assert share_of("b", ids(run("recommend", "offline", "--tag", "b", "--json"))) == 1
    assert run("recommend", "offline", "--model", "user-knn", "--json")["source"] == "personal"
    assert share_of("a", ids(run("similar", "a1", "--json"))) >= 0.9
    assert len(ids(run("trending", "-k", 55, "--json"))) == 55
    assert "`model`" in run("recommend", "a1", "--model", "best", status=1)


def test_recommend_and_a_client_lookup_load_nothing_heavy(run, planted):
    settings = planted.settings
    lookup = (
        f"import stream_rec; stream_rec.Client({settings.redis!r}, {settings.namespace!r}).recommend('a1')"
    )
    for arguments in (["-c", lookup], ["-m", "stream_rec", "recommend", "a1"]):
        done = subprocess.run(
            [sys.executable, "-X", "importtime", *arguments], capture_output=True, text=True
        )
        loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
        assert done.returncode == 0, done.stderr
        assert "stream_rec" in loaded
        assert not loaded & {"numba", "numpy", "faust", "pydantic_settings", "confluent_kafka"}


def test_train_returns_once_the_server_uses_the_model(run, planted):
    model = run("train", "--json")
    [beat] = [beat for beat in planted.store.workers.read().values() if beat["role"] == "serve"]
    assert beat["model"] == model["version"] == run("status", "--json")["model"]["version"]
    assert f"Model {model['version'] + 1} is live" in run("train")
    assert "applied" in run("status")


def test_files_are_loaded_once_and_awkward_ids_survive(run, planted, tmp_path):
    log, catalogue = tmp_path / "log.jsonl", tmp_path / "items.jsonl"
    events = [{"user_id": text, "item_id": text, "event": "click", "timestamp": START} for text in AWKWARD]
    log.write_text("\n".join(map(json.dumps, [*events, events[0] | {"event": "teleport"}])))
    entries = [{"item_id": text, "tags": [text, "odd"], "title": "\x1b[2J[red]x"} for text in AWKWARD]
    catalogue.write_text("\n".join(map(json.dumps, entries)))
    count, before = len(AWKWARD), run("status", "--json")["events"]

    assert run("items", catalogue, "--json")["accepted"] == count
    assert f"{count} accepted, 1 rejected" in (printed := run("send", log))
    assert f"line {count + 1}" in printed
    again = run("import", log, "--json")
    assert (again["applied"], again["duplicate"], again["rejected"]) == (0, count, 1)
    after = run("status", "--json")["events"]
    assert [after[name] - before[name] for name in ("applied", "duplicate", "rejected")] == [count, count, 2]

    for text in AWKWARD:
        assert set(ids(run("recommend", text, "--tag", "odd", "--json"))) == set(AWKWARD) - {text}
        assert ids(run("trending", "--tag", text, "--json")) == [text]
    table = run("trending", "--tag", "odd")
    assert "\\x1b[2J[red]x" in table
    assert len(table.splitlines()) == 1 + count

    assert run("forget", AWKWARD[2], "--json") == {"erased": True, "found": True}
    run("send", log)
    assert "Nothing was held" in run("forget", AWKWARD[2])
    eventually(lambda: run("recommend", AWKWARD[2], "--json")["source"] == "trending")

    log.write_text(json.dumps(events[0] | {"event": "teleport"}))
    assert "1 rejected" in run("import", log, "--partial", status=1)


def test_the_key_comes_from_a_variable_or_the_settings_file(run, start, tmp_path, monkeypatch):
    api = start(api_key="hush", roles=())
    write_endpoints(api.settings, api.url)
    monkeypatch.setenv("STREAM_REC_NAMESPACE", api.settings.namespace)
    folder = ("--data-dir", api.settings.data_dir)
    assert "STREAM_REC_API_KEY" in run("trending", *folder, status=1)
    (config := tmp_path / "settings.toml").write_text('api_key = "hush"')
    assert run("trending", *folder, "--config", config) == "No items to show.\n"
    monkeypatch.setenv("STREAM_REC_API_KEY", "hush")
    assert run("trending", *folder) == "No items to show.\n"


@pytest.mark.parametrize(
    "command", ["recommend a", "trending", "status", "train", "forget a", "send nothing.csv"]
)
def test_with_nothing_running_the_error_says_what_to_do(run, tmp_path, command):
    assert "No running `stream-rec up`" in run(*command.split(), "--data-dir", tmp_path, status=1)


def test_help_lists_every_command(run):
    printed = run("--help")
    assert all(name in printed for name in COMMANDS)
    assert run("--version")[0].isdecimal()
