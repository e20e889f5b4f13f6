"""Which of a file's columns holds which field."""

import dataclasses
import re
import unicodedata
from collections.abc import Mapping, Sequence

from stream_rec.errors import StreamRecError


def plain(header: str) -> str:
    """A header without case, spaces or punctuation: `User ID`, `userId` and `user_id` are the same."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", header).casefold())


@dataclasses.dataclass(frozen=True)
class Layout:
    """The fields that a kind of file may have.

    `aliases` gives each field its other headers as groups of space-separated plain names. A group counts
    only if the field's own name and the groups before it are absent. `chosen` maps a field to the header
    that it must have, and `preferred` to one that comes before all others if it is there.
    """

    aliases: Mapping[str, Sequence[str]]
    required: Sequence[str]
    chosen: Mapping[str, str]
    preferred: Mapping[str, str] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        if unknown := [field for field in self.chosen if field not in self.aliases]:
            raise StreamRecError(
                f"--column names {unknown[0]!r}, which is no field. The fields are {', '.join(self.aliases)}."
            )

    def missing(self, headers: Sequence[str]) -> list[str]:
        """The required or chosen fields that none of `headers` holds."""
        names = [plain(header) for header in headers]
        wanted = dict.fromkeys([*self.required, *self.chosen])
        return [field for field in wanted if not self._candidates(field, names)]

    def match(self, headers: Sequence[str]) -> dict[str, int]:
        """Each field that is present, and the position of its column."""
        if missing := self.missing(headers):
            raise StreamRecError(self.explain(missing[0]))
        names = [plain(header) for header in headers]
        positions = {}
        for field in self.aliases:
            found = self._candidates(field, names)
            if len(found) > 1:
                first, second = (headers[position] for position in found[:2])
                raise StreamRecError(
                    f"the columns {first!r} and {second!r} could both be {field}. "
                    f"Rename one, or choose with --column {field}=HEADER."
                )
            if found:
                positions[field] = found[0]
        return positions

    def explain(self, field: str) -> str:
        """What to tell the user when `field` has no column."""
        if field in self.chosen:
            return f"there is no column {self.chosen[field]!r}, which --column names for {field}."
        return (
            f"there is no column for {field}. Name it with --column {field}=HEADER, "
            "or give --header if the file has no header row."
        )

    def _candidates(self, field: str, names: Sequence[str]) -> list[int]:
        if field in self.chosen:
            return [position for position, name in enumerate(names) if name == plain(self.chosen[field])]
        taken = {plain(header) for header in self.chosen.values()}
        for group in (plain(self.preferred.get(field, "")), plain(field), *self.aliases[field]):
            spellings = set(group.split()) - taken
            if found := [position for position, name in enumerate(names) if name in spellings]:
                return found
        return []


ITEM_HEADERS = (
    "item movieid videoid productid articleid contentid bookid trackid songid postid iid itemkey",
    "sku asin isbn stockcode movie video product article",
)
