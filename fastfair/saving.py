"""Saves and loads condensed graphs and fitted models. docs/files.md gives the format."""

from typing import Any

from torch import Tensor
from torch.nn import Module

from fastfair import __version__
from fastfair._runtime import archive, devices
from fastfair._runtime.files import PathLike
from fastfair.datasets.fields import Fields
from fastfair.methods import METHODS
from fastfair.methods.classifier import Classifier
from fastfair.methods.migration import from_version_1


def save(model_or_graph: Any, path: PathLike) -> None:
    """Writes a safetensors file, which appears whole or not at all.

    Args:
        model_or_graph: A fitted model, or a PyG `Data`.
        path: The file.

    Example:
        >>> ff.save(ff.datasets.synthetic(50), "graph.safetensors")
    """
    if isinstance(model_or_graph, Classifier):
        method = next((name for name, kind in METHODS.items() if type(model_or_graph) is kind), None)
        if method is None:
            raise TypeError(f"{type(model_or_graph).__name__} has no name to be loaded by. Declare it with name=...")
        description, tensors = model_or_graph._export()
        description |= {"kind": "model", "method": method}
    elif hasattr(model_or_graph, "edge_index") and hasattr(model_or_graph, "to_dict"):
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
    """Reads what `save` wrote, in this release or any earlier one. It runs no code from the file.

    Args:
        path: The file.
        backbone: A module like your own backbone, if the model was trained on one.
        device: Where a model runs, or a graph is put.

    Example:
        >>> ff.save(ff.datasets.synthetic(50), "graph.safetensors")
        >>> ff.load("graph.safetensors").num_nodes
        50
    """
    description, tensors = archive.read(path)
    if description["kind"] == "graph":
        graph = Fields(**tensors, **description["fields"]).to_data()
        return graph if device is None else graph.to(devices.resolve(device))
    if description["kind"] != "model":
        raise ValueError(f"{path} is a {description['kind']}, not a model or a graph")
    if description["method"] not in METHODS:
        raise ValueError(
            f"{path} holds the method {description['method']!r}, which is not registered. Import it, or upgrade."
        )
    if description["settings"]["backbone"] is None and backbone is None:
        raise ValueError(f"{path} was trained on your own module, so pass one like it: load(path, backbone=module)")
    if description["format_version"] == 1:
        description, tensors = from_version_1(description, tensors)
    return METHODS[description["method"]]._restore(description, tensors, backbone, device)
