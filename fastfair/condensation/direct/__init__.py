"""fastfair's own condenser: it moves cluster means until a model that learns from them is accurate and fair."""

from fastfair.condensation.direct.method import Direct

__all__ = ["Direct"]
