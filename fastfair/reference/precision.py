import torch
from torch import Tensor


def widened(x: Tensor) -> Tensor:
    """Halves are computed in float32: IF passes float16's largest value on real data."""
    return x if x.dtype == torch.float64 else x.float()
