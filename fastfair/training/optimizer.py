"""Adam on torch's fused kernel. torch.optim's wrapper around it costs more than a whole step on a tiny graph."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor


class Adam:
    def __init__(self, parameters: Iterable[Tensor], rate: float | Tensor, weight_decay: float = 0.0) -> None:
        self.parameters, self.rate, self.weight_decay = list(parameters), rate, weight_decay
        self._means, self._squares = ([torch.zeros_like(x) for x in self.parameters] for _ in range(2))
        self._steps = torch.zeros((), device=self.parameters[0].device)

    def state(self) -> list[Tensor]:
        """The tensors that a checkpoint must hold, apart from the parameters."""
        return [self._steps, *self._means, *self._squares]

    def gradients(self, loss: Tensor) -> Sequence[Tensor]:
        return torch.autograd.grad(loss, self.parameters, materialize_grads=True)

    def minimize(self, loss: Tensor) -> None:
        self.step(self.gradients(loss))

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor]) -> None:
        self._steps += 1
        torch._fused_adam_(
            self.parameters,
            # The kernel walks the memory of each in step.
            [
                g if g.stride() == x.stride() else torch.empty_like(x).copy_(g)
                for g, x in zip(gradients, self.parameters, strict=True)
            ],
            self._means,
            self._squares,
            [],
            [self._steps] * len(self.parameters),
            lr=self.rate,
            beta1=0.9,
            beta2=0.999,
            weight_decay=self.weight_decay,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )
