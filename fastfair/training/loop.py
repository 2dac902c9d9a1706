"""The training loop of every classifier."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor

from fastfair._runtime import distributed
from fastfair.training.checkpoint import Checkpoint
from fastfair.training.optimizer import Adam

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
    checkpoint_prefix: str | None = None
    #: Whether all ranks of torch.distributed train this one model.
    shared: bool = False
    #: Whether the rate falls towards 0 over the last third of a stage.
    cools: bool = False
    #: For each stage, the training and validation loss of each epoch: [epochs, 2].
    history: dict[str, Tensor] = field(default_factory=dict)

    def run(
        self, name: str, network: torch.nn.Module, objective: Objective, epochs: int, keep_from: int | None
    ) -> None:
        """Leaves `network` at its lowest validation loss from epoch `keep_from` on, or at its last if that is None."""
        parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
        optimizer, rates = Adam(parameters, self.learning_rate, self.weight_decay), None
        if self.cools:
            rates = self.learning_rate * torch.linspace(3, 0.02, epochs, device=parameters[0].device).clamp_max(1)
        stage = Stage(network.train(), optimizer, objective, epochs, keep_from, rates, self.shared)
        checkpoint = Checkpoint(self.checkpoint_prefix, name, stage.state(), self.shared)
        first, run_epoch = checkpoint.restore(), stage.run_epoch
        for start in range(first, epochs, _EPOCHS_BETWEEN_READS):
            stop = min(start + _EPOCHS_BETWEEN_READS, epochs)
            if self.cuda_graph and start == first + _EPOCHS_BETWEEN_READS:
                run_epoch = stage.captured()
            for _ in range(start, stop):
                run_epoch()
            _check_finite(name, stage.losses[start:stop], start)
            checkpoint.reached(stop, epochs)
            if self.progress:
                self.progress(name, stop, epochs)
        if keep_from is not None:
            torch._foreach_copy_(stage.current, stage.best)
        network.eval()
        self.history[name] = stage.losses.cpu()


class Stage:
    """The state of one stage. All of it is on the device, so that an epoch never waits for the host."""

    def __init__(
        self,
        network: torch.nn.Module,
        optimizer: Adam,
        objective: Objective,
        epochs: int,
        keep_from: int | None,
        rates: Tensor | None,
        shared: bool,
    ) -> None:
        self.optimizer, self.objective, self.keep_from = optimizer, objective, keep_from
        self.current = [tensor.detach() for tensor in (*optimizer.parameters, *network.buffers())]
        self.best = [tensor.clone() for tensor in self.current]
        device = self.current[0].device
        self.lowest = torch.full((), torch.inf, device=device)
        self.epoch = torch.zeros(1, dtype=torch.long, device=device)
        self.losses = torch.zeros(epochs, 2, device=device)
        self.rates, self.shared = rates, shared

    def state(self) -> list[Tensor]:
        return [*self.current, *self.best, self.lowest, self.epoch, self.losses, *self.optimizer.state()]

    def captured(self) -> Callable[[], None]:
        """Records an epoch as a CUDA graph, without running it. Earlier epochs must have filled all caches."""
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.device(self.epoch.device), torch.cuda.graph(graph):
            self.run_epoch()
        return graph.replay

    def run_epoch(self) -> None:
        loss, validation = self.objective()
        gradients = self.optimizer.gradients(loss)
        if self.shared:
            # All ranks agree to rounding. Agreeing exactly keeps unlike machines from drifting apart.
            totals = distributed.summed([loss, validation, *gradients])
            loss, validation, *gradients = (total / distributed.ranks() for total in totals)
        with torch.no_grad():
            self.losses.index_copy_(0, self.epoch, torch.stack([loss, validation]).to(self.losses)[None])
            if self.keep_from is not None:
                better = (validation < self.lowest) & (self.epoch[0] >= self.keep_from)
                for now, kept in zip(
                    (validation.to(self.lowest), *self.current), (self.lowest, *self.best), strict=True
                ):
                    torch.where(better, now, kept, out=kept)
            if self.rates is not None:
                self.optimizer.rate = self.rates.index_select(0, self.epoch)[0].float()
            self.epoch += 1
        self.optimizer.step(gradients)


def _check_finite(stage: str, losses: Tensor, first_epoch: int) -> None:
    broken = (~losses.isfinite().all(1)).nonzero()
    if len(broken):
        raise FloatingPointError(
            f"the loss became non-finite at epoch {first_epoch + int(broken[0]) + 1} of the {stage} stage. "
            "Scale the features, or lower the learning rate or the fairness weights."
        )
