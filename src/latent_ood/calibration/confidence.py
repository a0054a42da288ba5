"""From a label predictor's outputs to chances that can be believed."""

import math

import torch
from torch import Tensor

# How far the sharpness may go from the inverse of the outputs' usual range, as a logarithm.
_REACH = 5


def sharpness_for(outputs: Tensor, wanted: Tensor) -> float:
    """The β for which max softmax(β outputs) best predicts, by log loss, whether the top output is the `wanted` one.

    As in Platt scaling, the targets stop short of 0 and 1, so that rows with no mistake do not give certainty.
    """
    from scipy.optimize import minimize_scalar

    outputs = outputs.double().cpu()
    right = ((outputs.argmax(1) == wanted.cpu()).double() * len(outputs) + 0.5) / (len(outputs) + 1)
    usual = -math.log(float((outputs.amax(1) - outputs.amin(1)).mean().clamp(min=1e-9)))

    def loss(log_sharpness: float) -> float:
        confidence = (math.exp(log_sharpness) * outputs).softmax(1).amax(1).clamp(max=1 - 1e-12)
        return float(torch.nn.functional.binary_cross_entropy(confidence, right))

    return math.exp(minimize_scalar(loss, bounds=(usual - _REACH, usual + _REACH), method="bounded").x)
