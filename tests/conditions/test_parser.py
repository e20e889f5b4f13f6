import random
import time

import pytest

from stream_rec.conditions.parser import MAX_COMPARISONS, MAX_DEPTH, parse
from stream_rec.conditions.reading import Scope, holds
from stream_rec.conditions.tokens import MAX_CHARACTERS, BadCondition
from stream_rec.schema.items import Item


@pytest.mark.parametrize(
    ("text", "place", "cause"),
    [
        ("price <", 8, "Expected a name or a value"),
        ("price < 5 AND", 14, "Expected a name or a value"),
        ("price < 5 brand = 'a'", 11, "Expected AND, OR or the end"),
        ("(price < 5", 11, "closing bracket"),
        ("brand = 'acme", 9, "no closing quote"),
        ('"Horror" NOT IN tags', 1, "single quotes"),
        ("brand = \u2018acme\u2019", 9, "single quotes"),
        ("a && b", 3, "Write AND"),
        ("brand IN ['a']", 10, "round brackets"),
        ("brand IN ()", 11, "Expected a name or a value"),
        ("brand = NULL", 9, "IS NULL"),
        ("brand NOT LIKE 'a%'", 11, "Expected IN or BETWEEN"),
        ("price BETWEEN 1 OR 2", 17, "needs an AND"),
        ("price < 'cheap'", 9, "Expected a number"),
        ("price < 1e999", 9, "too large"),
        ("price + 1", 1, "neither true nor false"),
        ("(a OR b) > 1", 2, "not a condition"),
        ("1 < price < 5", 11, "Expected AND, OR or the end"),
        ("usr.kids", 1, "Only `user` and `item`"),
        ("now * now > 1", 7, "`now` cannot"),
        ("__import__('os')", 1, "no functions"),
        ("a; DROP TABLE items", 2, "cannot be read"),
        ("", 1, "Expected a name or a value"),
    ],
)
def test_a_fault_is_named_with_its_place(text, place, cause):
    with pytest.raises(BadCondition, match=cause) as raised:
        parse(text)
    assert raised.value.place == place
    assert f"at character {place}:" in str(raised.value)


@pytest.mark.parametrize(
    ("within", "past"),
    [
        ("(" * MAX_DEPTH + "a" + ")" * MAX_DEPTH, "(" * 5000 + "a" + ")" * 5000),
        ("NOT " * MAX_DEPTH + "a", "NOT " * 4000 + "a"),
        ("a" + " + 1" * MAX_DEPTH + " > 0", "a" + " + 1" * 4000 + " > 0"),
        ("a > " + "-" * MAX_DEPTH + "b", "a > " + "-" * 9000 + "b"),
        (" OR ".join(["a"] * MAX_COMPARISONS), " OR ".join(["a"] * (MAX_COMPARISONS + 1))),
        ("id IN (" + ",".join(["'abcdefg'"] * 1900) + ")", "a = '" + "b" * MAX_CHARACTERS + "'"),
    ],
    ids=["brackets", "nots", "sums", "signs", "comparisons", "characters"],
)
def test_limits(within, past):
    assert holds(parse(within), Item("x"), Scope(0)) in (True, False)
    with pytest.raises(BadCondition, match="A condition may"):
        parse(past)


def test_any_text_is_read_or_refused():
    rng, item = random.Random(0), Item("x", tags=("t",), attributes={"a": 1, "b": ("c",)})
    pieces = [
        *"()'`.,:<>=-*/+ ",
        "a",
        "b",
        "tags",
        "user.",
        "item.",
        "now",
        "1",
        "0",
        "'1'",
        "true",
        "\ud800",
    ]
    pieces += [f" {word} " for word in ("AND", "OR", "NOT", "IN", "IS", "NULL", "BETWEEN")]
    read = 0
    for _ in range(20_000):
        try:
            condition = parse("".join(rng.choices(pieces, k=rng.randrange(1, 7))))
        except BadCondition as error:
            str(error).encode()
        else:
            assert type(holds(condition, item, Scope(time.time() // 1))) is bool
            read += 1
    assert read > 300
