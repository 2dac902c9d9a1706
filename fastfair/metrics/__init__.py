"""Numbers only. Each metric is one record, and `fastfair.report` presents them."""

# isort: off
from fastfair.metrics import performance, group_fairness, individual_fairness  # noqa: F401

# isort: on
from fastfair.metrics.metric import GROUP_METRICS, METRICS, Metric
from fastfair.metrics.sample import Sample

__all__ = ["GROUP_METRICS", "METRICS", "Metric", "Sample"]
