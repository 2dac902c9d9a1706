"""Adam on torch's fused kernel, and L-BFGS. The class around that kernel costs more than a step on a tiny graph."""

from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor
from torch.optim.adam import adam


class Adam:
    def __init__(self, parameters: Iterable[Tensor], rate: float | Tensor, weight_decay: float = 0.0) -> None:
        self.parameters, self.rate, self.weight_decay = list(parameters), rate, weight_decay
        self._means, self._squares = ([torch.zeros_like(x) for x in self.parameters] for _ in range(2))
        # The CUDA kernel reads these as float32, whatever the default dtype.
        self._steps = [x.new_zeros((), dtype=torch.float32) for x in self.parameters]

    def state(self) -> list[Tensor]:
        """The tensors that a checkpoint must hold, apart from the parameters."""
        return [*self._steps, *self._means, *self._squares]

    def gradients(self, loss: Tensor) -> Sequence[Tensor]:
        return torch.autograd.grad(loss, self.parameters, materialize_grads=True)

    def minimize(self, loss: Tensor) -> None:
        self.step(self.gradients(loss))

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor]) -> None:
        # The kernel reads the memory of each in step.
        pairs = zip(gradients, self.parameters, strict=True)
        gradients = [g if g.stride() == x.stride() else torch.empty_like(x).copy_(g) for g, x in pairs]
        adam(
            self.parameters,
            gradients,
            self._means,
            self._squares,
            [],
            self._steps,
            fused=True,
            lr=self.rate,
            beta1=0.9,
            beta2=0.999,
            weight_decay=self.weight_decay,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )


def minimize(loss: Callable[[Tensor], Tensor], start: Tensor, iterations: int, tolerance: float = 1e-9) -> Tensor:
    """By L-BFGS, for a smooth function of few numbers. It stops once a step gains less than `tolerance`."""
    x = start.detach().clone().requires_grad_()
    optimizer = torch.optim.LBFGS(
        [x], max_iter=iterations, history_size=20, tolerance_change=tolerance, line_search_fn="strong_wolfe"
    )

    def evaluate() -> Tensor:
        value = loss(x)
        (x.grad,) = torch.autograd.grad(value, x)
        return value.detach()

    optimizer.step(evaluate)
    return x.detach()
