from typing import Any

import torch
from torch import Tensor
from torch.nn import LayerNorm, Module

from fastfair._runtime import checks
from fastfair.methods.classifier import Classifier, train_on_labels
from fastfair.methods.network import Head, Sizes
from fastfair.nn import FairnessLoss, SimilarityAttention
from fastfair.nn.graph import Graph
from fastfair.ops.norm_head import norm_head
from fastfair.similarity import Similarity
from fastfair.training.loop import Trainer
from fastfair.training.task import Task


class FairHead(Module):
    def __init__(self, in_channels: int, width: int, num_classes: int) -> None:
        super().__init__()
        self.attention = SimilarityAttention(in_channels, width, bias=False)
        self.bias = torch.nn.Parameter(torch.zeros(width))
        self.norm, self.head = LayerNorm(width), Head(width, num_classes)

    def forward(self, embeddings: Tensor, sim: Similarity) -> Tensor:
        return norm_head(self.attention(embeddings, sim), self.bias, self.norm, self.head)


class GUIDE(Classifier):
    """Individual fairness that is equal across groups (Song et al., KDD 2022).

    A backbone is trained on the labels for `init_epochs` and frozen. Similarity attention over its embeddings is
    then trained for `epochs` on cross-entropy + α · IF + β · (GDIF loss). Left unset, α and β are derived as in
    `nn.FairnessLoss`; after `fit`, `fairness_weights` holds those that were used. `attention=False` is the paper's
    ablation, whose second stage trains the backbone itself on the same loss. Other settings: see `Classifier`.
    """

    setting_names = (*Classifier.setting_names, "alpha", "beta", "init_epochs", "attention")

    def __init__(
        self,
        backbone: str | Module = "gcn",
        alpha: float | None = None,
        beta: float | None = None,
        init_epochs: int = 1000,
        epochs: int = 3000,
        seed: int = 0,
        *,
        attention: bool = True,
        **settings: Any,
    ) -> None:
        super().__init__(backbone, epochs, seed, **settings)
        self.alpha = None if alpha is None else checks.non_negative("alpha", alpha)
        self.beta = None if beta is None else checks.non_negative("beta", beta)
        self.init_epochs = checks.whole_number("init_epochs", init_epochs)
        self.attention = self.predicts_with_similarity = bool(attention)

    def _more_modules(self, sizes: Sizes) -> dict[str, Module]:
        return {"fair": FairHead(sizes.embedding, self.hidden_channels, sizes.classes)} if self.attention else {}

    def _train(self, network: Any, task: Task, trainer: Trainer) -> None:
        # Both can refuse the input, which should not wait for the first stage.
        fairness = FairnessLoss(task.sim, task.group, self.alpha, self.beta)
        if self.attention:
            task.sim.matrix(task.graph.x.dtype)
        train_on_labels(network.predictor, task, trainer, self.init_epochs, keep_best=False)
        if self.attention:
            with torch.no_grad():
                embeddings = network.predictor.backbone(task.graph)
            trained, objective = network.fair, lambda: task.penalized(network.fair(embeddings, task.sim), fairness)
        else:
            trained = network.predictor
            objective = trained.validated(lambda: task.penalized(trained(task.graph), fairness))
        trainer.run("fairness", trained, objective, self.epochs, keep_from=self.epochs // 6)
        self.fairness_weights = {"alpha": fairness.alpha, "beta": fairness.beta}

    def _logits(self, network: Any, graph: Graph, sim: Similarity | None) -> Tensor:
        return network.fair(network.predictor.backbone(graph), sim) if self.attention else network.predictor(graph)
