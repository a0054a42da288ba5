"""Whether texts are in English."""

from collections.abc import Sequence

from latent_ood.reading.markup import without_markup

_SAMPLE_TEXTS, _SAMPLE_CHARACTERS = 300, 2000
# A terse English text is often a little likelier in some other language, but not by this much in log-likelihood.
_MARGIN = 6


def share_not_in_english(texts: Sequence[str]) -> float:
    from py3langid import rank

    sample = texts[:: 1 + len(texts) // _SAMPLE_TEXTS]
    rankings = [rank(without_markup(text[: 10 * _SAMPLE_CHARACTERS])[:_SAMPLE_CHARACTERS].lower()) for text in sample]
    return sum(bool(ranked[0][1] - dict(ranked)["en"] > _MARGIN) for ranked in rankings) / max(len(sample), 1)
