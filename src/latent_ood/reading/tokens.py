"""A text's tokens with their places, and what is done about those that the tokenizer does not know."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from anyascii import anyascii

_FIRST_OF_SCRIPTS_WITHOUT_SPACES = "\u2e80"


class Tokens(NamedTuple):
    """Without the special tokens that a model adds."""

    text: str
    ids: list[int]
    spans: list[tuple[int, int]]
    """Where each token starts and ends in `text`."""

    def part(self, first: int, end: int) -> str:
        """The text of the tokens from `first` to before `end`."""
        return self.text[self.spans[first][0] : self.spans[end - 1][1]].strip()

    def starts_word(self, at: int) -> bool:
        start = self.spans[at][0]
        pair = self.text[max(start - 1, 0) : start + 1]
        return start == 0 or not pair.isalnum() or pair[-1] >= _FIRST_OF_SCRIPTS_WITHOUT_SPACES


Tokenize = Callable[[Sequence[str]], list[Tokens]]


def legible_tokens(texts: Sequence[str], tokenize: Tokenize, unknown: int | None) -> list[Tokens]:
    """The tokens of each text, once what would be the `unknown` token is spelt in ASCII.

    An emoji becomes its name, and a script that the model lacks is transliterated, so such texts stay distinct.
    """
    found = tokenize(texts)
    places = [at for at, tokens in enumerate(found) if unknown in tokens.ids]
    for at, tokens in zip(places, tokenize([_in_ascii(found[at], unknown) for at in places]), strict=True):
        found[at] = tokens if tokens.ids else found[at]
    return found


def _in_ascii(tokens: Tokens, unknown: int | None) -> str:
    pieces, done = [], 0
    for token, (start, end) in zip(tokens.ids, tokens.spans, strict=True):
        if token == unknown and start >= done and not (word := tokens.text[start:end]).isascii():
            # anyascii writes an emoji as :thumbs_up:, and a Chinese syllable with a capital.
            pieces += [tokens.text[done:start], anyascii(word).replace(":", " ").replace("_", " ") + " "]
            done = end
    return ("".join(pieces) + tokens.text[done:]).strip()
