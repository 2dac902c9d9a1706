from dataclasses import dataclass

from fastfair._runtime import checks

#: What each method does when a setting is left out.
DEFAULTS = {
    "gcond": {"epochs": 50, "outer_steps": 20, "inner_steps": 10, "metric": "cosine", "adjacency_rate": 1e-2},
    "doscond": {"epochs": 200, "outer_steps": 5, "inner_steps": 0, "metric": "cosine", "adjacency_rate": 1e-2},
}
#: The default rate of the features, as a share of their standard deviation.
RELATIVE_FEATURE_RATE = 0.01


@dataclass
class Settings:
    """The settings of gradient matching. docs/condensation.md explains each."""

    epochs: int
    outer_steps: int
    inner_steps: int
    metric: str
    feature_rate: float
    adjacency_rate: float
    fairness: str | None
    fairness_weight: float
    structure: bool = True
    adjacency_channels: int = 128
    hidden_channels: int = 256
    batch_size: int = 256

    def __post_init__(self) -> None:
        # The checks also turn NumPy's numbers into Python's, which can be saved as JSON.
        for name in ("epochs", "inner_steps"):
            setattr(self, name, checks.whole_number(name, getattr(self, name)))
        for name in ("outer_steps", "adjacency_channels", "hidden_channels", "batch_size"):
            setattr(self, name, checks.whole_number(name, getattr(self, name), 1))
        for name in ("feature_rate", "adjacency_rate", "fairness_weight"):
            setattr(self, name, checks.non_negative(name, getattr(self, name)))
        checks.one_of("metric", self.metric, ("cosine", "squared"))
