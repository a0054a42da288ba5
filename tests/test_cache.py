import shutil
import tempfile
from pathlib import Path

import pytest
import tiny
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from latent_ood import Backbone, LatentModule
from latent_ood.backbone import module
from latent_ood.backbone.checkpoint import Checkpoint
from latent_ood.backbone.encoder import LatentEncoder
from latent_ood.encoders import CachedEncoder
from latent_ood.storage.cache import LatentCache

TEXTS = list(dict.fromkeys(tiny.tickets(40)[0]))


def extract(folder, texts=TEXTS, **settings):
    return CachedEncoder(Checkpoint.find(Backbone(folder, **settings)), Path("cache")).encode(texts)


@given(st.lists(st.text() | st.tuples(st.text(), st.text()), min_size=1, max_size=20, unique=True), st.data())
def test_rows_come_back_by_their_text_however_they_were_sharded(texts, data):
    latents, _ = tiny.latents(len(texts))
    step = data.draw(st.integers(1, len(texts)))
    wanted = data.draw(st.lists(st.integers(0, len(texts) - 1), min_size=1))
    with tempfile.TemporaryDirectory() as root:
        for start in range(0, len(texts), step):
            assert LatentCache(Path(root), "key").missing(texts) == texts[start:]
            LatentCache(Path(root), "key").write(texts[start : start + step], latents[start : start + step])
        cache = LatentCache(Path(root), "key")
        assert not cache.missing(texts)
        assert_close(cache.read([texts[at] for at in wanted]).tensors(), latents[wanted].tensors(), rtol=0, atol=0)
        assert LatentCache(Path(root), "other key").missing(texts) == texts


def test_only_new_texts_are_computed_and_a_warm_run_loads_no_weights(encoder_folder, passes, monkeypatch):
    extract(encoder_folder, TEXTS[:10] * 2)
    assert sum(passes) == 10
    cold = extract(encoder_folder)
    assert sum(passes) == len(TEXTS)
    assert_close(cold.mean, LatentModule.from_pretrained(encoder_folder).extract(TEXTS).mean, atol=1e-5, rtol=0)
    monkeypatch.delattr(LatentEncoder, "__init__")
    assert torch.equal(extract(encoder_folder, token_budget=64).mean, cold.mean)


def test_a_retrained_folder_or_another_setting_is_never_served_stale(encoder_folder, tmp_path):
    folder = shutil.copytree(encoder_folder, tmp_path / "model")
    first = extract(folder)
    assert extract(folder, max_length=4).lengths.max() == 4
    assert not torch.allclose(extract(folder, prefix="please ").mean, first.mean)
    assert not torch.allclose(extract(tiny.save_model(folder, seed=1)).mean, first.mean)


@pytest.mark.parametrize("damage", [lambda b: b[: len(b) // 2], lambda b: b"", lambda b: b[:-900] + bytes(900)])
def test_a_damaged_shard_is_computed_again(encoder_folder, passes, damage):
    sound = extract(encoder_folder)
    (shard,) = Path("cache").rglob("*.safetensors")
    shard.write_bytes(damage(shard.read_bytes()))
    assert_close(extract(encoder_folder).tensors(), sound.tensors())
    assert sum(passes) == 2 * len(TEXTS)


def test_an_interrupted_run_resumes(encoder_folder, passes, monkeypatch):
    run = LatentEncoder.latents

    def failing(self, batch):
        if len(passes) == 6:
            raise RuntimeError("stopped")
        return run(self, batch)

    with monkeypatch.context() as patched:
        patched.setattr(module, "_SHARD_ROWS", 1)
        patched.setattr(LatentEncoder, "latents", failing)
        with pytest.raises(RuntimeError, match="stopped"):
            extract(encoder_folder, token_budget=30)
    assert len(extract(encoder_folder)) == sum(passes) == len(TEXTS)
