import torch
from torch import Tensor

from fastfair.ops.group_unfairness import individual_unfairness
from fastfair.similarity import Similarity

_COLUMNS_AT_ONCE = 32


@torch.enable_grad()
def laplacian_times(z: Tensor, sim: Similarity) -> Tensor:
    """LZ. It is half the gradient of IF, so L is never formed."""
    z = z.detach().requires_grad_()
    return torch.autograd.grad(individual_unfairness(z, sim), z)[0] / 2


def laplacian_form(x: Tensor, sim: Similarity) -> Tensor:
    """XᵀLX."""
    return torch.cat([x.T @ laplacian_times(block, sim) for block in x.split(_COLUMNS_AT_ONCE, 1)], 1)
