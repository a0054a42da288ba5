"""Every family's latents against plain transformers on one unpadded text."""

import pytest
import tiny
import torch
import transformers
from torch.testing import assert_close

from latent_ood import LatentModule, LatentOODError

TEXTS = ["card", *tiny.sentences(tiny.OTHER, 5, most=25)]
CLOSE = {"atol": 1e-4, "rtol": 0}
TRANSLATORS = ["t5", "bart", "marian", "m2m_100"]
ENCODERS = [family for family in tiny.CONFIGS if family not in TRANSLATORS]


def plain(folder, kind):
    model = getattr(transformers, kind).from_pretrained(folder, attn_implementation="eager", dtype=torch.float32)
    return model.eval().requires_grad_(False), transformers.AutoTokenizer.from_pretrained(folder)


def assert_states(latents, row, hidden_states, summary=0):
    states = torch.cat(hidden_states)
    # A real causal model's states reach 25,000, where float32 itself is far coarser than 1e-4.
    close = CLOSE | {"atol": max(1e-4, 1e-6 * float(states.abs().max())) if summary else 1e-4}
    assert_close(latents.cls[row], states[:, summary], **close)
    assert_close(latents.mean[row], states.mean(1), **close)


def assert_like_plain(folder, kind, texts=TEXTS, causal=False, depth=None):
    latents = LatentModule.from_pretrained(folder, depth=depth).extract(texts)
    model, tokenizer = plain(folder, kind)
    for row, text in enumerate(texts):
        ids = tokenizer(text, return_tensors="pt").input_ids
        output = model(input_ids=ids, output_hidden_states=True, output_attentions=True)
        assert_states(latents, row, output.hidden_states[: depth and depth + 1], -causal)
        attention = output.attentions[(depth or 0) - 1][0, :, -causal].mean(0)
        assert_close(latents.attention[row, : ids.shape[1]], attention, **CLOSE)
        assert not latents.attention[row, ids.shape[1] :].any()
        assert latents.lengths[row] == ids.shape[1]
        if "Classification" in kind and not depth:
            assert_close(latents.logits[row], output.logits[0], **CLOSE)
            (head,) = (layer for layer in model.modules() if getattr(layer, "out_features", 0) == 2)
            assert_close(head(latents.head_input[row]), output.logits[0], **CLOSE)
        else:
            assert latents.logits is None


@pytest.mark.parametrize("family", ENCODERS)
@pytest.mark.parametrize("kind", ["AutoModel", "AutoModelForSequenceClassification"])
def test_a_family(tmp_path, family, kind):
    assert_like_plain(tiny.save_model(tmp_path, family, kind), kind, causal=family in tiny.CAUSAL)


@pytest.mark.parametrize("family", ["bert", "mpnet", "gpt2", "modernbert"])
def test_depth_stops_early_with_the_same_states(tmp_path, family):
    kind = "AutoModelForSequenceClassification"
    assert_like_plain(tiny.save_model(tmp_path, family, kind), kind, causal=family in tiny.CAUSAL, depth=2)


def test_the_t5_encoder(tmp_path, translator_folder):
    assert_like_plain(tiny.save_model(tmp_path, "t5", "AutoModelForTextEncoding"), "T5EncoderModel")
    full = LatentModule.from_pretrained(translator_folder).extract(TEXTS)
    alone = LatentModule.from_pretrained(translator_folder, encoder_only=True).extract(TEXTS)
    assert_close(alone.mean, full.mean)
    assert alone.log_probability is None


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("distilbert/distilbert-base-uncased-finetuned-sst-2-english", "AutoModelForSequenceClassification"),
        ("sentence-transformers/all-MiniLM-L6-v2", "AutoModel"),
        *(
            pytest.param(name, "AutoModel", marks=pytest.mark.large)
            for name in (
                "distilbert/distilgpt2",
                "FacebookAI/roberta-base",
                "FacebookAI/xlm-roberta-base",
                "sentence-transformers/all-mpnet-base-v2",
                "HuggingFaceTB/SmolLM2-135M-Instruct",
            )
        ),
    ],
)
def test_a_real_checkpoint(name, kind):
    texts = ["Dull.", "A slow start, but the last hour earns every minute of it.", "Où est ma carte ? " * 9]
    assert_like_plain(name, kind, texts, causal="gpt2" in name or "SmolLM" in name)


@pytest.mark.parametrize("family", TRANSLATORS)
@pytest.mark.parametrize(("layer", "counted"), [(-1, True), (1, False)])
def test_a_teacher_forced_translation(tmp_path, family, layer, counted):
    folder = tiny.save_model(tmp_path, family, "AutoModelForSeq2SeqLM")
    pairs = list(zip(TEXTS, tiny.sentences(tiny.GLUE, len(TEXTS)), strict=True))
    settings = {"prefix": "translate : ", "attention_layer": layer, "count_prompt": counted, "count_end": counted}
    latents = LatentModule.from_pretrained(folder, **settings).extract(pairs)
    model, tokenizer = plain(folder, "AutoModelForSeq2SeqLM")
    for row, (source, translation) in enumerate(pairs):
        ids, labels = (
            tokenizer(text, return_tensors="pt").input_ids for text in (f"translate : {source}", translation)
        )
        output = model(input_ids=ids, labels=labels, output_hidden_states=True, output_attentions=True, use_cache=False)
        assert_states(latents, row, output.encoder_hidden_states)
        assert_close(latents.log_probability[row], -output.loss, **CLOSE)
        mass = output.cross_attentions[layer][0].mean((0, 1))
        mass = mass if counted else mass[-1 - len(source.split()) : -1]
        assert latents.lengths[row] == len(mass)
        assert_close(latents.attention[row, : len(mass)], mass / mass.sum(), **CLOSE)


@pytest.mark.parametrize("family", TRANSLATORS)
def test_a_source_alone_is_translated_as_if_it_were_the_only_one(tmp_path, family):
    folder = tiny.save_model(tmp_path, family, "AutoModelForSeq2SeqLM")
    latents = LatentModule.from_pretrained(folder).extract(TEXTS[:4])
    model, tokenizer = plain(folder, "AutoModelForSeq2SeqLM")
    for row, text in enumerate(TEXTS[:4]):
        ids = tokenizer(text, return_tensors="pt").input_ids
        labels = model.generate(ids, max_new_tokens=min(2 * ids.shape[1] + 10, 512 if family == "t5" else 64))[:, 1:]
        assert_close(latents.log_probability[row], -model(input_ids=ids, labels=labels).loss, **CLOSE)


def test_a_bart_classifier(tmp_path):
    folder = tiny.save_model(tmp_path, "bart", "AutoModelForSequenceClassification")
    latents = LatentModule.from_pretrained(folder).extract(TEXTS)
    model, tokenizer = plain(folder, "AutoModelForSequenceClassification")
    for row, text in enumerate(TEXTS):
        output = model(input_ids=tokenizer(text, return_tensors="pt").input_ids, output_hidden_states=True)
        assert_states(latents, row, output.encoder_hidden_states)
        assert_close(latents.logits[row], output.logits[0], **CLOSE)


def test_pairs_need_a_translation_model(encoder_folder):
    with pytest.raises(LatentOODError, match=f"Pairs need a translation model.*{encoder_folder.name}"):
        LatentModule.from_pretrained(encoder_folder).extract([("card", "loan")])
