from typing import NamedTuple

from torch import Tensor, nn


class Logistic(NamedTuple):
    """An activation written as low + span · σ(slope · x)."""

    low: float
    span: float
    slope: float


LOGISTIC = {"tanh": Logistic(-1.7159, 2 * 1.7159, 4 / 3), "sigmoid": Logistic(0, 1, 1)}


class ScaledTanh(nn.Module):
    """1.7159 tanh(2x/3), through the sigmoid, whose CPU kernel is about three times faster."""

    def forward(self, x: Tensor) -> Tensor:
        low, span, slope = LOGISTIC["tanh"]
        return (x * slope).sigmoid_().mul(span).add_(low)


ACTIVATIONS = {"tanh": ScaledTanh, "sigmoid": nn.Sigmoid, "relu": nn.ReLU}
