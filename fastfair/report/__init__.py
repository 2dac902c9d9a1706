"""Measures a model's scores, and reports them."""

from fastfair.report.audit import audit
from fastfair.report.report import Report

__all__ = ["Report", "audit"]
