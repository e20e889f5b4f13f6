"""A condition, once it is parsed."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

# The kinds of node. These are values. Each but the first is a name, which is held in `Node.value`.
FIXED, CANDIDATE, USER, SEED, PARAMETER, NOW = "fixed", "candidate", "user", "item", "param", "now"
ARITHMETIC = "arithmetic"  # `value` is the operator
# These are true or false.
COMPARE = "compare"  # two numbers; `value` is the operator
OVERLAP = "overlap"  # whether two values share a word, which is both `=` and `IN`
PRESENT, TRUTH, NOT, AND, OR = "present", "truth", "not", "and", "or"

TESTS = (COMPARE, OVERLAP, PRESENT, TRUTH, NOT, AND, OR)
MAX_TERMS = 4


@dataclass(frozen=True, eq=False)
class Node:
    """Nodes compare by identity, which is fast, and `parse` gives the same node for the same text."""

    kind: str
    parts: tuple["Node", ...] = ()
    value: Any = None
    text: str = ""  # as it was written
    place: int = 0  # the character where that begins, from 1

    def walk(self) -> Iterator["Node"]:
        yield self
        for part in self.parts:
            yield from part.walk()

    def names(self, kind: str) -> set[str]:
        """The names of this kind that it mentions."""
        return {node.value for node in self.walk() if node.kind == kind}

    @cached_property
    def inputs(self) -> tuple["Node", ...]:
        """What it reads of the user, the seed item and the request. With none, it is the same for all."""
        found = {
            (node.kind, node.value): node for node in self.walk() if node.kind in (USER, SEED, PARAMETER)
        }
        return tuple(found[name] for name in sorted(found))

    @cached_property
    def clocks(self) -> tuple["Node", ...]:
        """The comparisons whose results can change as time passes."""
        return tuple(node for node in self.walk() if node.kind == COMPARE and node.names(NOW))

    @cached_property
    def is_exclusion(self) -> bool:
        """Whether it is like `creator != user.id`, which differs for every user and strikes few items."""
        if self.kind != NOT or self.parts[0].kind != OVERLAP:
            return False
        return bool(self.names(CANDIDATE)) and self.names(USER) == {"id"}

    @cached_property
    def conjuncts(self) -> tuple["Node", ...]:
        """The parts that must all hold."""
        parts = self.parts if self.kind == AND else ()
        return tuple(one for part in parts for one in part.conjuncts) or (self,)

    @cached_property
    def terms(self) -> tuple["Node", ...]:
        """`conjuncts` in at most MAX_TERMS groups by their inputs, so that users can share each result."""
        groups: dict[tuple, list[Node]] = {}
        for part in sorted(self.conjuncts, key=lambda part: len(part.inputs)):
            key = tuple((node.kind, node.value) for node in part.inputs)
            groups.setdefault(key if key in groups or len(groups) < MAX_TERMS - 1 else (None,), []).append(
                part
            )
        return tuple(group[0] if len(group) == 1 else Node(AND, tuple(group)) for group in groups.values())


ALWAYS = Node(AND, text="true")  # as a filter, it lets through every item that has a catalogue entry


@lru_cache(maxsize=1024)
def tagged(tags: tuple[str, ...], every: bool) -> Node:
    """The condition that an item has any of these tags, or `every` one."""
    return Node(AND, tuple(_has_any("tags", (tag,)) for tag in tags)) if every else _has_any("tags", tags)


@lru_cache(maxsize=1024)
def has_any_of(wanted: tuple[tuple[str, tuple[str, ...]], ...]) -> Node:
    """`name IN (words) OR ...`, from pairs of a name and its words."""
    return Node(OR, tuple(_has_any(name, words) for name, words in wanted))


def _has_any(name: str, words: tuple[str, ...]) -> Node:
    text = f"{name} IN ({', '.join(map(repr, words))})"
    return Node(OVERLAP, (Node(CANDIDATE, value=name), Node(FIXED, value=words)), text=text)
