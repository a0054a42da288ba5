"""A model runs as it was trained, and its guard runs anywhere."""

import json
import shutil
from pathlib import Path

import pytest
import tiny
import torch
import transformers
from torch.testing import assert_close

from latent_ood import Backbone, Guard, LatentModule, LatentOODError
from latent_ood.aggregation import Exponential
from latent_ood.detectors import IRW, KNN, MSP, Mahalanobis

TEXTS, LABELS = tiny.tickets(150)
NEW, NEW_LABELS = tiny.tickets(60, seed=1)
CLASSIFIER = "AutoModelForSequenceClassification"


def predicted(guard):
    return [verdict.predicted_label for verdict in guard(NEW)]


@pytest.mark.parametrize("names", [{}, {"id2label": {0: "0", 1: "1", 2: "2"}}])
def test_numbered_labels_are_not_taken_for_an_unrelated_heads_outputs(tmp_path, names):
    folder = tiny.save_model(tmp_path / "model", kind=CLASSIFIER, **names or {"num_labels": 3})
    numbers = {name: at for at, name in enumerate(tiny.TOPICS)}
    named = Guard.fit(TEXTS, LABELS, backbone=folder, unseen=True)
    numbered = Guard.fit(TEXTS, [numbers[label] for label in LABELS], backbone=folder, unseen=True)
    assert predicted(numbered) == [str(numbers[label]) for label in predicted(named)]


def test_a_head_that_predicts_the_classes_is_used_under_any_names():
    demo = tiny.DEMO / "film_reviews" / "train.tsv"
    texts, labels = zip(*(line.split("\t") for line in demo.read_text().splitlines()[1::4]), strict=True)
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    guard = Guard.fit(texts, [int(label == "negative") for label in labels], backbone=name, unseen=True)
    others = tiny.sentences(tiny.OTHER, 20)
    expected = [
        str(int(row["label"] == "NEGATIVE")) for row in transformers.pipeline("text-classification", name)(others)
    ]
    assert [verdict.predicted_label for verdict in guard(others)] == expected


@pytest.mark.parametrize(
    ("files", "tuned"),
    [
        ({"config_setfit.json": "{}"}, True),
        ({"modules.json": "[]", "README.md": "---\ntags:\n- generated_from_trainer\n---"}, True),
        ({"modules.json": "[]"}, True),
        ({"modules.json": "[]", "README.md": "# A general sentence encoder"}, False),
    ],
)
def test_a_tuned_encoder_asks_for_rows_that_it_has_not_seen(encoder_folder, files, tuned):
    folder = shutil.copytree(encoder_folder, Path("model"))
    for name, text in files.items():
        (folder / name).write_text(text)
    if tuned:
        with pytest.raises(LatentOODError, match="calibration=<file>"):
            Guard.fit(TEXTS, LABELS, backbone=folder)
    assert len(Guard.fit(TEXTS, LABELS, backbone=folder, unseen=tuned)(NEW)) == 60


def test_so_does_a_head_with_one_output(tmp_path):
    with pytest.raises(LatentOODError, match="fine-tuned elsewhere"):
        Guard.fit(TEXTS, LABELS, backbone=tiny.save_model(tmp_path, kind=CLASSIFIER, num_labels=1))


def test_a_sentence_encoders_own_prompt_and_length(encoder_folder):
    folder = shutil.copytree(encoder_folder, Path("model"))
    prompts = {"prompts": {"query": "translate : "}, "default_prompt_name": "query"}
    (folder / "config_sentence_transformers.json").write_text(json.dumps(prompts))
    transformers.AutoTokenizer.from_pretrained(folder, model_max_length=9).save_pretrained(folder)
    expected = LatentModule.from_pretrained(encoder_folder, prefix="translate : ", max_length=9).extract(NEW)
    assert_close(LatentModule.from_pretrained(folder).extract(NEW).mean, expected.mean)
    plain = LatentModule.from_pretrained(folder, prefix="", max_length=64).extract(NEW)
    assert_close(plain.mean, LatentModule.from_pretrained(encoder_folder).extract(NEW).mean)


