"""Measures a model's scores, and reports them."""

from fastfair.metrics.audit import audit
from fastfair.metrics.report import Report

__all__ = ["Report", "audit"]
