from collections.abc import Callable

import torch
from torch import Tensor


def minimize(loss: Callable[[Tensor], Tensor], start: Tensor, iterations: int) -> Tensor:
    """By L-BFGS, which needs few steps on these small, smooth problems."""
    x = start.detach().clone().requires_grad_()
    optimizer = torch.optim.LBFGS([x], max_iter=iterations, history_size=8, line_search_fn="strong_wolfe")

    def evaluate() -> Tensor:
        value = loss(x)
        (x.grad,) = torch.autograd.grad(value, x)
        return value.detach()

    optimizer.step(evaluate)
    return x.detach()
