"""Brings any PyG `Data`, or OGB data set, to the one checked form that the methods read."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data

from fastfair._runtime import checks
from fastfair.datasets.groups import named_degree_groups
from fastfair.datasets.splits import MASKS, as_mask, random_split
from fastfair.ops.group_unfairness import group_tensor
from fastfair.similarity import edges


def as_data(source: Any) -> Data:
    """A shallow copy on the CPU, with its features and edges checked."""
    data = _unwrap(source)
    data.update({name: value.cpu() for name, value in data.items() if isinstance(value, Tensor)})
    if data.x is not None:
        x = checks.as_tensor("data.x", data.x).detach().to_dense()
        checks.shaped("data.x", x, ("N", "D"))
        checks.finite("data.x", x)
        data.x = x.to(torch.get_default_dtype())
        data.num_nodes = len(x)
    elif "num_nodes" not in data and data.y is not None:
        data.num_nodes = len(data.y)
    if data.edge_index is None:
        raise ValueError("data has no edge_index")
    data.edge_index = edges.check_edge_index(data.edge_index, data.num_nodes)
    return data


def with_labels(source: Any) -> Data:
    """As `as_data`, with y (−1 for unlabelled), group and the three masks.

    Data with no masks gets a split drawn with a fixed seed, and data with no groups gets three by degree.
    """
    data = as_data(source)
    if data.y is None:
        raise ValueError("data has no labels: set data.y")
    data.y = _labels(data.y, data.num_nodes)
    if not any(name in data for name in MASKS):
        data.update(random_split(data.y >= 0, seed=0))
    for name in MASKS:
        data[name] = _mask(f"data.{name}", getattr(data, name, []), data.num_nodes)
    if "group" not in data:
        data.group, data.group_names = named_degree_groups(data.edge_index, data.num_nodes)
    data.group = group_tensor(data.group, data.num_nodes)
    return data


def home_device(source: Any) -> torch.device:
    """Where the caller keeps the data, and so expects the results."""
    return source.x.device if isinstance(source, Data) and isinstance(source.x, Tensor) else torch.device("cpu")


def training_inputs(data: Data) -> list[Tensor]:
    """All that training may read."""
    weights = [] if data.edge_weight is None else [data.edge_weight]
    labels = data.y[data.train_mask | data.val_mask]
    return [data.x, data.edge_index, *weights, data.group, data.train_mask, data.val_mask, labels]


def features(data: Data) -> Tensor:
    if data.x is None or data.x.shape[1] == 0:
        raise ValueError("data has no features: set data.x")
    return data.x


def labelled_nodes(data: Data, name: str) -> Tensor:
    nodes = (data[name] & (data.y >= 0)).nonzero()[:, 0]
    if not len(nodes):
        raise ValueError(f"data.{name} selects no labelled node")
    return nodes


def count_classes(data: Data) -> int:
    """Found from the training and validation labels alone."""
    train = data.y[labelled_nodes(data, "train_mask")]
    if train.min() == train.max():
        raise ValueError(f"every training node has the label {int(train[0])}, but at least two classes are needed")
    return int(data.y[data.train_mask | data.val_mask].max()) + 1


def _unwrap(source: Any) -> Data:
    if isinstance(source, Data):
        return Data(**source.to_dict())
    if hasattr(source, "__getitem__") and hasattr(source, "__len__") and len(source) == 1:
        graph = source[0]
        if isinstance(graph, tuple) and isinstance(graph[0], dict):
            parts, labels = graph
            graph = Data(x=parts["node_feat"], edge_index=parts["edge_index"], y=labels, num_nodes=parts["num_nodes"])
        if isinstance(graph, Data):
            data = _unwrap(graph)
            if hasattr(source, "get_idx_split"):
                split = source.get_idx_split()
                data.update(dict(zip(MASKS, (split["train"], split["valid"], split["test"]), strict=True)))
            return data
    raise TypeError(f"data must be a PyG Data, or a data set of one graph, but is {type(source).__name__}")


def _labels(y: Any, num_nodes: int) -> Tensor:
    y = checks.as_tensor("data.y", y)
    checks.shaped("data.y", y, (num_nodes,), (num_nodes, 1))
    y = y.reshape(num_nodes)
    if y.is_floating_point():
        y = torch.where(y.isnan(), -1, y)
        checks.require("data.y", y, y.isfinite() & (y == y.round()), "a label must be a whole number")
    checks.in_range("data.y", y.long(), -1, max(num_nodes, 2**16))
    return y.long()


def _mask(name: str, nodes: Any, num_nodes: int) -> Tensor:
    nodes = checks.as_tensor(name, nodes)
    if nodes.dim() == 2 and nodes.dtype == torch.bool:
        # Some PyG data sets hold several splits side by side.
        nodes = nodes[:, 0]
    if nodes.shape == (num_nodes,) and ((nodes == 0) | (nodes == 1)).all():
        return nodes.bool()
    return as_mask(checks.node_numbers(name, nodes, num_nodes), num_nodes)
