import copy
import os
import subprocess
import sys

import torch
from torch.testing import assert_close

from latent_ood.compute import onednn
from latent_ood.compute.layers import pack_linear_layers, speed_up_training
from latent_ood.compute.ordering import count_not_above
from latent_ood.compute.products import gram, inner, stacked_inner


def test_products_equal_float64_whatever_the_strides():
    torch.manual_seed(0)
    rows, others = torch.randn(300, 3, 128)[:, 1], torch.randn(128, 200).T
    assert_close(inner(rows, others), (rows.double() @ others.double().T).float(), atol=1e-4, rtol=0)
    wide = torch.randn(90, 600)
    assert_close(gram(wide.split(40)), wide.double().T @ wide.double(), atol=1e-4, rtol=0)
    stacks = torch.randn(100, 3, 128).transpose(0, 1), torch.randn(3, 128, 128)
    assert_close(stacked_inner(*stacks), torch.einsum("knd,kmd->knm", *stacks), atol=1e-4, rtol=0)


def test_the_search_equals_torchs_with_ties():
    torch.manual_seed(0)
    for width in (1, 2, 7, 64, 1000):
        ordered, values = torch.randint(50, (70, width)).sort(1).values, torch.randint(-1, 52, (70, 100))
        assert torch.equal(count_not_above(ordered, values), torch.searchsorted(ordered, values, right=True))


def test_faster_layers_compute_and_learn_as_plain_ones():
    torch.manual_seed(0)
    plain = torch.nn.Sequential(torch.nn.Linear(128, 96), torch.nn.Tanh(), torch.nn.Linear(96, 64, bias=False))
    trained, packed, rows = copy.deepcopy(plain), copy.deepcopy(plain), torch.randn(8, 40, 128)
    speed_up_training(trained)
    pack_linear_layers(packed)
    with torch.no_grad():
        assert_close(packed(rows), plain(rows))
        assert_close(packed.state_dict(), plain.state_dict())
        assert_close(copy.deepcopy(packed)(rows), plain(rows))
        packed.load_state_dict({name: 0 * value for name, value in plain.state_dict().items()})
        assert not packed(rows).any()
    for model in (plain, trained):
        model(rows).square().mean().backward()
    assert_close([p.grad for p in trained.parameters()], [p.grad for p in plain.parameters()])


def test_without_the_operators_everything_runs_on_torchs_own(monkeypatch):
    def missing(*_):
        raise AttributeError("no such operator")

    monkeypatch.setattr(onednn, "linear", missing)
    monkeypatch.setattr(onednn, "works", onednn.works.__wrapped__)
    layer, rows = torch.nn.Linear(128, 128), torch.randn(64, 128)
    pack_linear_layers(layer)
    with torch.no_grad():
        assert_close(layer(rows), inner(rows, layer.weight, layer.bias))


def test_importing_the_package_sets_no_environment_variable():
    code = """
import os, numpy, torch
before = dict(os.environ)
import latent_ood.guard, latent_ood.detectors, latent_ood.compute.layers
assert dict(os.environ) == before
"""
    clean = {name: value for name, value in os.environ.items() if "CAPACITY" not in name}
    assert subprocess.run([sys.executable, "-c", code], env=clean, check=False).returncode == 0
