"""The prepared sparse structure, validated once."""

from fastfair.similarity.similarity import Recipe, Similarity

__all__ = ["Recipe", "Similarity"]
