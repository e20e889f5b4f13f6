import json

from stream_rec.settings import Settings
from stream_rec.settings.shared import (
    SHARED,
    differences,
    fingerprint,
    lists_digest,
    shared_values,
    with_shared,
)

OWN = {
    "kafka": "hunter2:9092",
    "redis": "redis://:hunter2@host",
    "api_key": "hunter2",
    "privacy": {"pseudonym_key": "hunter2", "idle_days": 9},
    "redis_options": {"password": "hunter2"},
}


def values(**fields):
    return shared_values(Settings(**fields))


def test_no_secret_or_address_is_shared_and_each_process_keeps_its_own():
    assert values(**OWN) == {"privacy": {"idle_days": 9}}
    schema = Settings.model_json_schema()
    for name in (name for name, keys in SHARED.items() if keys is True):
        section = type(getattr(Settings(), name))
        assert name in schema["properties"]
        assert section is dict or '"password"' not in json.dumps(section.model_json_schema())
    own = Settings(**OWN, ranking={"fatigue": 0.5})
    merged = with_shared(own, {"lists": {"size": 7}, "kafka": "other", "privacy": {"pseudonym_key": "x"}})
    assert (merged.kafka, merged.pseudonym_key, merged.redis_options) == (
        own.kafka,
        "hunter2",
        own.redis_options,
    )
    assert shared_values(merged) == {"lists": {"size": 7}}


def test_a_default_spelt_out_or_another_order_is_no_change():
    one = values(signals={"weights": {"share": 1, "Save": 2, "click": 0.3}}, lists={"size": 50})
    other = values(signals={"weights": {"save": 2.0, "share": 1.0}})
    assert one == other == {"signals": {"weights": {"share": 1, "save": 2}}}
    assert fingerprint(one) == fingerprint(other) != fingerprint({})


def test_differences_name_each_value_and_a_change_of_the_control():
    old = values(ranking={"repeat": {"purchase": 5}}, experiment={"variants": {"a": {}, "b": {}}})
    new = values(signals={"weights": {"click": 1}}, experiment={"variants": {"b": {}, "a": {}, "c": {}}})
    assert list(map(str, differences(old, new))) == [
        'experiment (control): "a" -> "b"',
        "experiment.variants.c: unset -> {}",
        "ranking.repeat.purchase: 5.0 -> unset",
        "signals.weights.click: 0.3 -> 1.0",
    ]
    assert shared_values(with_shared(Settings(), json.loads(json.dumps(new)))) == new


def test_only_settings_that_shape_lists_outdate_them():
    plain = lists_digest(Settings())
    assert lists_digest(Settings(events={"names": {"go": "click"}}, training={"factors": 8}, **OWN)) == plain
    assert lists_digest(Settings(lists={"refresh_cores": 2})) == plain
    for change in (
        {"ranking": {"fatigue": 0}},
        {"signals": {"weights": {"view": 1}}},
        {"lists": {"size": 9}},
    ):
        assert lists_digest(Settings(**change)) != plain
