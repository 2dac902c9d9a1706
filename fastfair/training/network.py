"""The modules that the classifiers train."""

import torch
from torch import Tensor
from torch.nn import Linear, Module

from fastfair.nn.backbones import Backbone
from fastfair.nn.graph import Graph
from fastfair.training.loop import Objective

# Features beyond this are too large for the papers' learning rate.
_LARGEST_UNSCALED = 10


class Head(Linear):
    """Gives one logit for two classes, and otherwise one for each."""

    def __init__(self, in_channels: int, num_classes: int) -> None:
        super().__init__(in_channels, 1 if num_classes == 2 else num_classes)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input).squeeze(1)


class Predictor(Module):
    """A backbone with a linear head."""

    def __init__(self, backbone: Backbone, width: int, num_classes: int) -> None:
        super().__init__()
        self.backbone, self.head = backbone, Head(width, num_classes)

    def forward(self, graph: Graph) -> Tensor:
        return self.head(self.backbone(graph))

    def validated(self, objective: Objective) -> Objective:
        """Takes the validation loss from a second pass in evaluation mode, if the mode matters."""
        if self.backbone.modeless:
            return objective

        def both() -> tuple[Tensor, Tensor]:
            loss = objective()[0]
            self.eval()
            with torch.no_grad():
                validation = objective()[1]
            self.train()
            return loss, validation

        return both


class FeatureScaling(Module):
    """Standardises the columns that reach beyond ±10, and leaves the others exactly as they are."""

    shift: Tensor
    scale: Tensor

    def __init__(self, in_channels: int) -> None:
        super().__init__()
        self.register_buffer("shift", torch.zeros(in_channels))
        self.register_buffer("scale", torch.ones(in_channels))

    def fit(self, x: Tensor) -> None:
        large = torch.maximum(x.amax(0), -x.amin(0)) > _LARGEST_UNSCALED
        if large.any():
            deviation, mean = torch.std_mean(x[:, large].double(), 0, correction=0)
            self.shift[large], self.scale[large] = mean.float(), deviation.where(deviation > 0, 1).float()

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.shift).div_(self.scale)
