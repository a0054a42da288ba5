"""What every detector in conf/detector/ must do, with every aggregation."""

import copy
from dataclasses import replace

import presets
import pytest
import tiny
import torch
from sklearn.metrics import roc_auc_score
from torch.testing import assert_close

from latent_ood import LatentOODError, Latents
from latent_ood.guard import format_1
from latent_ood.storage import components

COMBINED = [
    f"{name} aggregation={aggregation}"
    for name in ("mahalanobis", "irw", "l2", "knn")
    for aggregation in ("last", "lilo", "exponential aggregation.alpha=0.02", "exponential aggregation.alpha=auto")
] + ["mahalanobis aggregation=layer", "lilo aggregation.objective=l1"]
REFERENCE, LABELS = tiny.latents(240)
EXAMPLES, _ = tiny.latents(40, seed=1, outside=True)
TEST = Latents.concatenate([tiny.latents(50, seed=2)[0], tiny.latents(50, seed=3, outside=True)[0]])


@pytest.fixture(scope="module", params=[*presets.DETECTORS, *COMBINED, "mahalanobis detector.covariance=per_class"])
def template(request):
    return presets.detector(*request.param.split())


@pytest.fixture
def detector(template):
    return copy.deepcopy(template)


@pytest.fixture(scope="module")
def fitted(template):
    return copy.deepcopy(template).fit(REFERENCE, LABELS, EXAMPLES)


def test_ood_scores_higher(fitted):
    assert roc_auc_score([0] * 50 + [1] * 50, fitted.score(TEST)) > 0.9


def test_a_score_does_not_depend_on_the_batch(fitted):
    together, order = fitted.score(TEST), torch.randperm(100, generator=torch.Generator().manual_seed(0))
    assert_close(fitted.score(TEST[order]), together[order], rtol=1e-4, atol=1e-4)
    assert_close(torch.cat([fitted.score(row) for row in TEST[::10].chunks(1)]), together[::10], rtol=1e-4, atol=1e-4)
    assert fitted.score(TEST[:0]).shape == (0,)


def test_a_refit_is_the_same_and_changes_no_input(detector, fitted):
    before = copy.deepcopy(REFERENCE)
    detector.fit(TEST, None, EXAMPLES).fit(REFERENCE, LABELS, EXAMPLES)
    assert torch.equal(detector.score(TEST), fitted.score(TEST))
    assert_close(REFERENCE.tensors(), before.tensors(), rtol=0, atol=0)


@pytest.mark.parametrize("rows", [2, 7])
def test_fewer_rows_than_dimensions(detector, rows):
    scores = detector.fit(REFERENCE[:rows], LABELS[:rows], EXAMPLES[:3]).score(TEST)
    assert scores.isfinite().all()


def test_rank_deficient_states(detector):
    def flattened(latents):
        keep = torch.arange(16) % 2
        return replace(latents, cls=latents.cls * keep + 1, mean=latents.mean * keep + 1)

    scores = detector.fit(flattened(REFERENCE), LABELS, flattened(EXAMPLES)).score(flattened(TEST))
    assert roc_auc_score([0] * 50 + [1] * 50, scores) > 0.85


@pytest.mark.parametrize("labelled", [True, False])
def test_a_class_that_is_rare_or_never_predicted(detector, labelled):
    rows = torch.cat([(LABELS < 2).nonzero()[:, 0], torch.tensor([2] if labelled else [], dtype=torch.long)])
    assert detector.fit(REFERENCE[rows], LABELS[rows] if labelled else None, EXAMPLES).score(TEST).isfinite().all()


def test_use_before_fit(detector):
    with pytest.raises(LatentOODError, match="call fit first"):
        detector.score(TEST)


def test_latents_of_another_backbone(fitted):
    with pytest.raises(LatentOODError, match="same backbone"):
        fitted.score(tiny.latents(3, width=8)[0])


def test_it_scores_the_same_after_saving(fitted, tmp_path):
    components.write(tmp_path, {"detector": fitted})
    assert_close(
        components.read(tmp_path, format_1.migrated_guard)["detector"].score(TEST),
        fitted.score(TEST),
        rtol=1e-5,
        atol=1e-5,
    )


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_gives_the_same_scores(detector, fitted):
    scores = detector.to("cuda").fit(REFERENCE, LABELS, EXAMPLES).score(TEST)
    assert_close(scores, fitted.score(TEST), rtol=1e-2, atol=1e-2)
