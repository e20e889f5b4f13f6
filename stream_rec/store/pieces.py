"""How a long profile is stored, so that an event writes about as much as it would in a short one.

A short profile is its head alone. A long one has its settled records in piece 0 and each PIECE_EDITS edits
since then in a further piece, and its head holds the header and the edits that do not fill a piece yet.
Once the edits come to a quarter of the records, the profile is settled again.
"""

from collections.abc import Sequence
from typing import NamedTuple

from stream_rec.schema.profiles import HEADER_BYTES, RECORD_BYTES, header_with_layout, layout_of

SHORT_RECORDS = 48
SHORT_BYTES = HEADER_BYTES + SHORT_RECORDS * RECORD_BYTES
PIECE_EDITS = 16
_PIECE_BYTES = PIECE_EDITS * RECORD_BYTES


class Stored(NamedTuple):
    head: bytes
    pieces: dict[int, bytes]  # those to write, by number
    dropped: range  # the numbers of those to delete


def piece_name(user: str, number: int) -> bytes:
    """No id has the byte 255, which is not UTF-8. pieces.lua makes the same names."""
    return b"%b\xff%d" % (user.encode(), number)


def assembled(head: bytes, pieces: Sequence[bytes]) -> bytes:
    """The whole profile, with its edits after its settled records."""
    return b"".join([head[:HEADER_BYTES], *pieces, head[HEADER_BYTES:]])


def stored_form(old_head: bytes | None, profile: bytes, edits: bytes | None) -> Stored:
    """What to write for a packed profile. With no `edits` that lead to it, nothing of the old one stays."""
    pieces, settled = layout_of(old_head)
    if len(profile) <= SHORT_BYTES:
        return Stored(profile, {}, range(pieces))
    length = (len(profile) - HEADER_BYTES) // RECORD_BYTES
    room = max(settled // 4, PIECE_EDITS)
    if edits is not None and old_head and pieces and length - settled <= room:
        unsealed = old_head[HEADER_BYTES:] + edits
        if (pieces - 1) * PIECE_EDITS + len(unsealed) // RECORD_BYTES <= room:
            full = len(unsealed) // _PIECE_BYTES
            sealed = {pieces + n: unsealed[n * _PIECE_BYTES : (n + 1) * _PIECE_BYTES] for n in range(full)}
            head = header_with_layout(profile, pieces + full, settled) + unsealed[full * _PIECE_BYTES :]
            return Stored(head, sealed, range(0))
    return Stored(header_with_layout(profile, 1, length), {0: profile[HEADER_BYTES:]}, range(1, pieces))
