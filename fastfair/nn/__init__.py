"""Modules for your own training loop."""

from fastfair.nn.fairness_loss import FairnessLoss
from fastfair.nn.similarity_attention import SimilarityAttention

__all__ = ["FairnessLoss", "SimilarityAttention"]
