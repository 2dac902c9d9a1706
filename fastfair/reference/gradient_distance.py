from collections.abc import Sequence

import torch
from torch import Tensor

from fastfair.reference.precision import widened


def gradient_distance(
    synthetic: Sequence[Tensor | None],
    real: Sequence[Tensor | None],
    class_weight: Tensor | None = None,
    metric: str = "cosine",
) -> Tensor:
    """Σ_classes weight · Σ_layers Σ_units 1 − u·v / (‖u‖‖v‖ + 1e-6); or, if "squared", of ‖u − v‖²."""
    total = torch.zeros(())
    for u, v in zip(synthetic, real, strict=True):
        if u is None or v is None:
            continue
        u, v = (widened(u), widened(v)) if class_weight is not None else (widened(u)[None], widened(v)[None])
        if metric == "squared":
            by_class = (u - v)[..., None].square().flatten(1).sum(1)
        elif u.dim() > 2:
            u, v = u.flatten(2), v.flatten(2)
            by_class = (1 - (u * v).sum(2) / (_norm(u) * _norm(v) + 1e-6)).sum(1)
        else:
            continue
        total = total + (by_class if class_weight is None else class_weight * by_class).sum()
    return total


def _norm(rows: Tensor) -> Tensor:
    """With finite derivatives of every order at a zero row."""
    squares = rows.square().sum(2)
    return squares.where(squares != 0, 1).sqrt() * (squares != 0)
