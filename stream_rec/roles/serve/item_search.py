"""Find items by words of their title. There is no index: a search reads titles until it has enough."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, filterfalse, islice
from unicodedata import normalize

import numpy as np

from stream_rec.engine.engine import Engine
from stream_rec.ids import item_key
from stream_rec.roles.serve.shared_engine import SharedEngine
from stream_rec.schema.items import Item
from stream_rec.schema.shown import is_shown

_ACCENTS = re.compile("[\u0300-\u036f]")
_LOT = 256  # titles that are ruled out together, which is several times faster than one by one


def search_items(live: SharedEngine, text: str, k: int, shown_at: float | None = None) -> list[Item]:
    """The item whose id is `text`, and then those with all its words in the title, the popular ones first.

    Letter case and accents do not matter, and an item with no title is known by its id. With `shown_at`,
    a wall time, only the items that may be shown then are found.
    """
    words = _folded(text).split()
    with live.held() as engine:
        exact, popular = _entries(engine, [item_key(text)]), _entries(engine, _popular_keys(engine))

    def catalogue() -> Iterator[Item]:
        with live.held() as engine:  # only for the copy, so that lists are served during the search
            entries = list(engine.catalogue.entries.values())
        yield from _matching(entries, words)

    found: dict[str, Item] = {}
    for item in chain(exact, _matching(popular, words), catalogue()):
        if not item.deleted and (shown_at is None or is_shown(item, shown_at)):
            found[item.item_id] = item
            if len(found) == k:
                break
    return list(found.values())


def _popular_keys(engine: Engine) -> list[int]:
    trends = engine.evidence.trends
    slots = np.unique(trends.leaders())
    return trends.table.keys[slots[np.argsort(-trends.trending(slots), kind="stable")]].tolist()


def _entries(engine: Engine, keys: Sequence[int]) -> list[Item]:
    """An item that is known from events alone gets an empty entry."""
    names = ((key, engine.name_of(key)) for key in keys)
    return [engine.catalogue.entries.get(key) or Item(name) for key, name in names if name]


def _matching(items: Sequence[Item], words: Sequence[str]) -> Iterator[Item]:
    def has_words(folded: str) -> bool:
        return all(map(folded.__contains__, words))

    rest = iter(items)
    while lot := list(islice(rest, _LOT)):
        names = [item.title or item.item_id for item in lot]
        # Apart, since one accent would send the whole lot the slow way.
        plain, others = ("\n".join(choose(str.isascii, names)) for choose in (filter, filterfalse))
        if has_words(f"{_folded(plain)}\n{_folded(others)}"):
            yield from (item for item, name in zip(lot, names, strict=True) if has_words(_folded(name)))


def _folded(text: str) -> str:
    return text.lower() if text.isascii() else _ACCENTS.sub("", normalize("NFKD", text)).casefold()
