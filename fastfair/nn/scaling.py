from typing import Any

import torch
from torch import Tensor

# The papers' learning rates suit features between these sizes.
_SMALLEST, _LARGEST = 0.1, 10


def only_rounding(low: Any, high: Any, epsilon: float) -> Any:
    """Whether columns with these extremes differ by no more than rounding would make them."""
    return high - low <= 2 * epsilon * (abs(low) + abs(high)) + 1e-15


class FeatureScaling(torch.nn.Module):
    """Standardises the columns that reach beyond ±10, or all of them if none reaches ±0.1. Others stay as they are.

    A constant column is held at its value, since nothing can be learned of what a change in it means.
    """

    shift: Tensor
    scale: Tensor
    constant: Tensor

    def __init__(self, in_channels: int) -> None:
        super().__init__()
        self.register_buffer("shift", torch.zeros(in_channels, dtype=torch.float64))
        self.register_buffer("scale", torch.ones(in_channels, dtype=torch.float64))
        self.register_buffer("constant", torch.full((in_channels,), torch.nan, dtype=torch.float64))

    def fit(self, x: Tensor, every_column: bool = False) -> "FeatureScaling":
        low, high = x.amin(0).double(), x.amax(0).double()
        reach, constant = torch.maximum(high, -low), only_rounding(low, high, torch.finfo(x.dtype).eps)
        scaled = (reach > _LARGEST) | (reach.masked_fill(constant, 0).max() < _SMALLEST) | every_column
        scaled &= ~constant | (reach > _LARGEST) | every_column
        if scaled.any():
            deviation, mean = torch.std_mean(x[:, scaled].double(), 0, correction=0)
            self.shift[scaled], self.scale[scaled] = mean, deviation.masked_fill(constant[scaled], 1)
        self.constant.copy_(((high - self.shift).masked_fill(scaled, 0)).where(constant, torch.nan))
        return self

    def forward(self, x: Tensor) -> Tensor:
        """In the default dtype, to which it rounds only after standardising."""
        return self._held((x - self.shift.to(x)).div_(self.scale.to(x))).to(torch.get_default_dtype())

    def undo(self, x: Tensor) -> Tensor:
        """In float64 if x's dtype could not tell the results apart."""
        restored = self._held(x.double()) * self.scale + self.shift
        return (
            restored if ((self.shift.abs() > 1e4 * self.scale) & self.constant.isnan()).any() else restored.to(x.dtype)
        )

    def _held(self, x: Tensor) -> Tensor:
        return torch.where(self.constant.isnan(), x, self.constant.to(x))
