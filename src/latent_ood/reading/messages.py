"""What mail and chat programs put around a message."""

import re

_MAY_HAVE_ENVELOPE = re.compile(r"[:@]|[^\x00-\u24ff]")
_HEADERS = re.compile(r"\A(?:(?:from|to|cc|bcc|date|sent|reply-to|subject):[^\n]*+\n){2,}+", re.I)
_SUBJECT = re.compile(r"^subject: *+(?:(?:re|fwd?): *+)*+(.*)", re.I | re.M)
# Such as "On Monday, Ann wrote:", and then only quoted lines.
_QUOTED_REPLY = re.compile(r"\n[^\n>][^\n]{0,200}:[ \t]*+\n++(?:>[^\n]*+(?:\n++|\Z))++\Z")
_DECORATION = re.compile(
    r"<[@#!]\w++(?:\|[^<>]*+)?>|\A(?:@[\w.-]++[,:]?\s++)++|(?<!\S):[a-z_+-][\w+-]*+:(?!\w)"  # Mentions, and :smile:.
    r"|[\U0001f000-\U0001faff\u2600-\u27bf][\ufe0f\u200d]*+"
)
# In a text with fewer letters, an emoji may be what it is about.
_FEWEST_LETTERS = 10


def without_envelope(text: str) -> str:
    """Without mail headers but the subject, the mail that it replies to, mentions, and emoji that only decorate it."""
    if not _MAY_HAVE_ENVELOPE.search(text):
        return text
    plain = _HEADERS.sub(lambda headers: "".join(f"{line}\n" for line in _SUBJECT.findall(headers[0])), text)
    plain = _DECORATION.sub("", _QUOTED_REPLY.sub("", plain)).strip()
    return plain if sum(map(str.isalpha, plain[: 100 * _FEWEST_LETTERS])) >= _FEWEST_LETTERS else text
