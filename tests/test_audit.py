import json
import math

import numpy as np
import pytest
import torch
from sklearn import metrics as sk

import fastfair as ff


def scores_for(data, classes=2):
    logits = torch.nn.functional.one_hot(data.y, classes) + torch.randn(data.num_nodes, classes).round(decimals=1)
    logits[:, 0] += 0.5 * data.group
    return logits.double()


@pytest.mark.parametrize(("classes", "groups"), [(2, 2), (2, 3), (4, 3)])
def test_against_scikit_learn_and_fairlearn(classes, groups):
    fairlearn = pytest.importorskip("fairlearn.metrics")
    data = ff.datasets.synthetic(1500, num_classes=classes, num_groups=groups)
    logits = scores_for(data, classes) + 1e-3 * torch.randn(1500, classes)
    report = ff.audit(logits, data)
    y, group, p = (x[data.test_mask].numpy() for x in (data.y, data.group, logits.softmax(1)))
    predicted, outcomes = p.argmax(1), [1] if classes == 2 else range(classes)
    by_group = fairlearn.MetricFrame(metrics=sk.accuracy_score, y_true=y, y_pred=predicted, sensitive_features=group)

    def worst(gap):
        return max(gap(y == c, predicted == c, sensitive_features=group) for c in outcomes)

    expected = {
        "accuracy": sk.accuracy_score(y, predicted),
        "balanced_accuracy": sk.balanced_accuracy_score(y, predicted),
        "auc": sk.roc_auc_score(y, p[:, 1] if classes == 2 else p, multi_class="ovr"),
        "log_loss": sk.log_loss(y, p, sample_weight=1 / np.bincount(y)[y]),
        "delta_sp": worst(fairlearn.demographic_parity_difference),
        "delta_eo": worst(fairlearn.equal_opportunity_difference),
        "delta_acc": by_group.difference(),
        "sigma_acc": by_group.by_group.std(ddof=0),
    }
    assert {key: report.metrics[key] for key in expected} == pytest.approx(expected)
    assert report.by_group["accuracy"].tolist() == pytest.approx(by_group.by_group.tolist())
    assert report.std.keys() == report.metrics.keys()


def test_tied_scores_count_half_in_auc(data):
    scores = scores_for(data)[:, 1].round()
    expected = sk.roc_auc_score(data.y[data.val_mask], scores[data.val_mask])
    assert ff.audit(scores, data, mask=data.val_mask).metrics["auc"] == pytest.approx(expected)


def test_individual_fairness_is_measured_on_all_nodes(data):
    z, sim = torch.randn(600).double(), ff.Similarity.from_graph(data.edge_index, 600)
    metrics, (pairs, weight) = ff.audit(z, data).metrics, sim.to_edges()
    total = ff.reference.individual_unfairness(z, sim).item()
    assert metrics["individual_unfairness"] == pytest.approx(total)
    assert metrics["geary_c"] == pytest.approx(total / (weight[pairs[0] != pairs[1]].sum() * z.var()).item())
    assert metrics["gdif"] == pytest.approx(ff.reference.gdif(ff.reference.group_unfairness(z, sim, data.group)).item())
    assert metrics["geary_c_ranks"] == pytest.approx(ff.audit(z.argsort().argsort(), data).metrics["geary_c"])
    shrunk = ff.audit(z / 10, data).metrics
    assert [shrunk[key] for key in ("geary_c", "gdif")] == pytest.approx([metrics["geary_c"], metrics["gdif"]])


@pytest.mark.parametrize("classes", [2, 3])
def test_every_form_of_the_same_scores_gives_one_report(classes):
    data = ff.datasets.synthetic(600, num_classes=classes)
    logits = torch.randn(600, classes).double()
    forms = [(logits + torch.randn(600, 1), "logit"), (logits.softmax(1).numpy(), "probability")]
    if classes == 2:
        forms += [(logits.diff(), "logit"), (logits.softmax(1)[:, 1], "probability")]
    for scores, kind in forms:
        assert ff.audit(scores, data, kind=kind).metrics == pytest.approx(ff.audit(logits, data).metrics)


def test_the_threshold_is_in_the_scores_units(data):
    z = torch.randn(600).double()
    expected = ((z > 1) == data.y)[data.test_mask].double().mean().item()
    assert ff.audit(z, data, threshold=1).metrics["accuracy"] == pytest.approx(expected)
    same = ff.audit(z.sigmoid(), data, kind="probability", threshold=1 / (1 + math.exp(-1)))
    assert same.metrics["accuracy"] == pytest.approx(expected)


def test_constant_scores_are_explained(data):
    report = ff.audit(torch.full((600,), 0.3), data)
    assert math.isnan(report.metrics["geary_c"])
    assert (report.metrics["gdif"], report.metrics["auc"]) == (1, 0.5)
    assert "constant" in str(report)
    assert "single class" in str(report)
    assert json.loads(json.dumps(report.to_dict(), allow_nan=False))["metrics"]["geary_c"] is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"scores": torch.zeros(5)}, r"scores must have shape \[600\]"),
        ({"scores": torch.full((600,), torch.nan)}, r"scores\[0\] is nan"),
        ({"scores": torch.full((600,), 1.5), "kind": "probability"}, r"scores\[0\] is 1.5"),
        ({"scores": torch.full((600, 2), 0.9), "kind": "probability"}, "must sum to 1"),
        ({"kind": "probabilities"}, "Did you mean 'probability'"),
        ({"kind": "probability", "threshold": 3}, "threshold must be a probability"),
        ({"mask": torch.zeros(600, dtype=torch.bool)}, "mask selects no labelled node"),
        ({"sim": ff.Similarity.from_matrix(torch.eye(3))}, "sim has 3 nodes, but data has 600"),
    ],
)
def test_bad_input_is_named(data, arguments, message):
    with pytest.raises(ValueError, match=message):
        ff.audit(**{"scores": torch.zeros(600), "data": data} | arguments)
