from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from fastfair._runtime import checks
from fastfair.groups import require_two_groups
from fastfair.methods.classifier import Classifier
from fastfair.metrics.scores import log_probabilities
from fastfair.nn.parity import group_rates, membership, widest_gap
from fastfair.training.loop import Trainer, validated
from fastfair.training.task import Task


@dataclass(eq=False, repr=False)
class FairGB(Classifier, name="fairgb"):
    """Group fairness by rebalancing (Li et al., KDD 2024).

    Each epoch mixes every training node with a counterexample, of its class but another group or of its group but
    another class. Each (class, group) is then weighted by the inverse of its share in the gradient. The authors
    mix features and sample the two neighbourhoods. Here the embeddings are mixed, which for a linear layer is the
    expectation of that.

    Args:
        eta: How often the counterexample is of another class.
        {common}

    Example:
        >>> data = ff.datasets.synthetic(200)
        >>> ff.FairGB(epochs=20).fit(data).predict(data).shape
        torch.Size([200])
    """

    backbone: str | Module = "gcn"
    eta: float = 0.5
    epochs: int = 3000
    seed: int = 0

    def _train(self, network: Any, task: Task, trainer: Trainer) -> None:
        eta, predictor, groups = checks.share("eta", self.eta), network.predictor, len(task.groups)
        group, y = task.groups.index[task.train], task.train_labels
        require_two_groups(group, "training nodes", "FairGB needs two")
        # Nodes of unknown group are one more group.
        cells, cell, sizes = (y * (groups + 1) + group + 1).unique(return_inverse=True, return_counts=True)
        same_class, same_group = (x[:, None] == x for x in (cells // (groups + 1), cells % (groups + 1)))
        options = [(same_group & ~same_class, eta), (same_class & ~same_group, 1 - eta)]
        chances: Any = sum(share * kind / kind.sum(1, keepdim=True).clamp_min(1) for kind, share in options) + 1e-9
        limits = (chances.cumsum(1) / chances.sum(1, keepdim=True))[cell, :-1]
        order, starts, member = (
            cell.argsort(stable=True),
            sizes.cumsum(0) - sizes,
            membership(cell, len(cells), task.graph.x.dtype),
        )
        train, labelled = task.graph.at(task.train), task.graph.at(task.labelled)
        validation_member = membership(task.groups.index[task.validation], groups, member.dtype)
        merit = torch.nn.functional.one_hot(task.validation_labels, task.num_classes).to(member)

        def objective() -> tuple[Tensor, Tensor]:
            if not predictor.training:
                logits = predictor(labelled)
                chances = log_probabilities(logits[len(y) :]).exp()
                gaps = sum(widest_gap(*group_rates(chances, validation_member, among)) for among in (None, merit))
                return (loss := task.loss(logits)[1] + gaps), loss
            draws = torch.rand(5, len(y), device=y.device)
            other = (draws[0, :, None] > limits).sum(1)
            partner = order[starts[other] + (draws[1] * sizes[other]).long().minimum(sizes[other] - 1)]
            # The median of three uniform draws is Beta(2, 2).
            share, logits = draws[2:].sort(0).values[1], predictor(train)
            logs = log_probabilities(torch.lerp(logits[partner], logits, share.view(-1, *[1] * (logits.dim() - 1))))
            sides = [(share, y, member), (1 - share, y[partner], member[:, partner])]
            owns = [(logs * torch.nn.functional.one_hot(label, task.num_classes)).sum(1) for _, label, _ in sides]
            pulls: Any = sum(
                inside @ (part * (1 - own.detach().exp())) for (part, _, inside), own in zip(sides, owns, strict=True)
            )
            weights = pulls.min() / (pulls + 1e-6)
            parts = [(weights @ inside) * part for part, _, inside in sides]
            loss = -sum(part @ own for part, own in zip(parts, owns, strict=True)) / torch.cat(parts).sum().clamp_min(
                1e-12
            )
            return loss, loss.detach()

        trainer.run("backbone", predictor, validated(predictor, objective, modeless=False), self.epochs)
        self.fairness_weights = {"eta": eta}
