"""Each step of reading, on MiniLM's tokenizer."""

import time

import pytest
import tiny
from hypothesis import given
from hypothesis import strategies as st

from latent_ood import Backbone
from latent_ood.backbone.checkpoint import Checkpoint
from latent_ood.encoders import TransformerEncoder
from latent_ood.encoders.windowed import reader_for
from latent_ood.reading.boilerplate import Boilerplate
from latent_ood.reading.language import other_languages
from latent_ood.reading.markup import without_markup
from latent_ood.reading.windows import MOST_WINDOWS

QUERY = "why is my card blocked"


@pytest.fixture(scope="module")
def read():
    encoder = TransformerEncoder(Checkpoint.find(Backbone.named("minilm")), "cpu")
    reader = reader_for(encoder, *tiny.tickets(200))
    return lambda text: reader.read([text], encoder.module.batcher.tokens_of)[0]


@pytest.mark.parametrize(
    "dressed",
    [
        "<p>{}</p>",
        '<html><head><title>Form</title><style>p {{ color: red }}</style></head><body><div id="a">{}<br></div></body>',
        "<!-- <b>old</b> --><P>{}&nbsp;</P><o:p></o:p>",
        "> **{}**",
        "## {}\n---",
        "- [{}](https://example.com/a)",
        "```text\n{}\n```",
        "[quote=ann]{}[/quote]",
    ],
)
def test_markup_goes(dressed):
    assert without_markup(dressed.format(QUERY)) == QUERY


@pytest.mark.parametrize(
    "text",
    ["is 3 < 4 and 5 > 2", "write to <ann@example.com>", "List<String> fails", "2*3*4 and a_b_c", "AT&T", "<br>", "-5"],
)
def test_what_only_looks_like_markup_stays(text):
    assert without_markup(text) == text


def test_an_element_that_is_never_closed_hides_nothing():
    assert "weather" in without_markup("<p>card</p><script>how is the weather")


@pytest.mark.parametrize(
    "unit", ["<a b", "<a b=", "<!--", "[a](", "[url=", "*a ", "> ", "\n", " ", "-\n", "A\n", "&", "a:\n>", ":a"]
)
def test_time_does_not_grow_with_the_square_of_the_length(read, unit):
    start = time.process_time()
    assert read(f"</p>x{unit * 100_000}x").windows
    assert time.process_time() - start < 30  # A pattern that backtracked would take hours.


@pytest.mark.parametrize(
    "dressed",
    [
        "Good morning everyone, {}",
        "hey {} thanks",
        "Dear Sirs,\nI hope you are having a lovely week.\n{}\n\nWarm regards,\nIngrid Larsen\nLarsen & Co\n555 0100",
        "<@U024BE7LH> {} 😂😂 :pray:",
        "From: ann@example.com\nTo: help@example.com\n\n{}\n\nOn Monday, Support wrote:\n> How can we help?\n> Bob",
        "{}\n\nThanks in advance,\nMaria Lopez\nAccountant | Brightwell Ltd\n+44 20 7946 0000\n\nSent from my iPhone",
        "<p>Hello!</p><p>{}</p><p>Many thanks 🙏</p>",
    ],
)
def test_courtesies_go(read, dressed):
    assert read(dressed.format(QUERY)).text == QUERY


@pytest.mark.parametrize(
    "text",
    [
        "thank you",
        "good job",
        "my card is lost. will it snow in Oslo?",
        "book a flight to Rome, and is my loan late",
        "¿?",
    ],
)
def test_content_stays(read, text):
    assert read(text).text == text


def test_slips_are_mended_by_the_references_words(read):
    assert read("my contactles card is blokced and Stoln").text == "my contactless card is blocked and Stolen"
    assert read("my cart is locked in a trebuchet").text == "my cart is locked in a trebuchet"


def test_what_the_tokenizer_lacks_is_spelt_out(read):
    assert read("🍕").text == "pizza"
    assert read("ฉันอยากกินพิซซ่า").text.isascii() and read("ฉันอยากกินพิซซ่า").text != read("บัตรของฉันหาย").text


@given(
    st.lists(st.sampled_from([*tiny.OTHER.split(), "trebuchets", "x-ray", "天气", "snow."]), min_size=1, max_size=900)
)
def test_windows_hold_every_character_once(read, words):
    reading = read(" ".join(words))
    assert "".join("".join(reading.windows).split()) == "".join(reading.text.split())
    assert reading.tokens / len(reading.windows) <= 96 and not reading.truncated


@given(st.text(min_size=1).filter(str.strip))
def test_any_text_gives_a_window(read, text):
    assert all(window.strip() for window in read(text).windows)


@pytest.mark.parametrize("words", [60_000, 3_000_000])
def test_past_the_limit_windows_are_spread_to_both_ends(read, words):
    reading = read(f"snow {'card ' * words}fog")
    assert reading.truncated and len(reading.windows) == MOST_WINDOWS
    assert reading.windows[0].startswith("snow") and reading.windows[-1].endswith("fog")


def test_boilerplate_goes_unless_it_marks_a_class():
    (texts, labels), note = tiny.tickets(60), "This message, number {}, is confidential and meant for its addressee."
    shared = Boilerplate().fit([f"{note.format(at)} {text}" for at, text in enumerate(texts)], labels)
    assert shared(f"{note.format(999)} {QUERY}") == QUERY
    assert shared(note.format(1)) == note.format(1)
    marked = [f"{note} {text}" if label == "cards" else text for text, label in zip(texts, labels, strict=True)]
    assert Boilerplate().fit(marked, labels)(f"{note} {QUERY}") == f"{note} {QUERY}"


def test_the_share_of_other_languages():
    english, german = tiny.tickets(30)[0], ["Warum ist meine Karte gesperrt?", "我的卡丢了"] * 5
    assert other_languages([*english, "🍕"]) == {}
    assert other_languages(english + german) == {"de": 0.125, "zh": 0.125}
