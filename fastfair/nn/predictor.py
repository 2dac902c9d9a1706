"""The modules that the classifiers train."""

from typing import NamedTuple

from torch import Tensor
from torch.nn import Linear, Module

from fastfair.nn.backbones import Backbone
from fastfair.nn.graph import Graph


class Sizes(NamedTuple):
    features: int
    #: The width of the backbone's embeddings.
    embedding: int
    classes: int


class Head(Linear):
    """Gives one logit for two classes, and otherwise one for each."""

    def __init__(self, in_channels: int, num_classes: int) -> None:
        super().__init__(in_channels, 1 if num_classes == 2 else num_classes)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input).squeeze(-1)


class Predictor(Module):
    """A backbone with a linear head."""

    def __init__(self, backbone: Backbone, sizes: Sizes) -> None:
        super().__init__()
        self.backbone, self.head = backbone, Head(sizes.embedding, sizes.classes)

    def forward(self, graph: Graph) -> Tensor:
        return self.backbone.followed_by(self.head, graph)
