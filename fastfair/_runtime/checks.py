"""Checks of arguments, whose errors name the argument and the value."""

import difflib
import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import torch
from torch import Tensor


def whole_number(name: str, value: Any, least: int = 0) -> int:
    if isinstance(value, Tensor) and value.numel() == 1:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, but is {value!r}")
    return int(value)


def non_negative(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not math.isfinite(value) or value < 0:
        raise ValueError(f"{name} must be a finite number that is not negative, but is {value!r}")
    return float(value)


def one_of(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        nearest = difflib.get_close_matches(str(value).lower(), choices, n=1)
        hint = f". Did you mean {nearest[0]!r}?" if nearest else ""
        raise ValueError(f"{name} must be one of {', '.join(choices)}, but is {value!r}{hint}")
    return value


def as_tensor(name: str, value: Any) -> Tensor:
    if isinstance(value, Tensor):
        return value
    try:
        if not hasattr(value, "__array__"):
            # Python's floats are doubles.
            tensor = torch.tensor(value)
            return torch.tensor(value, dtype=torch.float64) if tensor.is_floating_point() else tensor
        # A copy, since torch takes neither a read-only nor a reversed array.
        return torch.from_numpy(value.__array__().copy())
    except (TypeError, ValueError, RuntimeError) as error:
        raise TypeError(f"{name} must be a tensor or an array of numbers, but is {type(value).__name__}") from error


def integers(name: str, value: Any) -> Tensor:
    tensor = as_tensor(name, value)
    if (tensor.is_floating_point() or tensor.is_complex()) and tensor.numel():
        raise TypeError(f"{name} must hold integers, but has dtype {tensor.dtype}")
    return tensor.long()


def require(name: str, tensor: Tensor, valid: Tensor, rule: str) -> None:
    """Names the first element that breaks the rule."""
    if not valid.all():
        place = (~valid).nonzero()[0].tolist()
        raise ValueError(f"{name}{place} is {tensor[tuple(place)].item()}, but {rule}")


def finite(name: str, tensor: Tensor) -> None:
    require(name, tensor, tensor.isfinite(), "it must be finite")


def in_range(name: str, index: Tensor, low: int, high: int) -> None:
    if index.numel() and (index.min() < low or index.max() >= high):
        require(name, index, (index >= low) & (index < high), f"it must be in the range {low} to {high - 1}")


def shaped(name: str, tensor: Tensor, *shapes: tuple[int | str, ...]) -> None:
    """Accepts any of the shapes, in which a string stands for any size."""
    actual = tensor.shape
    for shape in shapes:
        if len(actual) == len(shape):
            for axis, size in enumerate(shape):
                if not isinstance(size, str) and size != actual[axis]:
                    break
            else:
                return
    wanted = " or ".join(f"[{', '.join(map(str, shape))}]" for shape in shapes)
    raise ValueError(f"{name} must have shape {wanted}, but has shape {list(tensor.shape)}")


def constant(name: str, tensor: Tensor) -> None:
    if tensor.requires_grad:
        raise ValueError(f"{name} requires grad, but fastfair gives no gradient for it. Pass {name}.detach().")


def node_numbers(name: str, nodes: Any, num_nodes: int) -> Tensor:
    """Node numbers, from numbers or from a mask of any dtype."""
    nodes = as_tensor(name, nodes)
    if nodes.dim() == 2 and len(nodes) == num_nodes:
        if nodes.shape[1] != 1:
            raise ValueError(f"{name} holds {nodes.shape[1]} splits. Choose one, as in {name} = {name}[:, 0]")
        nodes = nodes[:, 0]
    eager = not torch.compiler.is_compiling()
    # Among more than two nodes, node numbers that are all 0 or 1 would repeat.
    could_be_mask = eager and nodes.shape == (num_nodes,) and (num_nodes > 2 or nodes.dtype != torch.long)
    if nodes.dtype == torch.bool or (could_be_mask and ((nodes == 0) | (nodes == 1)).all()):
        shaped(name, nodes, (num_nodes,))
        return nodes.nonzero()[:, 0]
    nodes = integers(name, nodes)
    shaped(name, nodes, ("n",))
    if eager:
        in_range(name, nodes, 0, num_nodes)
    return nodes


def share(name: str, value: Any) -> float:
    if non_negative(name, value) > 1:
        raise ValueError(f"{name} must be between 0 and 1, but is {value!r}")
    return float(value)


def above(name: str, value: Any, bound: float) -> float:
    if non_negative(name, value) <= bound:
        raise ValueError(f"{name} must be above {bound}, but is {value!r}")
    return float(value)


def dropout(value: Any) -> float:
    if not 0 <= value < 1:
        raise ValueError(f"dropout must be at least 0 and below 1, but is {value}")
    return value
