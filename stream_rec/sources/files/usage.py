"""What a load tells its user about the columns."""

from dataclasses import dataclass

_SHOWN = 30


@dataclass(frozen=True)
class Usage:
    """`used` pairs each field with the header or paths that it came from. `left` are the other headers."""

    used: tuple[tuple[str, str], ...]
    left: tuple[str, ...]

    def lines(self) -> list[str]:
        used, attributes = list[str](), list[str]()
        for field, header in self.used:
            name = field.removeprefix("attributes.")
            is_plain = name.partition(" (")[0] == header
            (used if name == field else attributes).append(name if is_plain else f"{name} from {header}")
        parts = ("Used", used), ("Attributes", attributes), ("Left", self.left)
        return [f"{title}: {_listed(names)}." for title, names in parts if names]


def _listed(names: list[str] | tuple[str, ...]) -> str:
    more = f" and {len(names) - _SHOWN:,} more" if len(names) > _SHOWN else ""
    return ", ".join(name[:150] for name in names[:_SHOWN]) + more
