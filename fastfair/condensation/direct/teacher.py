"""Class probabilities for every node, so that gaps can be measured on the whole graph and not on a few labels."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

from fastfair.condensation.models import MODELS, page_rank
from fastfair.nn.graph import Graph
from fastfair.training.loop import Trainer
from fastfair.training.optimizer import minimize
from fastfair.training.task import Task

#: Ridge penalties, as shares of the mean eigenvalue.
_PENALTIES = (1e-3, 0.1, 10)


def ridge(x: Tensor, targets: Tensor, penalties: tuple[float, ...]) -> Tensor:
    """The weights for centred x and targets, one block of columns for each penalty."""
    x, targets, dual = x - x.mean(0), targets - targets.mean(0), len(x) < x.shape[1]
    gram = (x @ x.T if dual else x.T @ x).double()
    ridges = gram.diagonal().mean().clamp_min(1e-30) * torch.eye(len(gram)).to(gram)
    right = (targets if dual else x.T @ targets).double()
    solved = torch.cat([torch.linalg.solve(gram + p * ridges, right) for p in penalties], 1).to(x)
    return x.T @ solved if dual else solved


def _network_logits(task: Task, columns: Tensor) -> Tensor:
    """Of an MLP on these columns, standardised."""
    columns = (columns - columns.mean(0)) / columns.std(0).clamp_min(1e-3 * float(columns.std()) + 1e-30)
    graph = Graph(columns, task.train.new_zeros(2, 0))
    network, labelled = (
        MODELS["mlp"]([columns.shape[1], 64, task.num_classes], 0).to(task.device),
        graph.at(task.labelled),
    )

    def objective() -> tuple[Tensor, Tensor]:
        logits = network(labelled)
        return task.loss(logits.diff()[:, 0] if task.num_classes == 2 else logits)

    Trainer(0.02, 1e-3, patience=40).run("teacher", network, objective, 150)
    with torch.no_grad():
        logits = network(graph)
    return logits.diff() if task.num_classes == 2 else logits - logits.mean(1, keepdim=True)


def probabilities(task: Task, reduced: Tensor) -> Tensor:
    """[N, C]. Ridge models on X and Â²X, an MLP on `reduced`, and their PageRank are blended on validation nodes."""
    train, validation, known, held_out = task.train, task.validation, task.train_labels, task.validation_labels
    classes, x, propagated = task.num_classes, task.graph.x, task.graph.propagated("gcn", 2)
    truth = one_hot(known, classes).to(x.dtype)
    # With two classes, one column says it all.
    targets = truth[:, 1:] if classes == 2 else truth
    fits = [view @ ridge(view[train], targets, _PENALTIES) for view in (x, propagated)]
    fits.append(_network_logits(task, reduced))
    fitted = torch.cat([fit - fit[train].mean(0) for fit in fits], 1)
    labels = x.new_zeros(len(x), targets.shape[1]).index_copy_(0, train, targets - targets.mean(0))
    spread = page_rank(task.graph, torch.cat([fitted, labels], 1))
    outputs = torch.cat([fitted, spread], 1).view(len(x), -1, targets.shape[1]).transpose(0, 1)
    outputs = outputs / outputs.square().mean((1, 2), keepdim=True).sqrt().clamp_min(1e-30)

    def blended(weights: Tensor, of: Tensor) -> Tensor:
        logits = torch.tensordot(weights[: len(of)], of, 1) + weights[len(of) :]
        return torch.cat([-logits, logits], 1) if classes == 2 else logits

    on_validation = outputs[:, validation]

    def loss(weights: Tensor) -> Tensor:
        return cross_entropy(blended(weights, on_validation), held_out) + weights.square().sum() / len(held_out)

    weights = minimize(loss, x.new_zeros(len(outputs) + targets.shape[1]), 25)
    return blended(weights, outputs).softmax(1).index_copy_(0, train, truth)
