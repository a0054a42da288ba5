"""A text as it might be typed in a hurry. No word list is used, so this works in any language."""

import random

from latent_ood.core.texts import Text

# A longer text has many other words to be judged by, so a slip changes little and would only cost time.
_LONGEST = 300
_SHORTEST_WORD = 3


def with_a_slip(text: Text, seed: int) -> Text:
    """`text` with two letters of one word swapped, or one of them lost or doubled. Other rows are left as they are.

    One slip matters more the shorter the text, and terse examples are the ones that real queries differ from most.
    """
    if not isinstance(text, str) or len(text) > _LONGEST:
        return text
    draw, words = random.Random(f"{seed} {text}"), text.split(" ")
    if not (places := [at for at, word in enumerate(words) if len(word) >= _SHORTEST_WORD]):
        return text
    word = words[place := draw.choice(places)]
    at = draw.randrange(1, len(word) - 1)
    first, second = word[at], word[at + 1]
    words[place] = word[:at] + draw.choice([second + first, second, first, first + first + second]) + word[at + 2 :]
    return " ".join(words)
