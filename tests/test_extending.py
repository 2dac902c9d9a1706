"""A method, a metric and a condenser are each added from one file: this one."""

from dataclasses import dataclass

import pytest
import torch

import fastfair as ff
from fastfair.condensation import CONDENSERS
from fastfair.methods import METHODS
from fastfair.methods.classifier import train_on_labels


@pytest.fixture(autouse=True)
def _forgotten():
    yield
    for registry in (METHODS, CONDENSERS, ff.metrics.METRICS):
        registry.pop("toy", None)


def test_a_method_is_saved_loaded_and_found_by_the_command_line(data, tmp_path, fastfair):
    @dataclass(eq=False, repr=False)
    class Bold(ff.Classifier, name="toy"):
        backbone: str = "gcn"
        factor: float = 3.0
        epochs: int = 5
        seed: int = 0

        def _train(self, network, task, trainer):
            train_on_labels(network.predictor, task, trainer, self.epochs)

        def _outputs(self, network, graph, sim):
            return self.factor * network.predictor(graph)

    ff.save(Bold(factor=2).fit(data), tmp_path / "model")
    assert torch.equal(ff.load(tmp_path / "model").predict(data), 2 * ff.Vanilla(epochs=5).fit(data).predict(data))
    assert "Bold on synthetic" in fastfair("train", "--dataset", "synthetic", "--method", "toy", "--epochs", 2).out


def test_a_metric_is_in_the_table_the_json_the_page_and_requirements(data):
    ff.Metric(
        "toy", "Top score", "max z", "The highest of all.", "", ("ranking",), lambda s: s.ranking.max()
    ).register()
    report = ff.audit(data.y * 7.0, data, require="toy>=7")
    assert report.to_dict()["metrics"]["toy"] == 7
    assert report.verdict.passed
    assert "Top score" in repr(report)
    assert "The highest of all." in report.to_html()


def test_a_condenser_is_found_by_condense(data):
    @dataclass(kw_only=True)
    class Zeros(ff.Condenser, name="toy"):
        epochs: int = 1

        def run(self, task, counts, progress, checkpoint):
            return self.graph(torch.zeros(int(counts.sum()), 12), torch.repeat_interleave(counts)), {"found": 1}

    small = ff.condense(data, 6, "toy", epochs=4)
    assert small.num_nodes == 6
    assert small.settings.items() >= {"method": "toy", "epochs": 4, "found": 1}.items()