@pytest.mark.parametrize("family", tiny.CAUSAL)
def test_a_config_and_a_tokenizer_that_differ_in_their_pad_token(tmp_path, family):
    folder = tiny.save_model(tmp_path, family, CLASSIFIER, pad_token_id=1)
    module, plain = LatentModule.from_pretrained(folder), getattr(transformers, CLASSIFIER).from_pretrained(folder)
    alone = [plain(tiny.tokenizer(family)(text, return_tensors="pt").input_ids).logits for text in NEW]
    assert_close(module.extract(NEW).logits, torch.cat(alone), atol=1e-4, rtol=0)


def test_a_multi_label_head_is_never_read_as_a_softmax(tmp_path):
    settings = {"id2label": dict(enumerate(tiny.TOPICS)), "problem_type": "multi_label_classification"}
    folder = tiny.save_model(tmp_path, kind=CLASSIFIER, **settings)
    with pytest.raises(LatentOODError, match="multi_label_classification"):
        Guard.fit(TEXTS, backbone=folder, detector=MSP(), unseen=True)
    assert set(predicted(Guard.fit(TEXTS, backbone=folder, unseen=True))) == {None}


@pytest.mark.parametrize("kind", [Mahalanobis, KNN, IRW])
def test_a_row_that_overflows_is_the_furthest_out_and_fails_no_other(kind):
    detector = kind(aggregation=Exponential(alpha=0.2), pooling="cls").fit(*tiny.latents(100))
    test = tiny.latents(10, seed=1)[0]
    before = detector.score(test)
    test.cls[3] += 1e4
    after = detector.score(test)
    assert after.argmax() == 3 and after.isfinite().all()
    assert_close(after[4:], before[4:])


def test_a_tokenizer_that_needs_more_than_tokenizer_json(tmp_path):
    folder = tiny.save_model(tmp_path / "model", "roberta", vocab_size=200)
    (folder / "vocab.txt").write_text("".join(f"{letter}@@ 1\n{letter} 1\n" for letter in "abcdefghijklmnopqrstuvwxyz"))
    (folder / "bpe.codes").write_text("c a 1\n")
    (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "BertweetTokenizer"}))
    guard = Guard.fit(TEXTS, backbone=folder)
    guard.save("guard")
    assert Guard.load("guard")(NEW) == guard(NEW)


def test_a_lora_folder_is_called_one():
    Path("lora").mkdir()
    Path("lora/adapter_config.json").write_text("{}")
    with pytest.raises(LatentOODError, match="merge_and_unload"):
        LatentModule.from_pretrained("lora")


def test_a_guard_on_a_models_own_code_asks_for_trust(encoder_folder, tmp_path, monkeypatch):
    monkeypatch.setattr(transformers.dynamic_module_utils, "HF_MODULES_CACHE", str(tmp_path / "modules"))
    folder = shutil.copytree(encoder_folder, Path("model"))
    (folder / "own.py").write_text("from transformers import BertModel\nclass Model(BertModel):\n    pass\n")
    config = json.loads((folder / "config.json").read_text()) | {"auto_map": {"AutoModel": "own.Model"}}
    (folder / "config.json").write_text(json.dumps(config))
    guard = Guard.fit(TEXTS, backbone=Backbone(folder, trust_remote_code=True))
    guard.save("guard")
    with pytest.raises(LatentOODError, match="trust_remote_code=true"):
        Guard.load("guard")
    assert Guard.load("guard", trust_remote_code=True)(NEW) == guard(NEW)


def test_a_multilingual_translation_model_is_told_its_languages(tmp_path):
    vocabulary = {
        word: at for at, word in enumerate(["<s>", "<pad>", "</s>", "<unk>", "▁", *"abcdefghijklmnopqrstuvwxyz"])
    }
    tokenizer = transformers.NllbTokenizer(vocab=vocabulary, merges=[])
    folder = tiny.save_model(tmp_path, "m2m_100", "AutoModelForSeq2SeqLM", vocab_size=len(tokenizer))
    tokenizer.save_pretrained(folder)
    with pytest.raises(LatentOODError, match="target_language="):
        LatentModule.from_pretrained(folder)
    module = LatentModule.from_pretrained(folder, source_language="deu_Latn", target_language="fra_Latn")
    tokenizer.src_lang, tokenizer.tgt_lang = "deu_Latn", "fra_Latn"
    plain = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder)
    loss = plain(**tokenizer("karte", text_target="carte", return_tensors="pt")).loss
    assert_close(module.extract([("karte", "carte")]).log_probability[0], -loss.detach(), atol=1e-4, rtol=0)
    assert module.extract(["karte"]).is_finite()
