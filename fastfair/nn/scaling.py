import torch
from torch import Tensor

# The papers' learning rates suit features between these sizes.
_SMALLEST, _LARGEST = 0.1, 10


class FeatureScaling(torch.nn.Module):
    """Standardises the columns that reach beyond ±10, or all of them if none reaches ±0.1. Others stay as they are."""

    shift: Tensor
    scale: Tensor

    def __init__(self, in_channels: int) -> None:
        super().__init__()
        self.register_buffer("shift", torch.zeros(in_channels))
        self.register_buffer("scale", torch.ones(in_channels))

    def fit(self, x: Tensor, every_column: bool = False) -> "FeatureScaling":
        reach = torch.maximum(x.amax(0), -x.amin(0))
        scaled = (reach > _LARGEST) | (reach.max() < _SMALLEST) | every_column
        if scaled.any():
            deviation, mean = torch.std_mean(x[:, scaled].double(), 0, correction=0)
            # What varies only by rounding is constant.
            deviation = (
                deviation * (deviation > 4 * torch.finfo(x.dtype).eps * mean.abs()) if every_column else deviation
            )
            self.shift[scaled], self.scale[scaled] = mean.to(x), deviation.where(deviation > 0, 1).to(x)
        return self

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.shift).div_(self.scale)

    def undo(self, x: Tensor) -> Tensor:
        return x * self.scale + self.shift
