"""Random conditions, each with a plain Python reading that shares no code with the product's."""

import operator
from typing import NamedTuple

COUNTRIES, BRANDS = ["de", "fr", "us"], ["acme", "bolt", "it's", "Acme"]
TAGS = ["Horror", "horror", "Comedy", "Drama"]
DAY = 86400
ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class Case(NamedTuple):
    """What a condition reads. `item` and `seed` are as they are posted, and `user` has its `id` too."""

    item: dict
    user: dict
    seed: dict
    parameters: dict
    now: float


def _some(random, **values):
    return {name: value for name, value in values.items() if random.random() < 0.8}


def random_item(random, item_id, users, now):
    attributes = _some(
        random,
        price=random.choice([0, 1, 2.5, 5, 9.99, 20]),
        brand=random.choice(BRANDS),
        countries=random.sample(COUNTRIES, random.randrange(1, 4)),
        origin=random.choice(COUNTRIES),
        creator=random.choice(users),
        original=random.random() < 0.5,
    )
    dated = _some(random, published_at=now - (random.randrange(20) + 0.5) * DAY)
    return {
        "item_id": item_id,
        "tags": random.sample(TAGS, random.randrange(3)),
        "attributes": attributes,
    } | dated


def random_user(random):
    return _some(
        random, kids=random.random() < 0.5, country=random.choice(COUNTRIES), budget=random.choice([2, 10])
    )


def _own(name):
    return lambda case: case.item["attributes"].get(name)


def _quoted(text):
    return "'" + text.replace("'", "''") + "'"


def _number(random, depth):
    if depth and random.random() < 0.3:
        (left, of_left), (right, of_right) = _number(random, depth - 1), _number(random, depth - 1)
        sign, apply = random.choice(
            [("+", operator.add), ("-", operator.sub), ("*", operator.mul), ("/", None)]
        )

        def result(case):
            a, b = of_left(case), of_right(case)
            if a is None or b is None or (sign == "/" and b == 0):
                return None
            return (apply or operator.truediv)(a, b)

        return f"({left} {sign} {right})", result
    fixed = random.choice([0, 2.5, 5, -1, 10])
    return random.choice(
        [
            ("price", _own("price")),
            ("price", _own("price")),
            (str(fixed), lambda case: fixed),
            ("user.budget", lambda case: case.user.get("budget")),
            ("item.price", lambda case: case.seed.get("attributes", {}).get("price")),
            (":most", lambda case: case.parameters.get("most")),
        ]
    )


def _comparison(random):
    (left, of_left), (right, of_right), (high, of_high) = (_number(random, 2) for _ in range(3))
    sign, brands, tag = random.choice(list(ORDERINGS)), random.sample(BRANDS, 2), random.choice(TAGS).upper()
    days, name = random.randrange(1, 20), random.choice(["price", "brand", "countries"])

    def known(*values):
        return None not in values

    def ordered(case):
        return known(of_left(case), of_right(case)) and ORDERINGS[sign](of_left(case), of_right(case))

    def between(case):
        values = of_right(case), of_left(case), of_high(case)
        return known(*values) and values[0] <= values[1] <= values[2]

    # Each as its text, the text of its opposite, and its reading.
    return random.choice(
        [
            (f"{left} {sign} {right}", None, ordered),
            (f"{left} BETWEEN {right} AND {high}", f"{left} NOT BETWEEN {right} AND {high}", between),
            (
                f"{left} = {right}",
                f"{left} <> {right}",
                lambda c: known(of_left(c)) and of_left(c) == of_right(c),
            ),
            (
                f"brand = {_quoted(brands[0])}",
                f"brand != {_quoted(brands[0])}",
                lambda c: _own("brand")(c) == brands[0],
            ),
            (f"brand in ({', '.join(map(_quoted, brands))})", None, lambda c: _own("brand")(c) in brands),
            (f"'{tag}' IN tags", f"'{tag}' NOT IN tags", lambda c: tag in map(str.upper, c.item["tags"])),
            (
                "user.country IN countries",
                None,
                lambda c: c.user.get("country") in (_own("countries")(c) or []),
            ),
            ("origin IN countries", None, lambda c: _own("origin")(c) in (_own("countries")(c) or [])),
            ("creator = user.id", "creator != user.id", lambda c: _own("creator")(c) == c.user.get("id", "")),
            ("original", "NOT original", lambda c: _own("original")(c) is True),
            ("original = false", None, lambda c: _own("original")(c) is False),
            ("user.kids", None, lambda c: c.user.get("kids") is True),
            (f"{name} IS NOT NULL", f"{name} IS NULL", lambda c: known(_own(name)(c))),
            (
                f"published_at > now - {days} * 86400",
                None,
                lambda c: c.item.get("published_at", 0) > c.now - days * DAY,
            ),
        ]
    )


def random_condition(random, depth=2):
    """Its text, and a function that says whether it holds for a Case."""
    if not depth or random.random() < 0.25:
        text, opposite, read = _comparison(random)
        return (opposite, lambda case: not read(case)) if opposite and random.random() < 0.5 else (text, read)
    if random.random() < 0.25:
        text, read = random_condition(random, depth - 1)
        return f"NOT ({text})", lambda case: not read(case)
    texts, reads = zip(
        *(random_condition(random, depth - 1) for _ in range(random.randrange(2, 4))), strict=True
    )
    word, join = random.choice([("AND", all), ("OR", any)])
    return f" {word} ".join(f"({text})" for text in texts), lambda case: join(read(case) for read in reads)
