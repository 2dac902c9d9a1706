"""Second derivatives of the unfairness ops, from their own kernels."""

from collections.abc import Callable

import torch
from torch import Tensor


def derivative_along(quadratic: Callable[[Tensor], Tensor], z: Tensor, direction: Tensor) -> Tensor:
    """The derivative at z, along `direction`, of a quadratic form of the differences between rows.

    A central difference is exact for a quadratic. It is taken in float64, with a step that matches the spreads of
    the two, so that nothing cancels.
    """
    centred, step = (x.double() - x.double()[:1] for x in (z, direction))
    sizes = torch.stack([centred.detach().norm(), step.detach().norm()])
    sizes = sizes.where(sizes > 0, 1)
    centred, step = centred / sizes[0], step / sizes[1]
    return ((quadratic(centred + step) - quadratic(centred - step)) * (sizes.prod() / 2)).to(z.dtype)


def in_float64(tensors: tuple[Tensor, ...]) -> list[Tensor]:
    return [tensor.double() if tensor.is_floating_point() else tensor for tensor in tensors]
