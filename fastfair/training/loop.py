"""The training loop of every classifier."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor

#: Gives the loss to minimise, and the validation loss of the same parameters.
Objective = Callable[[], tuple[Tensor, Tensor]]
#: Is told the stage's name, the epochs done and the epochs in all.
Progress = Callable[[str, int, int], None]

# Reading a loss makes the host wait for a GPU, so the losses are read only this often.
_EPOCHS_BETWEEN_READS = 50


@dataclass
class Trainer:
    """Runs the stages of one fit with Adam."""

    learning_rate: float
    weight_decay: float
    progress: Progress | None = None
    cuda_graph: bool = False
    #: For each stage, the training and validation loss of each epoch: [epochs, 2].
    history: dict[str, Tensor] = field(default_factory=dict)

    def run(
        self, stage: str, network: torch.nn.Module, objective: Objective, epochs: int, keep_from: int | None
    ) -> None:
        """Leaves `network` at its lowest validation loss from epoch `keep_from` on, or at its last if that is None."""
        state = Stage(network, objective, epochs, keep_from, self.learning_rate, self.weight_decay)
        for start in range(0, epochs, _EPOCHS_BETWEEN_READS):
            stop = min(start + _EPOCHS_BETWEEN_READS, epochs)
            if self.cuda_graph and start and state.graph is None:
                state.capture()
            for _ in range(start, stop):
                state.graph.replay() if state.graph else state.run_epoch()
            _check_finite(stage, state.losses[start:stop], start)
            if self.progress:
                self.progress(stage, stop, epochs)
        state.finish()
        self.history[stage] = state.losses.cpu()


class Stage:
    """The state of one stage. All of it is on the device, so that an epoch never waits for the host."""

    def __init__(
        self,
        network: torch.nn.Module,
        objective: Objective,
        epochs: int,
        keep_from: int | None,
        learning_rate: float,
        weight_decay: float,
    ) -> None:
        self.network, self.objective, self.keep_from = network.train(), objective, keep_from
        parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
        device = parameters[0].device
        self.optimizer = torch.optim.Adam(
            parameters, learning_rate, weight_decay=weight_decay, fused=True, capturable=device.type == "cuda"
        )
        self.current = [tensor.detach() for tensor in (*parameters, *network.buffers())]
        self.best = [tensor.clone() for tensor in self.current]
        self.lowest = torch.full((), torch.inf, device=device)
        self.epoch = torch.zeros(1, dtype=torch.long, device=device)
        self.losses = torch.zeros(epochs, 2, device=device)
        self.graph: torch.cuda.CUDAGraph | None = None

    def capture(self) -> None:
        """Records an epoch as a CUDA graph, without running it. Earlier epochs must have filled all caches."""
        self.graph = torch.cuda.CUDAGraph()
        self.optimizer.zero_grad()
        with torch.cuda.device(self.epoch.device), torch.cuda.graph(self.graph):
            self.run_epoch()

    def run_epoch(self) -> None:
        self.optimizer.zero_grad()
        loss, validation = self.objective()
        loss.backward()
        with torch.no_grad():
            self.losses.index_copy_(0, self.epoch, torch.stack([loss, validation]).float()[None])
            if self.keep_from is not None:
                better = (validation < self.lowest) & (self.epoch[0] >= self.keep_from)
                for now, kept in zip((validation.float(), *self.current), (self.lowest, *self.best), strict=True):
                    torch.where(better, now, kept, out=kept)
            self.epoch += 1
        self.optimizer.step()

    def finish(self) -> None:
        if self.keep_from is not None:
            torch._foreach_copy_(self.current, self.best)
        self.network.eval().zero_grad()


def _check_finite(stage: str, losses: Tensor, first_epoch: int) -> None:
    broken = (~losses.isfinite().all(1)).nonzero()
    if len(broken):
        raise FloatingPointError(
            f"the loss became non-finite at epoch {first_epoch + int(broken[0]) + 1} of the {stage} stage. "
            "Scale the features, or lower the learning rate or the fairness weights."
        )
