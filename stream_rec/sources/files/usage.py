"""What a load tells its user about the columns."""

from dataclasses import dataclass

_SHOWN = 30


@dataclass(frozen=True)
class Usage:
    """`used` pairs each field with the header or paths that it came from. `left` are the other headers."""

    used: tuple[tuple[str, str], ...]
    left: tuple[str, ...]

    def lines(self) -> list[str]:
        used = [field if field == header else f"{field} from {header}" for field, header in self.used]
        return [
            f"{title}: {_listed(names)}." for title, names in (("Used", used), ("Left", self.left)) if names
        ]


def _listed(names: list[str] | tuple[str, ...]) -> str:
    more = f" and {len(names) - _SHOWN:,} more" if len(names) > _SHOWN else ""
    return ", ".join(name[:150] for name in names[:_SHOWN]) + more
