"""Which of a file's columns holds which field."""

import dataclasses
from collections.abc import Mapping, Sequence

from stream_rec.errors import StreamRecError
from stream_rec.sources.headers import plain


@dataclasses.dataclass(frozen=True)
class Layout:
    """The fields that a kind of file may have.

    `aliases` gives each field its other headers as groups of space-separated plain names. A group counts
    only if the field's own name and the groups before it are absent. `chosen` maps a field to the header
    that it must have, and `preferred` to one that comes before all others if it is there. The headers in
    `left` hold no field.
    """

    aliases: Mapping[str, Sequence[str]]
    required: Sequence[str]
    chosen: Mapping[str, str] = dataclasses.field(default_factory=dict)
    preferred: Mapping[str, str] = dataclasses.field(default_factory=dict)
    left: Sequence[str] = ()

    def __post_init__(self) -> None:
        if unknown := [field for field in self.chosen if field not in self.aliases]:
            raise StreamRecError(
                f"--column names {unknown[0]!r}, which is no field. The fields are {', '.join(self.aliases)}."
            )

    def missing(self, headers: Sequence[str]) -> list[str]:
        """The required or chosen fields that none of `headers` holds."""
        return [
            field
            for field in dict.fromkeys([*self.required, *self.chosen])
            if not self.groups(field, headers)
        ]

    def match(self, headers: Sequence[str]) -> dict[str, str]:
        """Each field that is present, and its header."""
        if missing := self.missing(headers):
            raise StreamRecError(self.explain(missing[0]))
        best = {field: groups[0] for field in self.aliases if (groups := self.groups(field, headers))}
        for field, found in best.items():
            if len(found) > 1:
                raise StreamRecError(
                    f"the columns {found[0]!r} and {found[1]!r} could both be {field}. "
                    f"Rename one, or choose with --column {field}=HEADER."
                )
        return {field: found[0] for field, found in best.items()}

    def explain(self, field: str) -> str:
        """What to tell the user when `field` has no column."""
        if field in self.chosen:
            return f"there is no column {self.chosen[field]!r}, which --column names for {field}."
        return (
            f"there is no column for {field}. Name it with --column {field}=HEADER, "
            "or give --header if the file has no header row."
        )

    def groups(self, field: str, headers: Sequence[str]) -> list[list[str]]:
        """The headers that could hold a field, in groups from the likeliest on."""
        if field in self.chosen:
            spellings = [{plain(self.chosen[field])}]
        else:
            taken = {plain(header) for header in (*self.chosen.values(), *self.left)}
            names = (plain(self.preferred.get(field, "")), plain(field), *self.aliases[field])
            spellings = [set(group.split()) - taken for group in names]
        return [found for group in spellings if (found := [h for h in headers if plain(h) in group])]


ITEM_HEADERS = (
    "item movieid videoid productid articleid contentid bookid trackid songid postid iid itemkey",
    "sku asin isbn stockcode movie video product article",
)
MORE_ITEM_HEADERS = "artistid gameid appid newsid businessid parentasin aid"
