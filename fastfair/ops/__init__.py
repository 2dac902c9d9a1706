"""Differentiable ops on native kernels. Each has a twin in `fastfair.reference`."""

from fastfair.ops.gdif import gdif, gdif_loss
from fastfair.ops.gradient_distance import gradient_distance
from fastfair.ops.group_unfairness import group_unfairness, individual_unfairness
from fastfair.ops.node_unfairness import node_unfairness
from fastfair.ops.pair_unfairness import pair_unfairness
from fastfair.ops.similarity_attention import similarity_attention

__all__ = [
    "gdif",
    "gdif_loss",
    "gradient_distance",
    "group_unfairness",
    "individual_unfairness",
    "node_unfairness",
    "pair_unfairness",
    "similarity_attention",
]
