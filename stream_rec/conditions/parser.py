"""From the text of a condition to its tree, by recursive descent. The precedence is that of SQL."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from stream_rec.conditions import tree
from stream_rec.conditions.tokens import BadCondition, Token, tokens_of
from stream_rec.conditions.tree import Node
from stream_rec.conditions.values import number_of

MAX_DEPTH = 32  # of brackets, NOTs and steps of arithmetic
MAX_COMPARISONS = 200  # a list of fixed values after IN counts as one

_ORDERINGS = ("<", "<=", ">", ">=")


@lru_cache(maxsize=2048)
def parse(text: str) -> Node:
    """Raises BadCondition."""
    return _Parser(text).whole()


class _Parser:
    def __init__(self, text: str) -> None:
        self._text, self._tokens = text, tokens_of(text)
        self._at = self._depth = self._comparisons = 0

    def whole(self) -> Node:
        node = self._test(self._either())
        self._expect("end", "Expected AND, OR or the end")
        return node

    def _either(self) -> Node:
        return self._joined("OR", tree.OR, lambda: self._joined("AND", tree.AND, self._negation))

    def _joined(self, keyword: str, kind: str, read: Callable[[], Node]) -> Node:
        start, parts = self._next, [read()]
        while self._take(keyword):
            parts.append(read())
        return parts[0] if len(parts) == 1 else self._node(start, kind, *map(self._test, parts))

    def _negation(self) -> Node:
        if start := self._take("NOT"):
            return self._node(start, tree.NOT, self._test(self._deeper(self._negation)))
        start, left = self._next, self._sum()
        if sign := self._take(*_ORDERINGS):
            return self._compare(start, sign.kind, left, self._sum())
        if sign := self._take("=", "==", "!=", "<>"):
            negated, node = "=" not in sign.kind[0], self._equal(start, left, [self._sum()])
        elif self._take("IS"):
            negated, node = self._is(start, left)
        else:
            negated = bool(self._take("NOT"))
            if self._take("BETWEEN"):
                low = self._compare(start, ">=", left, self._sum())
                self._expect("AND", "BETWEEN needs an AND")
                # Not split into conjuncts, so that a reason names the whole of it.
                both = self._node(start, tree.AND, low, self._compare(start, "<=", left, self._sum()))
                node = self._node(start, tree.OR, both)
            elif self._take("IN"):
                node = self._equal(start, left, self._list())
            elif negated:
                raise self._fault("Expected IN or BETWEEN")
            else:
                return left
        return self._node(start, tree.NOT, node) if negated else node

    def _is(self, start: Token, left: Node) -> tuple[bool, Node]:
        negated = bool(self._take("NOT"))
        if self._next.kind in ("TRUE", "FALSE"):
            return negated, self._equal(start, left, [self._operand()])
        self._expect("NULL", "Expected NULL, TRUE or FALSE")
        return not negated, self._counted(self._node(start, tree.PRESENT, self._value(left)))

    def _list(self) -> list[Node]:
        if not self._take("("):
            return [self._sum()]
        entries = [self._deeper(self._sum)]
        while self._take(","):
            entries.append(self._deeper(self._sum))
        self._expect(")", "Expected a comma or a closing bracket")
        return entries

    def _equal(self, start: Token, left: Node, choices: list[Node]) -> Node:
        tests, fixed = [], []
        for choice in map(self._value, choices):
            if _is_only_a_number(self._value(left)) or _is_only_a_number(choice):
                tests.append(self._compare(start, "==", left, choice))
            elif choice.kind == tree.FIXED:
                fixed.append(choice.value)
            else:
                tests.append(self._counted(self._node(start, tree.OVERLAP, left, choice)))
        if fixed:
            listed = Node(tree.FIXED, value=tuple(fixed))
            tests.append(self._counted(self._node(start, tree.OVERLAP, left, listed)))
        return tests[0] if len(tests) == 1 else self._node(start, tree.OR, *tests)

    def _compare(self, start: Token, sign: str, left: Node, right: Node) -> Node:
        return self._counted(
            self._node(start, tree.COMPARE, self._number(left), self._number(right), value=sign)
        )

    def _sum(self) -> Node:
        return self._steps(("+", "-"), lambda: self._steps(("*", "/"), self._operand))

    def _steps(self, signs: tuple[str, str], read: Callable[[], Node]) -> Node:
        start, node, depth = self._next, read(), self._depth
        while sign := self._take(*signs):
            left, right = self._number(node), self._number(self._deeper(read))
            # This keeps each comparison linear in `now`, so that the moment when it turns can be worked out.
            if right.names(tree.NOW) and (sign.kind == "/" or (sign.kind == "*" and left.names(tree.NOW))):
                raise self._fault("`now` cannot divide, or multiply itself", right.place)
            node = self._node(start, tree.ARITHMETIC, left, right, value=sign.kind)
            self._depth += 1
        self._depth = depth
        return node

    def _operand(self) -> Node:
        start = self._next
        if self._take("("):
            node = self._deeper(self._either)
            self._expect(")", "Expected a closing bracket")
            return node
        if self._take("-"):
            node = self._number(self._deeper(self._operand))
            if node.kind == tree.FIXED and type(node.value) in (int, float):
                return self._node(start, tree.FIXED, value=-node.value)
            return self._node(start, tree.ARITHMETIC, Node(tree.FIXED, value=0), node, value="-")
        if self._take("number"):
            if not math.isfinite(float(start.text)):
                raise self._fault("This number is too large", start.begin + 1)
            whole = start.text.isdigit()
            return self._node(start, tree.FIXED, value=int(start.text[-309:]) if whole else float(start.text))
        if self._take("text", "TRUE", "FALSE"):
            value = start.unquoted if start.kind == "text" else start.kind == "TRUE"
            return self._node(start, tree.FIXED, value=value)
        if self._take("NOW"):
            if self._take("("):
                self._expect(")", "Expected a closing bracket")
            return self._node(start, tree.NOW, value="now")
        return self._name(start)

    def _name(self, start: Token) -> Node:
        if start.kind == "NULL":
            raise self._fault("Ask for a missing value with IS NULL")
        kind = tree.PARAMETER if self._take(":") else tree.CANDIDATE
        name = self._expect("name", "Expected a name or a value").unquoted
        if kind == tree.CANDIDATE and self._take("."):
            if (kind := name.lower()) not in (tree.USER, tree.SEED):
                cause = "Only `user` and `item` go before a dot. Put a name that has one in `backticks`"
                raise self._fault(cause, start.begin + 1)
            name = self._expect("name", "Expected a name").unquoted
        if self._next.kind == "(":
            raise self._fault("Conditions have no functions", start.begin + 1)
        return self._node(start, kind, value=name)

    def _test(self, node: Node) -> Node:
        """The node as something that is true or false."""
        if node.kind in tree.TESTS:
            return node
        if node.kind in (tree.ARITHMETIC, tree.NOW) or (
            node.kind == tree.FIXED and type(node.value) is not bool
        ):
            raise self._fault("This is neither true nor false, so compare it with something", node.place)
        return self._counted(Node(tree.TRUTH, (node,), text=node.text, place=node.place))

    def _value(self, node: Node) -> Node:
        if node.kind in tree.TESTS:
            raise self._fault("Expected a value here, and not a condition", node.place)
        return node

    def _number(self, node: Node) -> Node:
        if self._value(node).kind == tree.FIXED and math.isnan(number_of(node.value)):
            raise self._fault("Expected a number, or a time such as '2030-01-31'", node.place)
        return node

    def _counted(self, node: Node) -> Node:
        self._comparisons += 1
        if self._comparisons > MAX_COMPARISONS:
            raise self._fault(f"A condition may have {MAX_COMPARISONS} comparisons", node.place)
        return node

    def _deeper(self, read: Callable[[], Node]) -> Node:
        if self._depth >= MAX_DEPTH:
            raise self._fault(f"A condition may be {MAX_DEPTH} levels deep")
        self._depth += 1
        node = read()
        self._depth -= 1
        return node

    def _node(self, start: Token, kind: str, *parts: Node, value: Any = None) -> Node:
        """It spans from `start` to the last token that was taken."""
        last = self._tokens[self._at - 1]
        return Node(
            kind, parts, value, self._text[start.begin : last.begin + len(last.text)], start.begin + 1
        )

    @property
    def _next(self) -> Token:
        return self._tokens[self._at]

    def _take(self, *kinds: str) -> Token | None:
        if (token := self._next).kind not in kinds:
            return None
        self._at += token.kind != "end"
        return token

    def _expect(self, kind: str, cause: str) -> Token:
        if token := self._take(kind):
            return token
        raise self._fault(cause)

    def _fault(self, cause: str, place: int = 0) -> BadCondition:
        return BadCondition(cause, self._text, place or self._next.begin + 1)


def _is_only_a_number(node: Node) -> bool:
    """Whether `=` should compare it as a number, so that `kids = true` also holds for 1 and for 'yes'."""
    if node.kind in (tree.CANDIDATE, tree.SEED):
        return node.value == "published_at"
    return node.kind in (tree.ARITHMETIC, tree.NOW) or type(node.value) is bool
