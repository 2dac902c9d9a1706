"""The ops in plain PyTorch, written to read like the formulas. They hold a row for each entry of S."""

from fastfair.reference.gdif import gdif, gdif_loss
from fastfair.reference.gradient_distance import gradient_distance
from fastfair.reference.similarity_attention import similarity_attention
from fastfair.reference.unfairness import group_unfairness, individual_unfairness, node_unfairness, pair_unfairness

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
