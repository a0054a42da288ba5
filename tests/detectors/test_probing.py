"""Detectors that get the model, and the views that compare a translation with its source."""

from pathlib import Path

import pytest
import tiny
import torch
import transformers

from latent_ood import Guard, LatentOODError
from latent_ood.detectors import Detector, ProbingDetector

TEXTS, NEW = tiny.tickets(60)[0], [*tiny.tickets(5, seed=1)[0], "snow"]


def scores(guard, texts):
    return [verdict.ood_score for verdict in guard(texts)]


class GradientNorm(ProbingDetector):
    def probe(self, model, inputs):
        with torch.enable_grad():
            embedded = model.get_input_embeddings()(inputs["input_ids"]).requires_grad_()
            logits = model(inputs_embeds=embedded, attention_mask=inputs["attention_mask"]).logits
            return torch.autograd.grad(logits.logsumexp(1).sum(), embedded)[0].flatten(1).norm(dim=1)


class FurthestToken(ProbingDetector):
    def probe(self, model, inputs):
        return model.base_model(**inputs).last_hidden_state * inputs["attention_mask"][..., None]

    def _fit(self, reference, labels, ood):
        self.centre_ = reference.probed.sum((0, 1)) / reference.lengths.sum()

    def _score(self, latents):
        return ((latents.probed - self.centre_).norm(dim=2) * latents.probed.any(2)).amax(1)


@pytest.mark.parametrize("detector", [GradientNorm(), FurthestToken(), "mc_dropout"])
def test_a_text_scores_the_same_alone_in_a_batch_and_after_saving(classifier_folder, detector):
    guard = Guard.fit(TEXTS, backbone=classifier_folder, detector=detector, unseen=True)
    guard.save("guard")
    loaded = Guard.load("guard", trusted_classes=[GradientNorm, FurthestToken])
    assert [loaded(text).ood_score for text in NEW] == pytest.approx(scores(guard, NEW), abs=1e-4)
    assert len(set(scores(guard, NEW))) == len(NEW)


def test_perplexity_equals_the_models_own_loss(tmp_path, encoder_folder):
    folder = tiny.save_model(tmp_path / "gpt2", "gpt2", "AutoModelForCausalLM")
    model, tokenizer = transformers.AutoModelForCausalLM.from_pretrained(folder), tiny.tokenizer("gpt2")
    rows = [torch.tensor([[0, *tokenizer(text).input_ids]]) for text in NEW]
    guard = Guard.fit(TEXTS, backbone=folder, detector="perplexity", read="start")
    assert scores(guard, NEW) == pytest.approx([model(ids, labels=ids).loss.item() for ids in rows], abs=1e-4)
    with pytest.raises(LatentOODError, match="needs a causal language model"):
        Guard.fit(TEXTS, backbone=encoder_folder, detector="perplexity")


def test_needs_may_be_any_collection_of_known_fields(encoder_folder):
    class Longest(Detector):
        needs = ("lengths",)

        def _score(self, latents):
            return latents.lengths

    assert scores(Guard.fit(TEXTS, backbone=encoder_folder, detector=Longest()), ["snow"]) == [3]
    Longest.needs = ["lenghts"]
    with pytest.raises(LatentOODError, match="Did you mean 'lengths'"):
        Guard.fit(TEXTS, backbone=encoder_folder, detector=Longest())


def test_a_guard_on_pairs_keeps_its_meaning_model(translator_folder, encoder_folder):
    pairs = [(text, " ".join(text.split()[::-1]) + " please") for text in TEXTS]
    new = [(text, text + " please") for text in NEW[:5]] + list(zip(NEW, tiny.sentences(tiny.OTHER, 5), strict=False))
    guard = Guard.fit(pairs, backbone=translator_folder, meaning_model=encoder_folder)
    guard.save("guard")
    found = scores(Guard.load("guard"), new)
    assert found == pytest.approx(scores(guard, new), abs=1e-3) and Path("guard/meaning_model/config.json").exists()
    assert (
        sum(found[5:]) > sum(found[:5]) and {"meaning", "repeated words"} <= guard.calibrated.detector.weights().keys()
    )
