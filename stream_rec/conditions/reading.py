"""What a condition means. The same code judges one item in plain Python, and a whole catalogue in numpy."""

import math
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from stream_rec.conditions import tree
from stream_rec.conditions.tree import Node
from stream_rec.conditions.values import Entry, Spelling, number_of, value_of, words_of

_OPERATORS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
}
_LATER = 2.0**20  # seconds: far enough that a slope taken over it is precise


@dataclass(slots=True)
class Scope:
    """All that a condition reads apart from the candidate."""

    now: float  # in whole epoch seconds
    user_id: str | None = None  # as stored
    attributes: Mapping[str, Any] = field(default_factory=dict)  # the user's
    seeds: Sequence[Entry] = ()
    parameters: Mapping[str, Any] = field(default_factory=dict)
    pseudonym: Spelling = None  # turns an id into the form in which `user_id` is stored

    def value(self, node: Node) -> Any:
        """Of any name but the candidate's; None if it is missing. Several seeds' values make one list."""
        if node.kind == tree.FIXED:
            return node.value
        if node.kind == tree.USER:
            return self.user_id if node.value == "id" else self.attributes.get(node.value)
        if node.kind == tree.SEED:
            values = [value_of(seed, node.value) for seed in self.seeds]
            return values[0] if len(values) == 1 else words_of(values) or None
        return self.now if node.kind == tree.NOW else self.parameters.get(node.value)


class Candidates(Protocol):
    """One item or many. A result is a number or a bool, or an array of them with one for each item."""

    def number(self, name: str) -> Any: ...
    def present(self, name: str) -> Any: ...
    def has(self, name: str, words: tuple[str, ...], spelling: Spelling) -> Any: ...
    def overlap(self, node: Node) -> Any:
        """For an OVERLAP of two of the candidate's own names."""


class _One:
    __slots__ = ("_entry",)

    def __init__(self, entry: Entry) -> None:
        self._entry = entry

    def number(self, name: str) -> float:
        return number_of(value_of(self._entry, name))

    def present(self, name: str) -> bool:
        return value_of(self._entry, name) is not None

    def has(self, name: str, words: tuple[str, ...], spelling: Spelling) -> bool:
        return not set(words).isdisjoint(words_of(value_of(self._entry, name), spelling))

    def overlap(self, node: Node) -> bool:
        (left, right), spelling = node.parts, letter_case(node)
        return self.has(left.value, words_of(value_of(self._entry, right.value), spelling), spelling)


def holds(condition: Node, entry: Entry | None, scope: Scope) -> bool:
    """Nothing holds for an item that has no catalogue entry."""
    return entry is not None and judge(condition, _One(entry), scope)


def judge(node: Node, candidates: Candidates, scope: Scope) -> Any:
    """A plain bool where the result is the same for every candidate."""
    kind = node.kind
    if kind == tree.OVERLAP:
        return _overlap(node, candidates, scope)
    if kind == tree.COMPARE:  # a missing number is NaN, with which every comparison is false
        left, right = node.parts
        return _OPERATORS[node.value](_number(left, candidates, scope), _number(right, candidates, scope))
    if kind == tree.NOT:
        return judge(node.parts[0], candidates, scope) ^ True
    if kind == tree.TRUTH:
        return abs(_number(node.parts[0], candidates, scope)) > 0
    if kind == tree.PRESENT:
        [part] = node.parts
        if part.kind == tree.ARITHMETIC:
            return abs(_number(part, candidates, scope)) >= 0
        return (
            candidates.present(part.value) if part.kind == tree.CANDIDATE else scope.value(part) is not None
        )
    neutral = kind == tree.AND
    combine, result = operator.and_ if neutral else operator.or_, neutral
    for part in node.parts:
        found = judge(part, candidates, scope)
        if found is (not neutral):
            return found
        if found is not neutral:
            result = found if result is neutral else combine(result, found)
    return result


def turning_time(comparison: Node, candidates: Candidates, scope: Scope) -> Any:
    """For one of `Node.clocks`, the `now` at which its two sides meet. Not finite if they never do."""
    left, right = comparison.parts
    later = Scope(scope.now + _LATER, scope.user_id, scope.attributes, scope.seeds, scope.parameters)
    gap, later_gap = (_number(left, candidates, at) - _number(right, candidates, at) for at in (scope, later))
    return scope.now + _divide(gap * _LATER, gap - later_gap)


def _number(node: Node, candidates: Candidates, scope: Scope) -> Any:
    if node.kind == tree.CANDIDATE:
        return candidates.number(node.value)
    if node.kind != tree.ARITHMETIC:
        return number_of(scope.value(node))
    left, right = (_number(part, candidates, scope) for part in node.parts)
    return _divide(left, right) if node.value == "/" else _OPERATORS[node.value](left, right)


def _divide(left: Any, right: Any) -> Any:
    """NaN where `right` is 0. For an array, 0 / False gives that."""
    if isinstance(right, float):
        return left / (right or math.nan)
    return left / (right / (right != 0))


def _overlap(node: Node, candidates: Candidates, scope: Scope) -> Any:
    left, right = node.parts
    if right.kind == tree.CANDIDATE or _is_user_id(left):
        left, right = right, left
    if right.kind == tree.CANDIDATE:
        return candidates.overlap(node)
    spelling = left_spelling = letter_case(node)
    if scope.pseudonym and _is_user_id(right):
        spelling, left_spelling = None, None if _is_user_id(left) else scope.pseudonym
    if not (words := words_of(scope.value(right), spelling)):
        return False
    if left.kind == tree.CANDIDATE:
        return candidates.has(left.value, words, left_spelling)
    return not set(words).isdisjoint(words_of(scope.value(left), left_spelling))


def _is_user_id(node: Node) -> bool:
    return node.kind == tree.USER and node.value == "id"


def letter_case(node: Node) -> Spelling:
    """Tags match in any letter case."""
    for part in node.parts:
        if part.value == "tags" and part.kind in (tree.CANDIDATE, tree.SEED):
            return str.casefold
    return None
