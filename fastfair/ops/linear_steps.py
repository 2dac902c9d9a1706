import torch
from torch import Tensor

from fastfair._runtime import native


class LinearSteps:
    """Trains a linear layer on the CPU with Adam and cross-entropy, several steps to a native call."""

    def __init__(self, weight: Tensor, bias: Tensor, rate: float) -> None:
        self._weight, self._bias, self._rate, self._done = weight.detach(), bias.detach(), rate, 0
        classes, features = weight.shape
        # The kernel holds the bias as one more column, and pads both sides to whole vectors.
        self._packed = weight.new_zeros(-(-classes // 8) * 8, -(-(features + 1) // 16) * 16)
        self._views = [self._packed[:classes, :features], self._packed[:classes, features]]
        self._state = weight.new_zeros(3, *self._packed.shape)

    def run(self, x: Tensor, y: Tensor, steps: int) -> None:
        (nodes, features), (stride, padded) = x.shape, self._packed.shape
        with_ones, errors = torch.nn.functional.pad(x, (0, padded - features)), x.new_zeros(nodes, stride)
        with_ones[:, features] = 1
        torch._foreach_copy_(self._views, [self._weight, self._bias])
        settings = len(self._bias), self._done, steps, self._rate
        native.launch("linear_steps", with_ones, y, self._packed, self._state, errors, *settings)
        torch._foreach_copy_([self._weight, self._bias], self._views)
        self._done += steps
