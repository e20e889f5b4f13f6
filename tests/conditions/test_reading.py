"""Each case is judged twice: on one entry in plain Python, and on the engine's columns."""

import pytest

from stream_rec.conditions.parser import parse
from stream_rec.conditions.reading import Scope, holds
from stream_rec.conditions.values import Untyped
from stream_rec.engine.engine import Engine
from stream_rec.ids import pseudonym, pseudonymiser
from stream_rec.schema.items import Item
from stream_rec.settings import Settings

ATTRIBUTES = {
    "price": 4.5,
    "year": 1999,
    "zip": "01234",
    "creator": 1234567890123456789,
    "owner": "42",
    "countries": ("DE", "FR"),
    "market": "DE",
    "stocked": "Yes",
    "original": True,
    "starts": "2030-01-31T12:00:00+01:00",
    "release year": 2001,
    "order": 3,
    "größe": "L",
}
FILM = Item("f1", tags=("Horror", "Straße"), attributes=ATTRIBUTES, published_at=1000.0)
SEEDS = [Item("s1", tags=("HORROR",), attributes={"price": 3}), Item("s2", attributes={"price": 4.5})]
PARAMETERS = {
    "most": Untyped("4.50"),
    "zip": Untyped("1234"),
    "evil": Untyped("x' OR 1 = 1 OR 'a"),
    "markets": (Untyped("US"), Untyped("DE")),
}
USER = {"country": "DE", "kids": 1, "banned": ("horror",)}


def both(text, scope):
    engine = Engine(Settings())
    engine.update_catalogue([FILM])
    assert engine.evidence.masks.of(parse(text), scope).count == holds(parse(text), FILM, scope)
    return holds(parse(text), FILM, scope)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("price < 5 AND 'Comedy' NOT IN tags", True),
        ("user.country IN countries AND owner != user.id", False),
        ("NOT (user.kids AND 'hoRRor' IN tags)", False),
        ("'STRASSE' IN tags", True),
        ("'de' IN countries", False),
        ("price BETWEEN item.price AND :most", True),
        ("published_at > now - 7 * 86400", True),
        ("original OR price > 9 AND price < 0", True),
        ("NOT original AND price > 9", False),
        ("1 + 2 * 3 = 7 AND -price = -4.5", True),
        # A comparison with a missing value is false, and a negation flips that.
        ("colour = 'red' OR colour < 1 OR colour >= 1 OR colour IN ('red') OR colour", False),
        ("colour != 'red' AND NOT colour < 1 AND colour NOT IN ('red') AND colour NOT BETWEEN 1 AND 2", True),
        ("colour = user.colour", False),
        ("colour IS NULL AND price IS NOT NULL AND :none IS NULL AND user.age IS NULL", True),
        ("price / 0 > 1 OR price / (year - 1999) <= 1 OR price / 0 IS NOT NULL", False),
        # Values are equal as they are written.
        ("year = '1999' AND year = 1999.0 AND owner = 42", True),
        ("zip = 1234 OR zip = :zip", False),
        ("creator = 1234567890123456789 AND creator != 1234567890123456788", True),
        ("price = :most AND market IN :markets", True),
        ("market = :evil", False),
        ("stocked AND stocked = true AND original IS TRUE AND user.kids = true", True),
        ("starts > '2030-01-31' AND starts <= '2030-01-31T11:00Z' AND starts > now", True),
        # Two lists are compared by whether they share an entry.
        ("user.banned IN tags AND tags IN item.tags AND market IN countries AND 'DE' IN market", True),
        ("`release year` > 2000 and order = 3 and größe = 'L' and id = 'f1'", True),
    ],
)
def test_meaning(text, expected):
    assert both(text, Scope(2000, "42", USER, SEEDS[:1], PARAMETERS)) is expected


def test_several_seeds_make_a_list():
    assert both("price IN item.price AND NOT price > item.price", Scope(0, seeds=SEEDS))


@pytest.mark.parametrize("text", ["owner = user.id", "user.id IN ('7', '42')", "user.id = user.id"])
def test_an_id_matches_its_pseudonym(text):
    assert both(text, Scope(0, pseudonym("42", "key"), pseudonym=pseudonymiser("key")))
    assert not both("market = user.id", Scope(0, pseudonym("42", "key"), pseudonym=pseudonymiser("key")))
