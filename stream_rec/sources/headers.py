"""The names of columns and keys, apart from how they are spelled."""

import re
import unicodedata
from functools import lru_cache

TYPE_SUFFIX = re.compile(r":(token|float)(_seq)?$")  # RecBole writes `user_id:token`


@lru_cache(maxsize=50_000)
def plain(header: str) -> str:
    """A header without case, spaces or punctuation: `User ID`, `userId` and `user_id` are the same."""
    return re.sub(r"[\W_]+", "", TYPE_SUFFIX.sub("", unicodedata.normalize("NFKC", header).casefold()))
