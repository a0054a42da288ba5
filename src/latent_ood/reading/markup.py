"""A text without its HTML, Markdown and the like. Every pattern takes time in proportion to the text."""

import html
import re

_MAY_HAVE_MARKUP = re.compile(r"[<>&*_`#~\[|=•]|^\s*[-+\d]", re.MULTILINE)
# Angle brackets also hold addresses and placeholders, so a text is HTML only if it has a tag that nothing else writes.
_SURELY_HTML = re.compile(r"</[a-z][\w:-]*\s*>|<(br|hr|p|div|li)\s*/?>|<[a-z]+\s+[\w-]+=[^<>]*>|<!doctype|<!--", re.I)
_TAG = re.compile(r"<!--|-->|<(/?)([a-z][\w:-]*+)(?:\s[^<>]*|/)?>|<[!?][^<>]*>", re.I)
_HIDDEN = frozenset({"script", "style", "head", "template", "svg"})
_INLINE = frozenset({"a", "b", "i", "u", "s", "em", "strong", "span", "font", "code", "mark", "small", "sub", "sup"})
_ENTITY = re.compile(r"&#?\w{1,31};")
_MARKDOWN = (
    (re.compile(r"^[ \t]*+(?:```\w*|~~~\w*|[-=*_~#|][-=*_~#|: ]{2,}+)[ \t]*$", re.M), ""),  # Fences and rules.
    (re.compile(r"^[ \t]*+(?:>[ \t]*+|(?:#{1,6}|[-*+•]|\d{1,2}[.)])[ \t]++(?:\[[ x]\] )?)++", re.M), ""),
    (re.compile(r"!?\[([^\[\]]*+)\]\([^()\s]*+\)"), r"\1"),  # A link's address.
    (re.compile(r"\[/?(?:b|i|u|quote|code|url|color|size)(?:=[^\[\]]*+)?\]", re.I), ""),  # Forums' tags.
    (re.compile(r"(?<![\w*_~])(\*{1,3}|_{1,2}|~~)(?![\s*_])([^*_~]++)(?<!\s)\1(?!\w)"), r"\2"),  # Emphasis.
    (re.compile(r"`++|(?<!\S)\|(?!\S)"), ""),
)
_SPACES = re.compile(r"[^\S\n]+")
_LINE_BREAKS = re.compile(r" ?\n[ \n]*")


def without_markup(text: str) -> str:
    """What a person would see, with one line break between blocks. A text of nothing but markup is left as it is."""
    if not _MAY_HAVE_MARKUP.search(text):
        return text
    plain = _without_tags(text) if _SURELY_HTML.search(text) else text
    plain = _ENTITY.sub(lambda entity: html.unescape(entity[0]), plain)
    for pattern, replacement in _MARKDOWN:
        plain = pattern.sub(replacement, plain)
    return text if plain == text else _LINE_BREAKS.sub("\n", _SPACES.sub(" ", plain)).strip() or text


def _without_tags(text: str) -> str:
    pieces, done = [], 0
    hidden_until = None
    for tag in _TAG.finditer(text):
        name = (tag[2] or tag[0]).lower()
        if hidden_until is None:
            pieces += [text[done : tag.start()], "" if name in _INLINE else "\n"]
            done = tag.end()
            hidden_until = "-->" if name == "<!--" else f"/{name}" if name in _HIDDEN and not tag[1] else None
        elif (tag[1] or "") + name == hidden_until:
            done, hidden_until = tag.end(), None
    return "".join(pieces) + text[done:]  # What is never closed is not hidden.
