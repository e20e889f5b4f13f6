import json
from collections import Counter

import pytest

from stream_rec.errors import StreamRecError
from stream_rec.local.data_dir import write_endpoints
from stream_rec.settings import Settings, load_settings


@pytest.fixture
def load(tmp_path):
    def from_text(text):
        (tmp_path / "settings.toml").write_text(text, "utf-8")
        return load_settings(tmp_path / "settings.toml", tmp_path)

    return from_text


def test_variables_win_over_the_file_key_by_key(load, monkeypatch):
    monkeypatch.setenv("STREAM_REC_NAMESPACE", "shop")
    monkeypatch.setenv("STREAM_REC_LISTS__SIZE", "20")
    settings = load(
        '\ufeffnamespace = "a"\r\n[lists]\r\nsize = 5\r\nformat = "json"\r\n[signals.weights]\r\nshare = 2'
    )
    assert (settings.topics.dead_letters, settings.lists.size, settings.lists.format) == (
        "shop.dead-letters",
        20,
        "json",
    )
    assert (settings.signals.weights["share"], settings.signals.weights["click"]) == (2, 0.3)


def test_a_running_up_is_found_unless_another_redis_is_named(load, tmp_path):
    running = {
        "kafka": "k:1",
        "redis": "redis://up",
        "settings": {"namespace": "shop", "embedded_broker": True},
    }
    (tmp_path / "endpoints.json").write_text(json.dumps(running))
    found, other = load(""), load('redis = "redis://other"')
    assert (found.kafka, found.redis, found.namespace, found.embedded_broker) == (
        "k:1",
        "redis://up",
        "shop",
        True,
    )
    assert (other.kafka, other.namespace, other.embedded_broker) == (None, "rec", False)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[lists]\nsiez = 3", "lists.siez"),
        ("namespace = 'a{b}'", "namespace"),
        ("[signals.weights]\nskip = 1", "skip"),
        ("[events.names]\nplay = 'wacth'", "wacth"),
        ("[experiment.variants.b.ranking]\ndiversty = 1", "diversty"),
        ("redis = 'redis://h'\n[redis_options]\nca_file = 'ca.pem'", "rediss://"),
        ("api_kye = 'hunter2'", "api_kye"),
        ("size = ", "settings.toml"),
    ],
)
def test_a_mistake_is_named_without_quoting_values(load, text, cause):
    with pytest.raises(StreamRecError, match=cause) as error:
        load(text)
    assert "hunter2" not in str(error.value)


def test_variants_get_their_shares_whatever_their_order():
    variants = {"a": {"share": 3}, "b": {"share": 1}}
    one, other = (
        Settings(experiment={"variants": v}).experiment for v in (variants, dict(reversed(variants.items())))
    )
    dealt = [one.variant_of(str(user)) for user in range(4000)]
    assert dealt == [other.variant_of(str(user)) for user in range(4000)]
    assert Counter(dealt)["b"] == pytest.approx(1000, abs=90)


def test_commands_get_the_settings_of_up_but_not_its_secrets(tmp_path):
    signals = {"weights": {"share": 2}}
    secrets = {"api_key": "hunter2", "privacy": {"pseudonym_key": "hunter3", "idle_days": 9}}
    up = Settings(
        kafka="k:1", redis="redis://up", data_dir=tmp_path, namespace="shop", signals=signals, **secrets
    )
    write_endpoints(up, "http://127.0.0.1:1")
    found = load_settings(data_dir=tmp_path)
    assert (found.namespace, found.signals, found.privacy.idle_days) == ("shop", up.signals, 9)
    assert "hunter" not in (tmp_path / "endpoints.json").read_text()
