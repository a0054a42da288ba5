"""Which languages texts are in."""

import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from latent_ood.reading.markup import without_markup
from latent_ood.storage.files import writing

_SAMPLE_TEXTS, _SAMPLE_CHARACTERS = 300, 2000
# A terse English text is often a little likelier in some other language, but not by this much in log-likelihood.
_MARGIN = 10


def other_languages(texts: Sequence[str]) -> dict[str, float]:
    """The share of the texts that is in each language but English, by its code."""
    from py3langid import rank

    sample = texts[:: 1 + len(texts) // _SAMPLE_TEXTS]
    plain = (without_markup(text[: 10 * _SAMPLE_CHARACTERS])[:_SAMPLE_CHARACTERS].lower() for text in sample)
    rankings = (rank(text) for text in plain if any(map(str.isalpha, text)))
    with writing(Path(tempfile.gettempdir()), "set TMPDIR"):  # The library unpacks its model there.
        counts = Counter(ranked[0][0] for ranked in rankings if ranked[0][1] - dict(ranked)["en"] > _MARGIN)
    return {language: count / len(sample) for language, count in counts.items()}
