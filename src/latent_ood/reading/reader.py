"""The steps of reading, in their order."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from latent_ood.core.checks import Count
from latent_ood.core.component import Component
from latent_ood.reading.boilerplate import Boilerplate
from latent_ood.reading.courtesy import Courtesy
from latent_ood.reading.language import other_languages
from latent_ood.reading.markup import without_markup
from latent_ood.reading.messages import without_envelope
from latent_ood.reading.tokens import Tokenize, Tokens, legible_tokens
from latent_ood.reading.vocabulary import Vocabulary
from latent_ood.reading.windows import MOST_WINDOWS, WINDOW_TOKENS, spread, windows_of, within_reach
from latent_ood.reading.written import courtesies, everyday_questions

# Boilerplate and courtesies are common by definition, so a sample of the reference shows them.
_SAMPLE_TEXTS, _SAMPLE_CHARACTERS = 1000, 2000
_TEXTS_AT_ONCE = 64
_SHARE_OF_A_LANGUAGE = 0.03


class Reading(NamedTuple):
    given: str
    text: str
    """The same without its dress."""
    windows: list[str]
    tokens: int
    """How many `text` has."""
    truncated: bool = False
    """Whether there were too many windows, so that only some are kept."""


class TextReader(Component, kind="text_reader"):
    """Takes off a text's dress, and cuts what is left into windows.

    Dress is markup, the reference's boilerplate, greetings and sign-offs, and in a short text slips of the keyboard.
    """

    window_tokens: Count
    unknown_token: int | None
    boilerplate_: Boilerplate
    courtesy_: Courtesy
    vocabulary_: Vocabulary

    def __init__(self, room: int, unknown_token: int | None) -> None:
        """`room` is how many tokens of a text the model takes."""
        self.window_tokens, self.unknown_token = max(min(WINDOW_TOKENS, 2 * room // 3 - 1), 1), unknown_token

    def fit(
        self, texts: Sequence[str], labels: Sequence[str | None] | None, tokenize: Tokenize, embeddings: np.ndarray
    ) -> Self:
        """`embeddings` [vocabulary, width] are the model's, of its tokens."""
        plain, step = [_plain(within_reach(text, MOST_WINDOWS)) for text in texts], 1 + len(texts) // _SAMPLE_TEXTS
        self.boilerplate_ = Boilerplate().fit(plain[::step], labels and labels[::step])
        sample = [self.boilerplate_(text)[:_SAMPLE_CHARACTERS] for text in plain[::step]]
        shares = {"en": 1, **other_languages(sample)}
        spoken = [own for language, own in courtesies().items() if shares.get(language, 0) >= _SHARE_OF_A_LANGUAGE]

        def tokens(texts: Sequence[str]) -> list[Tokens]:
            return legible_tokens(texts, tokenize, self.unknown_token)

        in_both_cases = [tokens([*own, *(text[0].upper() + text[1:] for text in own)]) for own in spoken]
        self.courtesy_ = Courtesy().fit(embeddings, in_both_cases, tokens(everyday_questions()), tokens(sample))
        self.vocabulary_ = Vocabulary().fit(plain)
        return self

    def read(self, texts: Sequence[str], tokenize: Tokenize, most_windows: int = MOST_WINDOWS) -> list[Reading]:
        readings = []
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            given = texts[start : start + _TEXTS_AT_ONCE]
            reached = [within_reach(text, most_windows) for text in given]
            found = legible_tokens([self.boilerplate_(_plain(text)) for text in reached], tokenize, self.unknown_token)
            for whole, part, tokens in zip(given, reached, found, strict=True):
                if not tokens.ids:
                    readings.append(Reading(whole, tokens.text, [tokens.text], 1))
                    continue
                first, end, _ = self.courtesy_.core(tokens)
                windows = windows_of(tokens, first, end, self.window_tokens)
                if len(windows) == 1:
                    windows = [self.vocabulary_.mended(tokens, first, end) or tokens.text]
                text = tokens.part(first, end) if len(windows) > 1 else windows[0]
                truncated = len(windows) > most_windows or part is not whole
                readings.append(Reading(whole, text, spread(windows, most_windows), end - first, truncated))
        return readings


def _plain(text: str) -> str:
    text = without_markup(without_envelope(text))
    return text.lower() if text.isupper() else text
