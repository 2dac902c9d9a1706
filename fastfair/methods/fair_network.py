"""FairClassifier's modules: a teacher that aims only at accuracy, and a learned filter of its scores."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import Linear, Module, Parameter

from fastfair.methods.network import Head, Sizes
from fastfair.metrics.scores import log_probabilities
from fastfair.nn.diffusion import DEGREES, Diffusion
from fastfair.nn.graph import Graph
from fastfair.nn.scaling import FeatureScaling

_WIDTH = 32
# The filter's correction starts at 0 and moves slowly, since any roughness in it is costly.
_CORRECTION_SCALE = 0.1


class Teacher(Module):
    """An MLP on standardised [X, ÂX], blended with the plain backbone and with both after a step over S."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.scaling = FeatureScaling(2 * sizes.features)
        self.hidden, self.head = Linear(2 * sizes.features, _WIDTH), Head(_WIDTH, sizes.classes)
        self.blend = Linear(4, 1, bias=False)
        torch.nn.init.constant_(self.blend.weight, 0.25)

    @staticmethod
    def inputs(graph: Graph) -> Tensor:
        return torch.cat([graph.x, graph.smoothed], 1)

    def opinions(self, graph: Graph, plain: Tensor, walk: Diffusion) -> tuple[Tensor, Tensor]:
        """The MLP's embeddings; and the logits to blend, along a last axis."""
        embeddings = self.hidden(self.scaling(self.inputs(graph))).relu_()
        both = torch.stack([self.head(embeddings), plain], -1)
        return embeddings, torch.cat([both, walk.step(both.flatten(1)).view(both.shape)], -1)

    def forward(self, opinions: Tensor) -> Tensor:
        return self.blend(opinions).squeeze(-1)


class Signals(NamedTuple):
    """What the filter reads. Nodes lie along the last axis, where products this thin are fastest."""

    #: The teacher's centred probabilities at each scale of smoothing, [scales, logits, N].
    scales: Tensor
    #: The teacher's embeddings and the log of S's row sums, [width + 1, N].
    context: Tensor

    @staticmethod
    def of(embeddings: Tensor, logits: Tensor, walk: Diffusion) -> "Signals":
        probabilities = log_probabilities(logits).exp()
        centred = 4 * (probabilities - 1 / probabilities.shape[1])
        scales = walk.scales(centred[:, 1:] if logits.dim() == 1 else centred)
        return Signals(scales, torch.cat([embeddings, walk.degree.log()], 1).T.contiguous())


class Filter(Module):
    """A learned convex mix of the scales, plus a small MLP's correction from all the signals."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, sizes: Sizes, width: int) -> None:
        super().__init__()
        logits = 1 if sizes.classes == 2 else sizes.classes
        inputs = len(DEGREES) * logits + _WIDTH + 1
        self.mix, self.log_scale = Parameter(torch.zeros(len(DEGREES))), Parameter(torch.zeros(()))
        self.hidden = Linear(inputs, width)
        self.correction, self.bias = Parameter(torch.zeros(logits, width)), Parameter(torch.zeros(logits, 1))
        self.register_buffer("mean", torch.zeros(inputs))
        self.register_buffer("deviation", torch.ones(inputs))

    def standardize_to(self, signals: Signals) -> None:
        deviation, mean = torch.std_mean(torch.cat([signals.scales.flatten(0, 1), signals.context]), 1, correction=0)
        self.mean.copy_(mean)
        self.deviation.copy_(deviation.clamp_min(0.01))

    def forward(self, signals: Signals) -> Tensor:
        """Centred logits, [logits, N]."""
        scales, weight = signals.scales.flatten(0, 1), self.hidden.weight / self.deviation
        hidden = torch.addmm((self.hidden.bias - weight @ self.mean)[:, None], weight[:, : len(scales)], scales)
        hidden = hidden.addmm_(weight[:, len(scales) :], signals.context).relu_()
        mixed = (self.mix.softmax(0) * self.log_scale.exp()) @ signals.scales.flatten(1)
        correction, bias = (x - x.mean(0) if len(x) > 1 else x for x in (self.correction, self.bias))
        return torch.addmm(mixed.view(len(bias), -1) + bias, correction, hidden, alpha=_CORRECTION_SCALE)
