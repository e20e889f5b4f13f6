"""Cuts the text of a condition into tokens, and words the errors that point into it."""

import re
from typing import NamedTuple

MAX_CHARACTERS = 20_000
_SHOWN = 30  # characters on either side of a fault

_TOKEN = re.compile(
    r"""\s*(?:
        (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?(?!\w))
      | (?P<text>'(?:[^']|'')*+')
      | (?P<name>[^\W\d]\w*|`(?:[^`]|``)++`)
      | (?P<sign><=|>=|<>|!=|==|[-+*/()<>=,.:])
      | (?P<end>\Z)
      | (?P<other>.)
    )""",
    re.VERBOSE | re.DOTALL,
)
_KEYWORDS = {"AND", "OR", "NOT", "IN", "IS", "NULL", "BETWEEN", "TRUE", "FALSE", "NOW"}
_QUOTES = "Put a text in 'single quotes', and a name with spaces in `backticks`"
_ADVICE = {
    "'": "This text has no closing quote",
    "`": "This name has no closing backtick",
    "&": "Write AND",
    "|": "Write OR",
    "!": "Write NOT",
    "[": "Put a list in (round brackets)",
    **dict.fromkeys('"\u2018\u2019\u201c\u201d', _QUOTES),
}


class BadCondition(ValueError):
    """`place` is the character at fault, from 1."""

    def __init__(self, cause: str, text: str, place: int) -> None:
        before, after = text[max(place - 1 - _SHOWN, 0) : place - 1], text[place - 1 : place - 1 + _SHOWN]
        excerpt = " ".join(f"{before}>>>{after}".split())
        super().__init__(f"{cause}, at character {place}: {excerpt.encode(errors='replace').decode()}")
        self.place = place


class Token(NamedTuple):
    kind: str  # "number", "text", "name", "end", or a sign or an upper-case keyword itself
    text: str
    begin: int

    @property
    def unquoted(self) -> str:
        quote = self.text[0]
        return self.text[1:-1].replace(quote * 2, quote) if quote in "'`" else self.text


def tokens_of(text: str) -> list[Token]:
    """The last is of the kind "end". Raises BadCondition."""
    if len(text) > MAX_CHARACTERS:
        raise BadCondition(f"A condition may have {MAX_CHARACTERS:,} characters", text, MAX_CHARACTERS + 1)
    tokens = []
    for match in _TOKEN.finditer(text):
        kind = str(match.lastgroup)
        word, begin = match[kind], match.start(kind)
        if kind == "other":
            raise BadCondition(_ADVICE.get(word, "This cannot be read"), text, begin + 1)
        if kind == "sign" or (kind == "name" and word.isascii() and word.upper() in _KEYWORDS):
            kind = word.upper()
        tokens.append(Token(kind, word, begin))
        if kind == "end":
            break
    return tokens
