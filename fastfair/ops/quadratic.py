"""Derivatives of every order for the unfairness ops, from their own kernels.

Each op is a quadratic form of the differences between rows of z, given as two kernels:

    forward(z, *structure) -> (value, *kept)        backward(grad, z, *kept, *structure) -> grad_z
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


def register_quadratic(forward: Any, backward: Any) -> None:
    kept_count = len(forward.registered._schema.returns) - 1

    def outputs(result: Any) -> tuple[Tensor, ...]:
        return result if kept_count else (result,)

    def save(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        kept = outputs(output)[1:]
        ctx.mark_non_differentiable(*kept)
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(inputs[0], *kept)
        ctx.structure = inputs[1:]

    def gradient(ctx: Any, grad: Tensor | None, *_: None) -> tuple[Tensor | None, ...]:
        grad_z = None if grad is None else backward(grad, *ctx.saved_tensors, *ctx.structure)
        return grad_z, *[None] * len(ctx.structure)

    def save_backward(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.save_for_backward(*inputs[:2])
        ctx.structure = inputs[2 + kept_count :]

    def second_gradient(ctx: Any, direction: Tensor) -> tuple[Tensor | None, ...]:
        grad, z = ctx.saved_tensors
        by_grad = by_z = None
        if ctx.needs_input_grad[0]:
            wide = [x.double() if isinstance(x, Tensor) and x.is_floating_point() else x for x in ctx.structure]
            by_grad = _derivative_along(lambda x: outputs(forward(x, *wide))[0], z, direction)
        if ctx.needs_input_grad[1]:
            # The gradient is a symmetric linear map of z.
            kept = forward(direction.detach(), *ctx.structure)[1:] if kept_count else ()
            by_z = backward(grad, direction, *kept, *ctx.structure)
        return by_grad, by_z, *[None] * (kept_count + len(ctx.structure))

    forward.differentiate(gradient, save, 1)
    backward.differentiate(second_gradient, save_backward, 2 + kept_count)


def allocate_gradient(grad: Tensor, z: Tensor, *_: Any) -> Tensor:
    return z.new_empty(z.shape)


def _derivative_along(quadratic: Callable[[Tensor], Tensor], z: Tensor, direction: Tensor) -> Tensor:
    """A central difference, which is exact for a quadratic.

    It is taken in float64, with a step that matches the spread of z, so that nothing cancels.
    """
    centred, step = (x.double() - x.double()[:1] for x in (z, direction))
    sizes = torch.stack([centred.detach().norm(), step.detach().norm()])
    sizes = sizes.where(sizes > 0, 1)
    centred, step = centred / sizes[0], step / sizes[1]
    return ((quadratic(centred + step) - quadratic(centred - step)) * (sizes.prod() / 2)).to(z.dtype)
