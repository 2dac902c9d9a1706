"""What a FairClassifier of format version 1 needs to predict. Its network is not one that today's can express."""

import torch
from torch import Tensor
from torch.nn import Linear, Module, Parameter

from fastfair.methods.fair.diffusion import Diffusion
from fastfair.metrics.scores import centred, log_probabilities
from fastfair.nn.graph import Graph
from fastfair.nn.predictor import Head, Sizes
from fastfair.nn.scaling import FeatureScaling
from fastfair.similarity import Similarity

_DEGREES, _WIDTH = (0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64), 32


class Format1Network(Module):
    """An MLP blended with the backbone, a mix of its smoothings over S, and a second MLP's correction."""

    def __init__(self, sizes: Sizes, width: int) -> None:
        super().__init__()
        logits = 1 if sizes.classes == 2 else sizes.classes
        inputs = len(_DEGREES) * logits + _WIDTH + 1
        layers = {"hidden": Linear(2 * sizes.features, _WIDTH), "head": Head(_WIDTH, sizes.classes)}
        self.teacher = torch.nn.ModuleDict(
            {"scaling": FeatureScaling(2 * sizes.features), "blend": Linear(4, 1, False), **layers}
        )
        self.hidden = Linear(inputs, width)
        shapes = {"mix": [len(_DEGREES)], "log_scale": [], "correction": [logits, width], "bias": [logits, 1]}
        shapes |= {"mean": [inputs], "deviation": [inputs]}
        self.filter = torch.nn.ParameterDict({name: Parameter(torch.zeros(shape)) for name, shape in shapes.items()})

    def forward(self, graph: Graph, plain: Tensor, sim: Similarity) -> Tensor:
        teacher, p, diffusion = self.teacher, self.filter, Diffusion(sim, graph.x.dtype)
        embeddings = teacher["hidden"](teacher["scaling"](torch.cat([graph.x, graph.propagated()], 1))).relu_()
        both = torch.stack([teacher["head"](embeddings), plain], -1)
        logits = teacher["blend"](torch.cat([both, diffusion.step(both.flatten(1)).view(both.shape)], -1)).squeeze(-1)
        chances = log_probabilities(logits).exp()
        scales = diffusion.scales(4 * (chances - 1 / chances.shape[1])[:, -len(p["bias"]) :], _DEGREES)
        signals = torch.cat([scales.mT.flatten(1), embeddings, diffusion.degree.log()], 1)
        correction = 0.1 * self.hidden((signals - p["mean"]) / p["deviation"]).relu_() @ p["correction"].T + p["bias"].T
        return (scales @ p["mix"].softmax(0) * p["log_scale"].exp()).squeeze(1) + centred(correction.squeeze(1))
