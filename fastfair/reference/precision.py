import torch
from torch import Tensor


def working_dtype(x: Tensor) -> torch.dtype:
    """Halves are computed in float32: IF passes float16's largest value on real data."""
    return torch.float64 if x.dtype == torch.float64 else torch.float32


def widened(x: Tensor) -> Tensor:
    return x if x.dtype == torch.float64 else x.float()
