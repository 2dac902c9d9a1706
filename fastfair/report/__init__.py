"""Audits a model's scores, and presents the result."""

from fastfair.report.audit import audit
from fastfair.report.report import Report
from fastfair.report.verdict import Requirement, Verdict

__all__ = ["Report", "Requirement", "Verdict", "audit"]
