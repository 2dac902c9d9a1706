"""Brings any PyG `Data`, or OGB data set, to the one checked form that the methods read."""

from collections.abc import Sized
from typing import Any

import torch
from torch import Tensor

from fastfair._runtime import checks
from fastfair.datasets.fields import Fields
from fastfair.datasets.groups import named_degree_groups
from fastfair.datasets.splits import MASKS, as_mask, random_split
from fastfair.groups import Groups
from fastfair.nn.graph import EDGE_FIELDS
from fastfair.nn.scaling import FeatureScaling
from fastfair.similarity import edges
from fastfair.similarity.neighbours import NEIGHBOURS, link_nearest


def as_data(source: Any, link_rows: bool = True) -> Fields:
    """A checked shallow copy on the CPU. With no edges, it is a table, whose rows are linked to their nearest.

    float64 features stay so, until they have been standardised.
    """
    data = unwrapped(source)
    for name in ("adj_t", "adj"):
        if name in data and data.edge_index is None:
            data.edge_index = data.pop(name)
    if data.edge_index is not None:
        data.edge_index, data.edge_weight = edges.as_edges(data.edge_index, data.edge_weight)
    data.update({name: value.detach().cpu() for name, value in data.items() if isinstance(value, Tensor)})
    if data.x is not None:
        x = checks.as_tensor("data.x", data.x).to_dense()
        checks.shaped("data.x", x, ("N", "D"))
        checks.finite("data.x", x)
        wide = x.dtype in (torch.float64, torch.int64, torch.int32)
        data.x, data.num_nodes = x.double() if wide else x.to(torch.get_default_dtype()), len(x)
    elif "num_nodes" not in data and data.y is not None:
        data.num_nodes = len(data.y)
    if data.edge_index is not None:
        data.num_nodes = data.get("num_nodes", 1 + int(data.edge_index.max()) if data.edge_index.numel() else 0)
        data.edge_index = edges.check_edge_index(data.edge_index, data.num_nodes)
    elif data.x is not None and data.x.shape[1]:
        data.linked_to_nearest = True
        x = FeatureScaling(data.x.shape[1]).fit(data.x, every_column=True)(data.x) if link_rows else data.x
        data.edge_index = link_nearest(x, NEIGHBOURS if link_rows else 0)
    return data


def is_table(data: Fields) -> bool:
    """Whether the edges were not given, but link each row to its nearest."""
    return "linked_to_nearest" in data or (data.get("encoding") or {}).get("neighbours") is not None


def with_labels(source: Any, regression: bool | None = False) -> Fields:
    """As `as_data`, with y and the three masks. Data with no masks gets a fixed random split."""
    data = as_data(source)
    if data.y is None:
        raise ValueError("data has no labels: set data.y")
    data.y = labels(data.y, data.num_nodes, regression)
    if not any(name in data for name in MASKS):
        data.update(random_split(is_labelled(data.y), seed=0))
    for name in MASKS:
        nodes = checks.node_numbers(f"data.{name}", getattr(data, name, []), data.num_nodes)
        data[name] = as_mask(nodes, data.num_nodes)
    return data


def find_groups(data: Fields) -> Groups | None:
    """`data.group`, or else `data.sens`, as the field's loaders call it."""
    values = next((data[name] for name in ("group", "sens") if name in data), None)
    if isinstance(values, str) and values == "degree":
        index, names = named_degree_groups(data.edge_index, data.num_nodes)
        return Groups.of(index, data.num_nodes, names)
    return None if values is None else Groups.of(values, data.num_nodes, getattr(data, "group_names", None))


def required(groups: Groups | None) -> Groups:
    if groups is None:
        raise ValueError(
            "data has no groups: set data.group to each node's group. To group by degree: "
            "data.group = ff.datasets.degree_groups(data.edge_index, data.num_nodes)"
        )
    return groups


def home_device(source: Any) -> torch.device:
    """Where the caller keeps the data, and so expects the results."""
    return source.x.device if isinstance(getattr(source, "x", None), Tensor) else torch.device("cpu")


def training_inputs(data: Fields) -> list[Tensor]:
    """All that training may read."""
    weights = [data[name] for name in EDGE_FIELDS if isinstance(data.get(name), Tensor)]
    known, groups = data.y[data.train_mask | data.val_mask], find_groups(data)
    return [
        data.x,
        data.edge_index,
        *weights,
        *([groups.index] if groups else []),
        data.train_mask,
        data.val_mask,
        known,
    ]


def features(data: Fields) -> Tensor:
    if data.x is None or data.x.shape[1] == 0:
        raise ValueError("data has no features: set data.x")
    return data.x


def is_labelled(y: Tensor) -> Tensor:
    return ~y.isnan() if y.is_floating_point() else y >= 0


def labelled_nodes(data: Fields, name: str, required: bool = True) -> Tensor:
    nodes = (data[name] & is_labelled(data.y)).nonzero()[:, 0]
    if required and not len(nodes):
        raise ValueError(f"data.{name} selects no labelled node")
    return nodes


def count_classes(data: Fields) -> int:
    """Found from the names of the classes, or else from the training and validation labels alone."""
    train = data.y[labelled_nodes(data, "train_mask")]
    if train.min() == train.max():
        raise ValueError(f"every training node has the label {int(train[0])}, but at least two classes are needed")
    return max(int(data.y[data.train_mask | data.val_mask].max()) + 1, len(data.get("class_names") or ()))


def unwrapped(source: Any) -> Fields:
    if isinstance(source, Fields):
        return Fields(source)
    if hasattr(source, "to_dict") and hasattr(source, "is_undirected") and not hasattr(source, "node_types"):
        return Fields(source.to_dict())
    if isinstance(source, Sized) and hasattr(source, "__getitem__") and len(source) == 1:
        graph = source[0]
        if isinstance(graph, tuple) and isinstance(graph[0], dict):
            parts, y = graph
            graph = Fields(x=parts["node_feat"], edge_index=parts["edge_index"], y=y, num_nodes=parts["num_nodes"])
        if hasattr(graph, "edge_index"):
            data = unwrapped(graph)
            if hasattr(source, "get_idx_split"):
                split = source.get_idx_split()
                data.update(zip(MASKS, (split["train"], split["valid"], split["test"]), strict=True))
            return data
    raise TypeError(f"data must be a PyG Data, or a data set of one graph, but is {type(source).__name__}")


def labels(y: Any, num_nodes: int, regression: bool | None = False) -> Tensor:
    """Classes as integers, with −1 for unlabelled; or values as float64, with NaN. None leaves it to the labels."""
    y = checks.as_tensor("data.y", y)
    checks.shaped("data.y", y, (num_nodes,), (num_nodes, 1))
    y = y.reshape(num_nodes)
    if regression or (regression is None and y.is_floating_point() and (y.nan_to_num() % 1).any()):
        checks.require("data.y", y, ~y.isinf(), "a value must be finite")
        return y.double()
    if y.is_floating_point():
        y = torch.where(y.isnan(), -1, y)
        checks.require("data.y", y, y.isfinite() & (y == y.round()), "a label must be a whole number")
    checks.in_range("data.y", y.long(), -1, max(num_nodes, 2**16))
    return y.long()
