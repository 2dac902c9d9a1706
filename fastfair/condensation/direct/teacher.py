"""Class probabilities for every node, so that gaps can be measured on the whole graph and not on a few labels."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

from fastfair.condensation.direct.minimize import minimize
from fastfair.condensation.models import page_rank
from fastfair.training.task import Task

#: Ridge penalties, as shares of the mean eigenvalue.
_PENALTIES = (1e-3, 0.1, 10)


def ridge(x: Tensor, targets: Tensor, penalties: tuple[float, ...]) -> Tensor:
    """The weights for centred x and targets, one block of columns for each penalty."""
    left, singular, right = torch.linalg.svd(x - x.mean(0), full_matrices=False)
    size, projected = singular.square().mean().clamp_min(1e-30), left.T @ (targets - targets.mean(0))
    return right.T @ torch.cat([(singular / (singular**2 + p * size))[:, None] * projected for p in penalties], 1)


def probabilities(task: Task, propagated: Tensor) -> Tensor:
    """[N, C]. Ridge models on X and Â²X, their PageRank and that of the labels are blended on the validation nodes."""
    (train, validation), (known, held_out) = task.labelled.split(task.sizes), task.labels.split(task.sizes)
    classes, x = task.num_classes, task.graph.x
    truth = one_hot(known, classes).to(x.dtype)
    # With two classes, one column says it all.
    targets = truth[:, 1:] if classes == 2 else truth
    fits = [view @ ridge(view[train], targets, _PENALTIES) for view in (x, propagated)]
    fitted = torch.cat([fit - fit[train].mean(0) for fit in fits], 1)
    labels = x.new_zeros(len(x), targets.shape[1]).index_copy_(0, train, targets - targets.mean(0))
    spread = page_rank(task.graph.normalized, torch.cat([fitted, labels], 1))
    opinions = torch.cat([fitted, spread], 1).view(len(x), -1, targets.shape[1]).transpose(0, 1)
    opinions = opinions / opinions.square().mean((1, 2), keepdim=True).sqrt().clamp_min(1e-30)

    def blended(weights: Tensor, of: Tensor) -> Tensor:
        logits = torch.tensordot(weights[: len(of)], of, 1) + weights[len(of) :]
        return torch.cat([-logits, logits], 1) if classes == 2 else logits

    on_validation = opinions[:, validation]

    def loss(weights: Tensor) -> Tensor:
        return cross_entropy(blended(weights, on_validation), held_out) + weights.square().sum() / len(held_out)

    weights = minimize(loss, x.new_zeros(len(opinions) + targets.shape[1]), 25)
    return blended(weights, opinions).softmax(1).index_copy_(0, train, truth)
