import pytest
from hypothesis import given
from hypothesis import strategies as st

from latent_ood import LatentOODError
from latent_ood.data.corpus import from_python
from latent_ood.data.layout import Layout
from latent_ood.data.splits import choose_classes, divide, hold_back, repeat_groups


def corpus(texts, labels=None):
    return from_python(texts, Layout(), labels)


NUMBERED = corpus([f"text {at}" for at in range(200)], [at % 7 for at in range(200)])


@given(st.integers(1, 200), st.integers(0, 200), st.integers(0, 9))
def test_a_larger_sample_keeps_the_smaller(count, more, seed):
    assert set(NUMBERED.sample(count, seed).rows) <= set(NUMBERED.sample(count + more, seed).rows)
    assert len(NUMBERED.sample(count, seed)) == count


def test_a_texts_side_does_not_depend_on_the_rest_of_the_file():
    _, test = divide(NUMBERED, 0.2)
    _, of_part = divide(corpus([text.upper() for text in NUMBERED.texts[:50:-1]]), 0.2)
    assert {text.lower() for text in of_part.texts} == set(test.texts) & set(NUMBERED.texts[51:])
    assert 25 < len(test) < 55


def test_repeats_and_excerpts_are_one_group_and_a_shared_greeting_is_not():
    whole = "a b c d e f g h i j k l"
    groups = repeat_groups([whole, whole.upper(), "c d e f g h i j", "a b c d e f g h x", "a b"])
    assert groups[0] == groups[1] == groups[2]
    assert len(set(groups)) == 3


@given(st.lists(st.integers(0, 30), min_size=1, max_size=90), st.integers(0, 20))
def test_held_back_rows_repeat_nothing(numbers, count):
    kept, held = hold_back(corpus([f"text {at}" for at in numbers]), count, 0)
    assert len(set(held.texts)) == len(held) == min(count, len(set(numbers)))
    assert set(held.identities).isdisjoint(kept.identities)


def test_a_signature_links_no_texts():
    signature = "sent from my phone so please excuse any mistakes"
    assert len(set(repeat_groups([signature, *(f"query {at} {signature}" for at in range(40))]))) == 41


def test_known_classes():
    assert len(choose_classes(NUMBERED, 0.5, 0)) == 4
    assert choose_classes(NUMBERED, 0.5, 0) != choose_classes(NUMBERED, 0.5, 1)
    assert choose_classes(NUMBERED, [3, "1"], 0) == ["1", "3"]
    for known, message in (([9], "has '9'"), (1.5, "below 1"), (list(range(7)), "hold out the rest")):
        with pytest.raises(LatentOODError, match=message):
            choose_classes(NUMBERED, known, 0)
