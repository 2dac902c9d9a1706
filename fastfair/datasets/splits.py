import random

import torch
from torch import Tensor

MASKS = ("train_mask", "val_mask", "test_mask")


def as_mask(nodes: Tensor | list[int], num_nodes: int) -> Tensor:
    mask = torch.zeros(num_nodes, dtype=torch.bool)
    mask[nodes] = True
    return mask


def published_split(y: Tensor, budget: int) -> dict[str, Tensor]:
    """The split of NIFTY's and GUIDE's papers, with up to `budget` training nodes shared by the two classes."""
    shuffler = random.Random(20)
    train, val, test = [], [], []
    for label in (0, 1):
        nodes = (y == label).nonzero()[:, 0].tolist()
        shuffler.shuffle(nodes)
        half, three_quarters = len(nodes) // 2, len(nodes) * 3 // 4
        train += nodes[: min(half, budget // 2)]
        val += nodes[half:three_quarters]
        test += nodes[three_quarters:]
    return {name: as_mask(nodes, len(y)) for name, nodes in zip(MASKS, (train, val, test), strict=True)}


def random_split(labelled: Tensor, seed: int) -> dict[str, Tensor]:
    """Half of the labelled nodes for training, and a quarter each for validation and testing."""
    nodes = labelled.cpu().nonzero()[:, 0]
    nodes = nodes[torch.randperm(len(nodes), generator=torch.Generator().manual_seed(seed))]
    parts = nodes.tensor_split([(len(nodes) + 1) // 2, len(nodes) * 3 // 4])
    return {name: as_mask(part, len(labelled)) for name, part in zip(MASKS, parts, strict=True)}
