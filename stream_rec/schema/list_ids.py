"""The id of a served list. It carries all that click-through is counted by, so nothing has to be stored.

The form is `<variant>.<base64url>`, and for a feed `<variant>.<base64url>.<feed>`. The middle holds 3 random
bytes, the first item's position in 2 bytes, and a 16-bit hash of each of the first TRACKED items.
"""

import base64
import random
import struct
from collections.abc import Sequence
from zlib import crc32

TRACKED = 20
SHARED = (
    "~shared"  # stands for the variant in lists that are the same for everyone; no variant can be so named
)


def make_list_id(variant: str, items: Sequence[str], offset: int = 0, feed: str = "") -> str:
    """`offset` is the number of items on earlier pages."""
    tracked = items[:TRACKED]
    words = memoryview(struct.pack(f"<{len(tracked)}I", *map(crc32, map(str.encode, tracked)))).cast("H")
    body = random.randbytes(3) + offset.to_bytes(2, "little") + words[::2].tobytes()  # each hash's low half
    digits = base64.urlsafe_b64encode(body).rstrip(b"=").decode()
    return f"{variant}.{digits}.{feed}" if feed else f"{variant}.{digits}"


def relisted(list_id: str, items: Sequence[str]) -> str:
    """The id of a first page with other items, in the same variant and feed."""
    variant, _, rest = list_id.partition(".")
    return make_list_id(variant, items, feed=rest.partition(".")[2])
