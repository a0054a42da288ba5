import copy

import torch
from torch.testing import assert_close

from latent_ood.kernels import count_not_above, gram, inner, pack_linear_layers, speed_up_training, stacked_inner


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
    assert_close(packed(rows), plain(rows))
    for model in (plain, trained):
        model(rows).square().mean().backward()
    assert_close([p.grad for p in trained.parameters()], [p.grad for p in plain.parameters()])
