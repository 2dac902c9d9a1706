"""What every classifier shares: checking its input, remembering S, predicting, and what is saved."""

import copy
from abc import ABC, abstractmethod
from dataclasses import asdict
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import Module, ModuleDict
from torch_geometric.data import Data

from fastfair._runtime import checks, devices
from fastfair._runtime.files import PathLike
from fastfair.datasets.standard import as_data, features, home_device, training_inputs, with_labels
from fastfair.methods.network import Predictor, Sizes
from fastfair.nn.backbones import BACKBONES, Backbone, UserBackbone
from fastfair.nn.graph import Graph
from fastfair.nn.scaling import FeatureScaling
from fastfair.ops.inputs import check_similarity
from fastfair.similarity import Recipe, Similarity
from fastfair.training.checkpoint import run_prefix
from fastfair.training.loop import Progress, Trainer
from fastfair.training.task import Task


class Classifier(ABC):
    """A method with `fit` and `predict`. These settings are common to all of them.

    backbone: "gcn", "gin", "jk", or a module that maps (x, edge_index) to embeddings. A copy of it is trained.
    hidden_channels: the width of the built-in layers.
    scale_features: whether very large or very small features are standardised. Your own module gets x as it is.
    balance_classes: whether classes weigh equally in the loss. Otherwise fair scores can all favour the largest.
    device: where to train. The default is the GPU, if there is one.
    cuda_graph: whether a GPU replays each epoch as one CUDA graph, which spares the cost of launching its kernels.
    """

    #: Whether `predict` needs S.
    predicts_with_similarity = False
    #: The arguments that decide the result, apart from the backbone.
    setting_names: tuple[str, ...] = (
        "epochs",
        "seed",
        "hidden_channels",
        "learning_rate",
        "weight_decay",
        "scale_features",
        "balance_classes",
    )
    #: What a fit leaves, apart from tensors. It is saved as it is.
    result_names: tuple[str, ...] = ("fairness_weights", "encoding", "class_names")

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
        balance_classes: bool = True,
        device: devices.Device = None,
        cuda_graph: bool = False,
    ) -> None:
        self.backbone = backbone if isinstance(backbone, Module) else checks.one_of("backbone", backbone, BACKBONES)
        self.epochs = checks.whole_number("epochs", epochs, 1)
        self.seed = checks.whole_number("seed", seed)
        self.hidden_channels = checks.whole_number("hidden_channels", hidden_channels, 1)
        self.learning_rate = checks.non_negative("learning_rate", learning_rate)
        self.weight_decay = checks.non_negative("weight_decay", weight_decay)
        self.scale_features = bool(scale_features)
        self.balance_classes = bool(balance_classes)
        self.device = devices.resolve(device)
        self.cuda_graph = cuda_graph
        self.network: ModuleDict | None = None
        #: For each stage of the fit, the training and validation loss of each epoch: [epochs, 2].
        self.history: dict[str, Tensor] = {}
        #: The weights of the fairness terms that the fit used, whether given or derived.
        self.fairness_weights: dict[str, float] = {}
        #: If the data came from a table, how its columns became features, and the names of its classes.
        self.encoding: dict[str, Any] | None = None
        self.class_names: list[str] | None = None
        self._recipe: Recipe | None = None

    def fit(
        self,
        data: Any,
        sim: Similarity | None = None,
        progress: Progress | None = None,
        checkpoint: PathLike | None = None,
    ) -> Self:
        """Trains on the training nodes, choosing by the validation nodes. S defaults to the graph's cosine.

        `checkpoint` is a folder, from which an interrupted fit goes on to the same result.
        """
        data = with_labels(data)
        _check_similarity(sim, data)
        scaling = FeatureScaling(features(data).shape[1])
        if self.scale_features and isinstance(self.backbone, str):
            scaling.fit(data.x)
        with devices.seeded(self.seed, self.device):
            task = Task(data, Graph.on(self.device, scaling(data.x), data), sim, self.balance_classes)
            backbone = self._new_backbone(data.num_features)
            width = backbone.width(task.graph) if isinstance(backbone, UserBackbone) else self.hidden_channels
            sizes = Sizes(data.num_features, width, task.num_classes)
            network = self._new_network(scaling, backbone, sizes)
            inputs = [*training_inputs(data), *network.state_dict().values(), *(sim.tensors() if sim else ())]
            prefix = run_prefix(checkpoint, [repr(network), self.settings(), self.device.type], inputs)
            cuda_graph = self.cuda_graph and self.device.type == "cuda"
            trainer = Trainer(
                self.learning_rate, self.weight_decay, progress, cuda_graph, prefix, bool(sim and sim.sharded)
            )
            self._train(network, task, trainer)
        self.network, self._sizes, self.history = network.eval(), sizes, trainer.history
        self.encoding, self.class_names = getattr(data, "encoding", None), getattr(data, "class_names", None)
        self._recipe = Recipe() if sim is None else sim.recipe_for(data)
        return self

    def predict(self, data: Any, sim: Similarity | None = None) -> Tensor:
        """Logits on the data's device: [N] for two classes, and otherwise [N, C]."""
        network, home, data = self._fitted(), home_device(data), as_data(data)
        _check_similarity(sim, data)
        if features(data).shape[1] != self._sizes.features:
            raise ValueError(
                f"data.x has {data.num_features} columns, but the model was fitted on {self._sizes.features}"
            )
        if sim is None and self.predicts_with_similarity:
            if self._recipe is None:
                raise ValueError("this model was fitted with an explicit S that it cannot rebuild, so pass sim too")
            sim = self._recipe.build(data)
        graph = Graph.on(self.device, network["scaling"](data.x.to(self.device)), data)
        with torch.no_grad():
            return self._logits(network, graph, sim and sim.to(self.device)).to(home)

    def export(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        """What `fastfair.save` writes: a description that JSON can hold, and tensors."""
        tensors = {f"network.{name}": tensor for name, tensor in self._fitted().state_dict().items()}
        description = {
            "settings": self.settings(),
            "sizes": self._sizes._asdict(),
            "similarity": self._recipe and asdict(self._recipe),
            "stages": list(self.history),
            **{name: getattr(self, name) for name in self.result_names},
        }
        return description, tensors | {f"history.{stage}": losses for stage, losses in self.history.items()}

    @classmethod
    def restore(
        cls, description: dict[str, Any], tensors: dict[str, Tensor], backbone: Module | None, device: devices.Device
    ) -> Self:
        settings = description["settings"]
        model = cls(**settings | {"backbone": settings["backbone"] or backbone}, device=device)
        model._sizes = sizes = Sizes(**description["sizes"])
        with devices.seeded(0, model.device):
            network = model._new_network(FeatureScaling(sizes.features), model._new_backbone(sizes.features), sizes)
        try:
            network.load_state_dict(
                {name[8:]: tensor for name, tensor in tensors.items() if name.startswith("network.")}
            )
        except RuntimeError as error:
            raise ValueError(f"backbone is not like the module that the model was trained on: {error}") from error
        model.network = network.eval()
        model.history = {stage: tensors[f"history.{stage}"] for stage in description["stages"]}
        model._recipe = description["similarity"] and Recipe(**description["similarity"])
        for name in cls.result_names:
            setattr(model, name, description[name])
        return model

    def _fitted(self) -> ModuleDict:
        if self.network is None:
            raise RuntimeError(f"this {type(self).__name__} is not fitted yet: call fit(data) first")
        return self.network

    def settings(self) -> dict[str, Any]:
        """The arguments that decide the result. Your own backbone is None."""
        backbone = self.backbone if isinstance(self.backbone, str) else None
        return {"backbone": backbone} | {name: getattr(self, name) for name in self.setting_names}

    def _new_backbone(self, in_channels: int) -> Backbone:
        if isinstance(self.backbone, str):
            return BACKBONES[self.backbone](in_channels, self.hidden_channels)
        return UserBackbone(copy.deepcopy(self.backbone)).to(self.device)

    def _new_network(self, scaling: FeatureScaling, backbone: Backbone, sizes: Sizes) -> ModuleDict:
        modules = {"scaling": scaling, "predictor": Predictor(backbone, sizes), **self._more_modules(sizes)}
        return ModuleDict(modules).to(self.device)

    def _more_modules(self, sizes: Sizes) -> dict[str, Module]:
        return {}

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
