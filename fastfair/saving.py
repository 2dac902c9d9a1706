"""Saves and loads condensed graphs and fitted models. docs/files.md gives the format."""

from typing import Any

from torch import Tensor
from torch.nn import Module
from torch_geometric.data import Data

from fastfair import __version__
from fastfair._runtime import archive, devices
from fastfair._runtime.files import PathLike
from fastfair.methods import METHODS
from fastfair.methods.classifier import Classifier


def save(model_or_graph: Classifier | Data, path: PathLike) -> None:
    """Writes a fitted model, or a PyG `Data`. The file appears whole or not at all."""
    if isinstance(model_or_graph, Classifier):
        method = next((name for name, kind in METHODS.items() if type(model_or_graph) is kind), None)
        if method is None:
            raise TypeError(f"only fastfair's own methods can be saved, not {type(model_or_graph).__name__}")
        description, tensors = model_or_graph.export()
        description |= {"kind": "model", "method": method}
    elif isinstance(model_or_graph, Data):
        fields = model_or_graph.to_dict()
        tensors = {name: value for name, value in fields.items() if isinstance(value, Tensor)}
        description = {
            "kind": "graph",
            "fields": {name: value for name, value in fields.items() if name not in tensors},
        }
    else:
        raise TypeError(
            f"save takes a fitted model or a PyG Data, and then a path, not {type(model_or_graph).__name__}"
        )
    archive.write(path, description | {"fastfair": __version__}, tensors)


def load(path: PathLike, backbone: Module | None = None, device: devices.Device = None) -> Any:
    """Reads what `save` wrote. It runs no code from the file, so your own backbone must be given again."""
    description, tensors = archive.read(path)
    if description["kind"] == "graph":
        graph = Data(**tensors, **description["fields"])
        return graph if device is None else graph.to(devices.resolve(device))
    if description["kind"] != "model":
        raise ValueError(f"{path} is a {description['kind']}, not a model or a graph")
    if description["method"] not in METHODS:
        raise ValueError(f"{path} holds the method {description['method']!r}, which this fastfair lacks. Upgrade it.")
    if description["settings"]["backbone"] is None and backbone is None:
        raise ValueError(f"{path} was trained on your own module, so pass one like it: load(path, backbone=module)")
    return METHODS[description["method"]].restore(description, tensors, backbone, device)
