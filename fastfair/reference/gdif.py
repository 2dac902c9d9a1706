import torch
from torch import Tensor

from fastfair.reference.precision import widened

#: Added to both sides of each ratio, so that two groups with no unfairness are equal.
EPSILON = 1e-12


def ratios(u: Tensor) -> Tensor:
    """U_p / U_q for every p and q."""
    u = widened(u) + EPSILON
    return u[:, None] / u


def gdif(u: Tensor) -> Tensor:
    """Σ_{p<q} max(U_p/U_q, U_q/U_p)."""
    ratio = ratios(u)
    return torch.maximum(ratio, ratio.T).triu(1).sum()


def gdif_loss(u: Tensor) -> Tensor:
    """Σ_{p<q} (U_p/U_q − 1)² + (U_q/U_p − 1)²."""
    return (ratios(u) - 1).square().sum()
