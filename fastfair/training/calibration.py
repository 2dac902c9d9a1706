"""Turns logits into probabilities that match the real shares of the classes."""

import torch
from torch import Tensor

from fastfair.metrics.scores import class_weights, log_probabilities
from fastfair.training.optimizer import minimize
from fastfair.training.task import Task


def real_shares(task: Task) -> Tensor:
    """Of the labelled nodes; or of only the validation nodes, where the training nodes were drawn otherwise."""
    counts = torch.stack([y.bincount(minlength=task.num_classes) for y in (task.train_labels, task.validation_labels)])
    expected = (counts.sum(0) * counts.sum(1, keepdim=True) / counts.sum()).clamp_min(1e-9)
    # Pearson's test, at about the level of 0.1%.
    freedom = task.num_classes - 1
    unlike = ((counts - expected).square() / expected).sum() > freedom + 7 * (2 * freedom) ** 0.5
    kept = (counts[1] if unlike else counts.sum(0)).double() + 0.5
    return kept / kept.sum()


class Calibration(torch.nn.Module):
    """Platt scaling of one model's logits, or of several at once: positive weights, and a bias for each logit."""

    weights: Tensor
    bias: Tensor

    def __init__(self, num_classes: int, models: int = 1) -> None:
        super().__init__()
        self.register_buffer("weights", torch.ones(models, dtype=torch.float64) / models)
        self.register_buffer("bias", torch.zeros(1 if num_classes <= 2 else num_classes, dtype=torch.float64))

    def forward(self, *logits: Tensor) -> Tensor:
        return (torch.stack(logits, -1).double() @ self.weights + self.bias).to(logits[0].dtype)

    def fit(self, task: Task, *logits: Tensor) -> "Calibration":
        """Given each model's logits on the validation nodes."""
        stacked, y, models = torch.stack(logits, -1).detach().cpu().double(), task.validation_labels.cpu(), len(logits)
        mean = stacked.mean(0)
        spread = (stacked - mean).reshape(-1, models).square().mean(0).sqrt().clamp_min(1e-12)
        standard, shares = (stacked - mean) / spread, real_shares(task).cpu()
        weights = class_weights(y, shares)
        prior = shares.log().diff() if task.num_classes == 2 else shares.log()

        def loss(p: Tensor) -> Tensor:
            chances = log_probabilities(standard @ (p[:models].exp() / models) + prior + p[models:])
            # A weak prior keeps a few validation nodes from giving certainty, or all the weight to one model.
            doubt = 0.1 * p.square().sum() + 2 * (p[:models] - p[:models].mean()).square().sum()
            return doubt / len(y) - weights @ chances.gather(1, y[:, None])[:, 0]

        found = minimize(loss, stacked.new_zeros(models + len(prior)), 100, 1e-12)
        self.weights.copy_(found[:models].exp() / models / spread)
        self.bias.copy_(prior + found[models:] - mean @ self.weights.cpu())
        return self
