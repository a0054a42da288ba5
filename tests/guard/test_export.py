"""Scoring is a pure tensor function."""

import pytest
import tiny
from torch.export import Dim, export

from latent_ood import Guard, LatentOODError
from latent_ood.core.characters import characters_of

TEXTS, LABELS = tiny.tickets(150)
NEW = tiny.tickets(20, seed=1)[0] + tiny.sentences(tiny.OTHER, 20, most=30)


def assert_same(outputs, guard, verdicts):
    score, p_value, is_ood, label, chances, _ = outputs
    assert score.tolist() == pytest.approx([verdict.ood_score for verdict in verdicts], abs=1e-3)
    assert p_value.tolist() == pytest.approx([verdict.p_value for verdict in verdicts])
    assert is_ood.tolist() == [verdict.is_ood for verdict in verdicts]
    assert [guard.classes[at] for at in label] == [verdict.predicted_label for verdict in verdicts]
    assert chances.amax(1).tolist() == pytest.approx([verdict.label_confidence for verdict in verdicts], abs=1e-3)


def test_from_tokens_to_verdicts_at_any_size(encoder_folder):
    def tokens(texts):
        batch = tiny.tokenizer("bert")(texts, padding=True, return_tensors="pt")
        return batch.input_ids, batch.attention_mask, characters_of(texts)

    guard, shape = Guard.fit(TEXTS, LABELS, backbone=encoder_folder), {0: Dim.DYNAMIC, 1: Dim.DYNAMIC}
    program = export(guard.as_module(), tokens(TEXTS[:3]), dynamic_shapes=(shape,) * 3)
    assert "mkldnn" not in str(program.graph)
    as_read = [reading.text for reading in guard.windowed.read(NEW)]
    for texts in (as_read, as_read[:1]):
        assert_same(program.module()(*tokens(texts)), guard, guard(texts))


@pytest.mark.parametrize("detector", ["fusion", "mahalanobis", "relative_mahalanobis", "knn", "l2"])
def test_from_vectors(detector):
    (reference, labels), test = tiny.latents(3000), tiny.latents(50, seed=1)[0].mean[:, -1].contiguous()
    guard = Guard.fit(reference.mean[:, -1], labels, detector=detector)
    program = export(guard.as_module(), (test[:4].clone(),), dynamic_shapes=({0: Dim.DYNAMIC},))
    assert_same(program.module()(test), guard, guard(test))


def test_a_detector_that_branches_on_values_is_refused():
    with pytest.raises(LatentOODError, match=r"IRW.*cannot be exported"):
        Guard.fit(tiny.latents(100)[0].mean[:, -1], detector="irw").as_module()
