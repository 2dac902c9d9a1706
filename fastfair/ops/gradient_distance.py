from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from fastfair import reference
from fastfair._runtime import checks, native
from fastfair.ops.inputs import check_floats, has_kernels

_MOST_LAYERS = 64
_INPUTS = "Tensor[] own, Tensor[] other, Tensor? class_weight, bool cosine"


def gradient_distance(
    synthetic: Sequence[Tensor | None],
    real: Sequence[Tensor | None],
    class_weight: Tensor | None = None,
    metric: str = "cosine",
) -> Tensor:
    """The gradient-matching distance of GCond (Jin et al., ICLR 2022), over all layers and classes at once.

        Σ_classes weight · Σ_layers Σ_output units  1 − u·v / (‖u‖‖v‖ + 1e-6)

    Args:
        synthetic: What `torch.autograd.grad` returns, laid out `[out, in, ...]` as `torch.nn.Linear`'s are.
        real: The same. A pair of Nones is skipped.
        class_weight: `[C]`. With it, each gradient has a leading class axis.
        metric: "cosine", which skips biases, or "squared", which sums (u − v)² and includes them.

    Example:
        >>> ff.ops.gradient_distance([torch.eye(2)], [torch.eye(2).flip(0)]).item()
        2.0
    """
    cosine = checks.one_of("metric", metric, ("cosine", "squared")) == "cosine"
    own, other = _matched_layers(synthetic, real, class_weight, cosine)
    if not has_kernels(own[0].device) or (class_weight is not None and class_weight.requires_grad):
        return reference.gradient_distance(own, other, class_weight, metric)
    dtypes = {x.dtype for x in own + other}
    dtype = torch.float64 if torch.float64 in dtypes else torch.float32
    if dtypes != {dtype}:
        own, other = [x.to(dtype) for x in own], [x.to(dtype) for x in other]
    weight = class_weight if class_weight is None or class_weight.dtype == dtype else class_weight.to(dtype)
    total = _Distance.apply(weight, cosine, *own[:_MOST_LAYERS], *other[:_MOST_LAYERS])
    if len(own) > _MOST_LAYERS:
        return total + gradient_distance(own[_MOST_LAYERS:], other[_MOST_LAYERS:], weight, metric)
    return total


def _matched_layers(synthetic: Any, real: Any, class_weight: Any, cosine: bool) -> tuple[list[Tensor], list[Tensor]]:
    if isinstance(synthetic, Tensor) or isinstance(real, Tensor):
        raise TypeError("synthetic and real must be lists of gradients, one for each parameter, but one is a tensor")
    if len(synthetic) != len(real):
        raise ValueError(f"synthetic has {len(synthetic)} gradients, but real has {len(real)}")
    if class_weight is not None and (not isinstance(class_weight, Tensor) or class_weight.dim() != 1):
        raise ValueError(f"class_weight must be a tensor of shape [C], but is {class_weight!r}")
    own: list[Tensor] = []
    other: list[Tensor] = []
    for place, (u, v) in enumerate(zip(synthetic, real, strict=True)):
        if u is None and v is None:
            continue
        check_floats(f"synthetic[{place}]", u)
        check_floats(f"real[{place}]", v)
        if u.shape != v.shape:
            raise ValueError(f"synthetic[{place}] has shape {list(u.shape)}, but real[{place}] has {list(v.shape)}")
        device = class_weight.device if class_weight is not None else (own[0] if own else u).device
        if not u.device == v.device == device:
            raise ValueError(
                f"synthetic[{place}] is on device {u.device} and real[{place}] on {v.device}, not {device}"
            )
        if class_weight is not None and u.shape[:1] != class_weight.shape:
            classes = len(class_weight)
            raise ValueError(f"synthetic[{place}] has shape {list(u.shape)}, but class_weight has {classes} classes")
        if not cosine or u.dim() > 1 + (class_weight is not None):
            own.append(u)
            other.append(v)
    if not own:
        raise ValueError('there is nothing to compare: the lists hold only Nones, or biases, which "cosine" skips')
    return own, other


def _allocate(own: list[Tensor], other: list[Tensor], class_weight: Tensor | None, _: bool) -> tuple[Tensor, Tensor]:
    axis, classes = (0, 1) if class_weight is None else (1, class_weight.shape[0])
    rows = classes * sum(x.shape[axis] if x.dim() > axis + 1 else 1 for x in own)
    return own[0].new_empty(()), own[0].new_empty(rows, 4)


@native.define(f"gradient_distance({_INPUTS}) -> (Tensor, Tensor)", _allocate)
def _forward(outputs: tuple[Tensor, Tensor], own: list[Tensor], other: list[Tensor], *settings: Any) -> None:
    native.launch("gradient_distance", *outputs, tuple(own), tuple(other), *settings, False, None)


@native.define(
    f"gradient_distance_backward(Tensor grad, Tensor terms, {_INPUTS}, bool swapped) -> Tensor[]",
    lambda grad, terms, own, *_: [x.new_empty(x.shape) for x in own],
)
def _backward(
    grads: list[Tensor], grad: Tensor, terms: Tensor, own: list[Tensor], other: list[Tensor], *settings: Any
) -> None:
    native.launch("gradient_distance_backward", grad, terms, tuple(own), tuple(other), *settings, tuple(grads))


class _Distance(torch.autograd.Function):
    """Registering the derivative with the op would cost more than the kernels do on a small model."""

    @staticmethod
    def forward(ctx: Any, class_weight: Tensor | None, cosine: bool, *layers: Tensor) -> Tensor:
        half = len(layers) // 2
        own, other, ctx.ready = list(layers[:half]), list(layers[half:]), None
        if any(ctx.needs_input_grad[2 : 2 + half]) and native.is_eager(own[0]) and native.has_shortcuts(own[0].device):
            # While each row is in the cache, its gradient costs little more.
            (total, terms), ctx.ready = _allocate(own, other, class_weight, cosine), [x.new_empty(x.shape) for x in own]
            arguments = layers[:half], layers[half:], class_weight, cosine, False, tuple(ctx.ready)
            native.launch("gradient_distance", total, terms, *arguments)
        else:
            total, terms = _forward(own, other, class_weight, cosine)
        ctx.save_for_backward(class_weight, terms, *layers)
        ctx.cosine = cosine
        return total

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        class_weight, terms, *layers = ctx.saved_tensors
        half, needed = len(layers) // 2, ctx.needs_input_grad[2:]
        sides = layers[:half], layers[half:]
        if torch.is_grad_enabled():
            # A second derivative may follow, and gradients are small enough for the plain formula.
            metric = "cosine" if ctx.cosine else "squared"
            by_layer = torch.func.grad(reference.gradient_distance, (0, 1))(*sides, class_weight, metric)
            return None, None, *[grad * x for side in by_layer for x in side]
        grads: list[Tensor | None] = []
        if ctx.ready is not None:
            grads, ctx.ready = ctx.ready if grad.item() == 1 else [x.mul_(grad) for x in ctx.ready], None
        for side in range(len(grads) // half, 2):
            wanted = any(needed[side * half : (side + 1) * half])
            arguments = sides[side], sides[1 - side], class_weight, ctx.cosine, side == 1
            grads += _backward(grad, terms, *arguments) if wanted else [None] * half
        return None, None, *grads
