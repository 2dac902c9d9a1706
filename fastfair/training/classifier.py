"""What every classifier shares: checking its input, remembering S, and predicting."""

import copy
from abc import ABC, abstractmethod
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import Module, ModuleDict
from torch_geometric.data import Data

from fastfair import _checks, _device
from fastfair.datasets.standard import as_data, features, with_labels
from fastfair.nn.backbones import BACKBONES, Backbone, UserBackbone
from fastfair.nn.graph import Graph
from fastfair.ops.inputs import check_similarity
from fastfair.similarity import Recipe, Similarity
from fastfair.training.loop import Progress, Trainer
from fastfair.training.network import FeatureScaling, Predictor
from fastfair.training.task import Task


class Classifier(ABC):
    """A method with `fit` and `predict`. These settings are common to all of them.

    backbone: "gcn", "gin", "jk", or a module that maps (x, edge_index) to embeddings. A copy of it is trained.
    hidden_channels: the width of the built-in layers.
    scale_features: whether columns that reach beyond ±10 are standardised. A module of your own gets x as it is.
    device: where to train. The default is the GPU, if there is one.
    cuda_graph: whether a GPU replays each epoch as one CUDA graph, which spares the cost of launching its kernels.
    """

    #: Whether `predict` needs S.
    predicts_with_similarity = False

    def __init__(
        self,
        backbone: str | Module = "gcn",
        epochs: int = 3000,
        seed: int = 0,
        *,
        hidden_channels: int = 16,
        learning_rate: float = 1e-3,
        weight_decay: float = 1e-5,
        scale_features: bool = True,
        device: _device.Device = None,
        cuda_graph: bool = False,
    ) -> None:
        self.backbone = backbone if isinstance(backbone, Module) else _checks.one_of("backbone", backbone, BACKBONES)
        self.epochs = _checks.whole_number("epochs", epochs, 1)
        self.seed = _checks.whole_number("seed", seed)
        self.hidden_channels = _checks.whole_number("hidden_channels", hidden_channels, 1)
        self.learning_rate = _checks.non_negative("learning_rate", learning_rate)
        self.weight_decay = _checks.non_negative("weight_decay", weight_decay)
        self.scale_features = scale_features
        self.device = _device.resolve(device)
        self.cuda_graph = cuda_graph
        self.network: ModuleDict | None = None
        #: For each stage of the fit, the training and validation loss of each epoch: [epochs, 2].
        self.history: dict[str, Tensor] = {}
        self._recipe: Recipe | None = None

    def fit(self, data: Any, sim: Similarity | None = None, progress: Progress | None = None) -> Self:
        """Trains on the training nodes, choosing by the validation nodes. S defaults to the graph's cosine."""
        data = with_labels(data)
        _check_similarity(sim, data)
        x = features(data)
        scaling = FeatureScaling(x.shape[1])
        if self.scale_features and isinstance(self.backbone, str):
            scaling.fit(x)
        trainer = Trainer(
            self.learning_rate, self.weight_decay, progress, self.cuda_graph and self.device.type == "cuda"
        )
        with _device.seeded(self.seed, self.device):
            task = Task(data, self._graph(data, scaling.to(self.device)), sim)
            network = ModuleDict({"scaling": scaling, **self._build(task.graph, task.num_classes)}).to(self.device)
            self._train(network, task, trainer)
        self.network, self.history = network.eval(), trainer.history
        self._recipe = Recipe() if sim is None else sim.recipe_for(data)
        return self

    def predict(self, data: Any, sim: Similarity | None = None) -> Tensor:
        """Logits on the data's device: [N] for two classes, and otherwise [N, C]."""
        if self.network is None:
            raise RuntimeError(f"this {type(self).__name__} is not fitted yet: call fit(data) first")
        home = data.x.device if isinstance(getattr(data, "x", None), Tensor) else torch.device("cpu")
        data = as_data(data)
        _check_similarity(sim, data)
        scaling = self.network["scaling"]
        assert isinstance(scaling, FeatureScaling)
        if features(data).shape[1] != len(scaling.scale):
            raise ValueError(f"data.x has {data.x.shape[1]} columns, but the model was fitted on {len(scaling.scale)}")
        if sim is None and self.predicts_with_similarity:
            if self._recipe is None:
                raise ValueError("this model was fitted with an explicit S that it cannot rebuild, so pass sim too")
            sim = self._recipe.build(data)
        with torch.no_grad():
            return self._logits(self.network, self._graph(data, scaling), sim and sim.to(self.device)).to(home)

    def _graph(self, data: Data, scaling: FeatureScaling) -> Graph:
        weight = None if data.edge_weight is None else data.edge_weight.to(self.device)
        return Graph(scaling(data.x.to(self.device)), data.edge_index.to(self.device), weight)

    def _build(self, graph: Graph, num_classes: int) -> dict[str, Module]:
        """The untrained modules."""
        return {"predictor": Predictor(*self._new_backbone(graph), num_classes)}

    def _new_backbone(self, graph: Graph) -> tuple[Backbone, int]:
        """A backbone, and the width of its embeddings."""
        if isinstance(self.backbone, str):
            return BACKBONES[self.backbone](graph.x.shape[1], self.hidden_channels), self.hidden_channels
        backbone = UserBackbone(copy.deepcopy(self.backbone)).to(self.device).eval()
        with torch.no_grad():
            return backbone, backbone(graph).shape[1]

    @abstractmethod
    def _train(self, network: Any, task: Task, trainer: Trainer) -> None: ...

    def _logits(self, network: Any, graph: Graph, sim: Similarity | None) -> Tensor:
        return network.predictor(graph)


def train_on_labels(predictor: Predictor, task: Task, trainer: Trainer, epochs: int, keep_best: bool) -> None:
    graph = task.graph.at(task.labelled)
    objective = predictor.validated(lambda: task.cross_entropy(predictor(graph)))
    trainer.run("backbone", predictor, objective, epochs, 0 if keep_best else None)


def _check_similarity(sim: Similarity | None, data: Data) -> None:
    if sim is not None:
        check_similarity(sim, data.num_nodes)
