import torch
from torch import Tensor

from fastfair import _native


class LinearSteps:
    """Trains a linear layer on the CPU with Adam and cross-entropy, several steps to a native call."""

    def __init__(self, weight: Tensor, bias: Tensor, rate: float) -> None:
        self._weight, self._bias, self._rate, self._done = weight.detach(), bias.detach(), rate, 0
        # The kernel holds Wᵀ with the bias as one more row, and the classes padded to whole vectors.
        self._packed = weight.new_zeros(weight.shape[1] + 1, -(-len(weight) // 8) * 8)
        self._state = weight.new_zeros(3, *self._packed.shape)

    def run(self, x: Tensor, y: Tensor, steps: int) -> None:
        classes = len(self._bias)
        weight, bias = self._packed[:-1, :classes].T, self._packed[-1, :classes]
        torch._foreach_copy_([weight, bias], [self._weight, self._bias])
        with_ones, errors = torch.nn.functional.pad(x, (0, 1), value=1), x.new_empty(len(x), self._packed.shape[1])
        _native.launch(
            "linear_steps", with_ones, y, self._packed, self._state, errors, classes, self._done, steps, self._rate
        )
        torch._foreach_copy_([self._weight, self._bias], [weight, bias])
        self._done += steps
