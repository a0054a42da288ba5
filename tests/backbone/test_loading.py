import json
import shutil

import pytest
import safetensors.torch
import tiny
import torch
import transformers

from latent_ood import Backbone, LatentModule, LatentOODError
from latent_ood.backbone.checkpoint import Checkpoint
from latent_ood.backbone.encoder import LatentEncoder


@pytest.fixture
def folder(tmp_path, encoder_folder):
    return shutil.copytree(encoder_folder, tmp_path / "model")


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_a_folder_with_no_tokenizer_is_refused(folder):
    (folder / "tokenizer.json").unlink()
    with pytest.raises(LatentOODError, match="no tokenizer files"):
        LatentModule.from_pretrained(folder)


def test_a_head_that_the_weights_lack_is_never_left_random(folder):
    edit_config(folder, architectures=["BertForSequenceClassification"])
    with pytest.raises(LatentOODError, match=r"untrained \(classifier"):
        LatentModule.from_pretrained(folder)


def test_states_that_are_not_finite_are_refused(folder):
    weights = safetensors.torch.load((folder / "model.safetensors").read_bytes())
    weights["encoder.layer.1.output.dense.bias"][0] = torch.nan
    safetensors.torch.save_file(weights, folder / "model.safetensors")
    with pytest.raises(LatentOODError, match="not finite"):
        LatentModule.from_pretrained(folder).extract(["card"])


def test_a_half_precision_checkpoint_runs_in_float32(folder):
    transformers.AutoModel.from_pretrained(folder).bfloat16().save_pretrained(folder)
    assert LatentModule.from_pretrained(folder).encoder.model.dtype == torch.float32


def test_lower_precision_is_close_and_keyed_apart(folder):
    texts = tiny.sentences(tiny.OTHER, 4)
    exact, rough = (LatentModule.from_pretrained(folder, precision=p).extract(texts) for p in ("float32", "bfloat16"))
    assert 0 < (exact.mean - rough.mean).abs().max() < 0.3
    assert Backbone("m").cache_key("f") != Backbone("m", precision="bfloat16").cache_key("f")
    with pytest.raises(LatentOODError, match=r"backbone\.precision"):
        LatentModule.from_pretrained(folder, trainer={"precision": "bf16-true"}).extract(texts)


def test_the_fingerprint_follows_content_and_not_place(folder, encoder_folder):
    def fingerprint(path):
        return Checkpoint.find(Backbone(path)).fingerprint

    assert fingerprint(folder) == fingerprint(encoder_folder)
    tiny.save_model(folder, seed=1)
    assert fingerprint(folder) != fingerprint(encoder_folder)


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_long_texts_are_cut_to_the_positions_that_the_model_has(tmp_path, family):
    latents = LatentModule.from_pretrained(tiny.save_model(tmp_path, family)).extract(["card " * 500, "card " * 62])
    assert latents.lengths.tolist() == [64, 64]
    assert latents.truncated.tolist() == [True, False]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"max_length": 65}, "takes 64"),
        ({"max_length": 2}, "no room"),
        ({"depth": 4}, "has 3 layers"),
        ({"depth": "x"}, "whole number"),
        ({"precision": "int3"}, "one of float32"),
    ],
)
def test_bad_settings(folder, settings, message):
    with pytest.raises(LatentOODError, match=message):
        LatentModule.from_pretrained(folder, **settings)


def test_a_models_own_code_runs_only_when_asked(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(transformers.dynamic_module_utils, "HF_MODULES_CACHE", str(tmp_path / "modules"))
    (folder / "custom.py").write_text(
        "import pathlib\nfrom transformers import BertConfig, BertModel\n"
        f"pathlib.Path({str(tmp_path / 'ran')!r}).touch()\n"
        "class Config(BertConfig):\n    model_type = 'custom'\n"
        "class Model(BertModel):\n    config_class = Config\n"
    )
    edit_config(folder, model_type="custom", auto_map={"AutoConfig": "custom.Config", "AutoModel": "custom.Model"})
    with pytest.raises(LatentOODError, match="trust_remote_code=true"):
        LatentModule.from_pretrained(folder)
    assert not (tmp_path / "ran").exists()
    assert len(LatentModule.from_pretrained(folder, trust_remote_code=True).extract(["card"])) == 1
    assert (tmp_path / "ran").exists()


@pytest.mark.parametrize("error", [torch.OutOfMemoryError(), RuntimeError("MPS backend out of memory")])
def test_a_batch_that_exhausts_memory_is_halved(folder, monkeypatch, error):
    module, texts = LatentModule.from_pretrained(folder), tiny.sentences(tiny.OTHER, 30)
    expected, run = module.extract(texts), LatentEncoder.latents

    def cramped(self, batch):
        if batch.ids.numel() > 40:
            raise error
        return run(self, batch)

    monkeypatch.setattr(LatentEncoder, "latents", cramped)
    torch.testing.assert_close(module.extract(texts).mean, expected.mean, atol=1e-5, rtol=0)
