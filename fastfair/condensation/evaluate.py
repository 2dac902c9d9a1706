import copy
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch_geometric.data import Data

from fastfair._runtime import checks, devices
from fastfair.condensation.models import MODELS
from fastfair.condensation.views import View
from fastfair.datasets.standard import as_data, count_classes, features, labelled_nodes, with_labels
from fastfair.metrics.scores import as_logits, balancing_weights
from fastfair.nn.graph import Graph
from fastfair.nn.scaling import FeatureScaling
from fastfair.report import Report
from fastfair.report.audit import audit_decisions
from fastfair.report.cautions import about_leaks
from fastfair.training.loop import Progress
from fastfair.training.optimizer import Adam

_RATE = 0.01


def evaluate(
    small: Data | None,
    data: Any,
    model: str = "gcn",
    seeds: int | Iterable[int] = 5,
    select: str = "balanced_accuracy",
    *,
    steps: int = 600,
    hidden_channels: int = 256,
    dropout: float = 0.5,
    weight_decay: float = 5e-4,
    min_edge_weight: float = 0.0,
    validate_every: int | None = None,
    device: devices.Device = None,
    progress: Progress | None = None,
) -> Report:
    """Trains a model on `small`, or on `data` if that is None, and tests it on `data`, once for each seed.

    model: "gcn", "sage", "sgc", "mlp", "appnp" or "cheby".
    select: keeps the step with the best "balanced_accuracy" or "accuracy" on the real validation nodes.
    min_edge_weight: drops the lighter edges of `small`.
    validate_every: by default the gap grows to an eighth of the steps done, as late steps change little.

    The report holds the mean and the deviation over seeds, and `timing`.
    """
    data, device = with_labels(data), devices.resolve(device)
    build = MODELS[checks.one_of("model", "sage" if str(model).lower() == "graphsage" else str(model).lower(), MODELS)]
    seeds = list(seeds) if isinstance(seeds, Iterable) else list(range(checks.whole_number("seeds", seeds, 1)))
    if not seeds or not 0 <= dropout < 1:
        raise ValueError(f"seeds must not be empty and dropout must be in [0, 1), but they are {seeds} and {dropout}")
    scaling = FeatureScaling(features(data).shape[1]).fit(data.x)
    graph, classes = Graph.on(device, scaling(data.x), data), count_classes(data)
    shape = data.num_features, checks.whole_number("hidden_channels", hidden_channels, 1), classes, dropout
    with devices.seeded(0, device):
        probe = build(*shape).to(device)

    def split(name: str) -> Split:
        nodes = labelled_nodes(data, name)
        return Split(probe.view(graph, nodes.to(device)), data.y[nodes].to(device))

    whole = train = split("train_mask")
    if small is not None:
        small = _checked_small(small, data.num_features, classes, min_edge_weight)
        rows = torch.arange(small.num_nodes, device=device)
        train = Split(probe.view(Graph.on(device, scaling(small.x), small), rows), small.y.to(device))
    run = Training(
        split("val_mask"),
        checks.one_of("select", select, ("balanced_accuracy", "accuracy")),
        checks.whole_number("steps", steps, 1),
        checks.non_negative("weight_decay", weight_decay),
        None if validate_every is None else checks.whole_number("validate_every", validate_every, 1),
    )
    test, nodes = split("test_mask"), labelled_nodes(data, "test_mask")
    reports, seconds = [], 0.0
    for seed in seeds:
        with devices.seeded(checks.whole_number("seed", seed), device):
            network = build(*shape).to(device)
            seconds += run.fit(network, train, progress, f"seed {seed}") / len(seeds)
        with torch.no_grad():
            reports.append(audit_decisions(as_logits(network(test.view), len(nodes), "logit"), data, nodes))
    with devices.seeded(0, device):
        whole_seconds = seconds if small is None else run.estimate_seconds(probe, whole)
    report = Report.average(reports)
    report.graph = small
    report.notes += about_leaks(data)
    if small is not None and "distances" in getattr(small, "settings", {}):
        report.history = {"gradient matching": torch.tensor(small.settings["distances"]).view(-1, 1)}
    report.timing = {"training": seconds, "training_on_whole": whole_seconds, "saved": whole_seconds - seconds}
    return report


@dataclass
class Split:
    view: View
    y: Tensor


@dataclass
class Training:
    validation: Split
    select: str
    steps: int
    weight_decay: float
    validate_every: int | None

    def fit(self, network: Module, train: Split, progress: Progress | None, stage: str) -> float:
        """Leaves the network at its best step. Returns the seconds spent training, without validation."""
        optimizer = Adam(network.parameters(), _RATE, self.weight_decay)
        y = self.validation.y
        worth = balancing_weights(y) if self.select == "balanced_accuracy" else torch.ones_like(y)
        best, best_score, seconds = None, -1.0, 0.0
        for start, stop in self._stretches():
            seconds += self._train(network, optimizer, train, range(start, stop))
            with torch.no_grad():
                score = float(worth[network.eval()(self.validation.view).argmax(1) == y].sum())
            if score > best_score:
                best, best_score = copy.deepcopy(network.state_dict()), score
            if progress:
                progress(stage, stop, self.steps)
        assert best is not None
        network.load_state_dict(best)
        return seconds

    def estimate_seconds(self, network: Module, train: Split) -> float:
        """Scaled from the fastest of three steps."""
        optimizer = Adam(network.parameters(), _RATE, self.weight_decay)
        return self.steps * min(self._train(network, optimizer, train, range(1)) for _ in range(3))

    def _stretches(self) -> Iterator[tuple[int, int]]:
        done = 0
        while done < self.steps:
            start, done = done, min(self.steps, done + (self.validate_every or max(1, done // 8)))
            yield start, done

    def _train(self, network: Module, optimizer: Adam, train: Split, steps: range) -> float:
        start = time.perf_counter()
        network.train()
        for step in steps:
            optimizer.rate = _RATE if 2 * step < self.steps else _RATE / 10
            loss = torch.nn.functional.cross_entropy(network(train.view), train.y)
            optimizer.minimize(loss)
        if not loss.isfinite():
            raise FloatingPointError(
                "the loss became non-finite. Are the small graph's features in the units of data.x?"
            )
        return time.perf_counter() - start


def _checked_small(source: Data, num_features: int, classes: int, min_edge_weight: float) -> Data:
    small = as_data(source)
    checks.shaped("small.x", features(small), ("n", num_features))
    if small.y is None:
        raise ValueError("small has no labels: set small.y")
    small.y = checks.integers("small.y", small.y)
    checks.shaped("small.y", small.y, (small.num_nodes,))
    checks.in_range("small.y", small.y, 0, classes)
    if small.edge_weight is not None:
        small.edge_weight = small.edge_weight.detach().masked_fill(small.edge_weight.abs() < min_edge_weight, 0)
    return small
