"""Modules for your own training loop."""

from fastfair.nn.fairness_loss import FairnessLoss
from fastfair.nn.group_adversary import GroupAdversary
from fastfair.nn.parity import ParityLoss
from fastfair.nn.similarity_attention import SimilarityAttention

__all__ = ["FairnessLoss", "GroupAdversary", "ParityLoss", "SimilarityAttention"]
