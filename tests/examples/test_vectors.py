"""examples/vectors.json against the product. test_programs.py has each language check the same file."""

import json

import msgspec
import pytest

from stream_rec.client import Client
from stream_rec.schema.lists import encode_list
from tests.support.examples import VECTORS
from tests.support.inline import Inline, event, taste_groups

KEYS, LISTS = (json.loads(VECTORS.read_bytes())[part] for part in ("keys", "lists"))


@pytest.mark.parametrize("pseudonym_key", dict.fromkeys(vector["pseudonym_key"] for vector in KEYS))
def test_lists_are_written_under_these_keys(make_settings, pseudonym_key):
    system = Inline(make_settings(privacy={"pseudonym_key": pseudonym_key}))
    vectors = [vector for vector in KEYS if vector["pseudonym_key"] == pseudonym_key]
    system.send([event("other", "b"), *(event(vector["user_id"], "a") for vector in vectors)])
    system.rank()
    for vector in vectors:
        assert system.cached(vector["key"].removeprefix(f"{vector['namespace']}:")), vector["about"]


def test_lists_are_written_and_read_as_these_bytes(settings):
    """Only the documented fields are compared, since the others may change."""
    system = Inline(settings)
    system.send(taste_groups())
    system.rank()
    ranked = system.cached("user:a0")
    for vector in LISTS:
        written = encode_list(msgspec.structs.replace(ranked, **vector["list"]), vector["format"])
        ours, theirs = (
            getattr(msgspec, vector["format"]).decode(value, type=dict[str, msgspec.Raw])
            for value in (written, bytes.fromhex(vector["hex"]))
        )
        for name in vector["list"]:
            assert bytes(ours[name]) == bytes(theirs[name]), (vector["about"], name)
        assert written.startswith(b"{") == (vector["format"] == "json")

        system.store.connection.call("SET", system.store.keys.trending, bytes.fromhex(vector["hex"]))
        with Client(settings.redis, settings.namespace) as client:
            read = client.trending(k=50)
        assert {"items": list(read), **vars(read)} == {"seed": None, "progress": None} | vector["list"], (
            vector["about"]
        )
