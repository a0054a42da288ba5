import pytest
import tiny
from hypothesis import given
from hypothesis import strategies as st

from latent_ood import LatentOODError
from latent_ood.backbone.batching import Batcher, group
from latent_ood.backbone.encoder import prefetched
from latent_ood.backbone.finetune import grouped_batches
from latent_ood.core.texts import MAX_CHARACTERS, checked_texts

LENGTHS = st.lists(st.integers(1, 300), min_size=1, max_size=200)


@given(LENGTHS, st.integers(1, 2000))
def test_groups_hold_every_row_once_within_the_budget(lengths, budget):
    groups = group(lengths, budget)
    assert sorted(row for rows in groups for row in rows) == list(range(len(lengths)))
    assert all(len(rows) == 1 or len(rows) * max(lengths[row] for row in rows) <= budget for rows in groups)


@given(LENGTHS, st.integers(1, 40))
def test_training_batches_hold_every_row_once(lengths, size):
    batches = grouped_batches(lengths, size, (0, 0))
    assert sorted(row for rows in batches for row in rows) == list(range(len(lengths)))
    assert max(map(len, batches)) <= size


@given(
    st.lists(st.sampled_from([*tiny.WORDS, " " * 60, "x" * 50]), min_size=1, max_size=150),
    st.sampled_from(["bert", "t5", "gpt2"]),
)
def test_reading_only_a_texts_start_keeps_the_tokenizers_own_tokens(words, family):
    tokenizer, text = tiny.tokenizer(family), "card " + " ".join(words)
    (ids,), (cut,) = Batcher(tokenizer, 16, "").tokenize([text])
    assert ids == tokenizer(text, truncation=True, max_length=16).input_ids
    assert cut == (len(tokenizer(text).input_ids) > 16)


def test_a_text_of_megabytes_costs_only_its_kept_tokens(monkeypatch):
    batcher, read = Batcher(tiny.tokenizer("bert"), 64, ""), []
    encode = batcher._encode
    monkeypatch.setattr(batcher, "_encode", lambda texts, *rest: read.extend(map(len, texts)) or encode(texts, *rest))
    assert batcher.tokenize(["lost card " * 1_000_000])[1] == [True]
    assert sum(read) < 3000


def test_a_text_past_the_limit_is_refused():
    with pytest.raises(LatentOODError, match=r"Row 1 has .* the limit is"):
        checked_texts(["card", "x" * (MAX_CHARACTERS + 1)])


def test_prefetching_keeps_the_order():
    assert list(prefetched(iter(range(30)))) == list(range(30))
