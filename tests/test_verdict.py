"""Group rates, their intervals, the verdict and requirements."""

import json
import lzma
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from fairlearn import metrics as fairlearn
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

import fastfair as ff

PANEL = Path(__file__).resolve().parents[2] / "shared/data/panel"


def sample(rows=900, groups=3, shift=0.5, seed=0):
    rng = np.random.default_rng(seed)
    group, y = rng.integers(groups, size=rows), rng.integers(2, size=rows)
    return 1 / (1 + np.exp(1 - 2 * y - shift * group - rng.normal(size=rows))), y, group


@pytest.mark.parametrize("weighted", [False, True])
def test_against_fairlearn_and_scikit_learn(weighted):
    p, y, group = sample()
    weight, decided = np.random.default_rng(1).exponential(size=900) if weighted else np.ones(900), p > 0.5
    report = ff.audit(pd.Series(p), kind="probability", y=pd.Series(y), group=group, sample_weight=weight, reference=1)
    given = {"sensitive_features": group, "sample_weight": weight}
    rates = {
        "positive_rate": fairlearn.selection_rate,
        "true_positive_rate": sk.recall_score,
        "precision": sk.precision_score,
    }
    rates["false_positive_rate"] = fairlearn.false_positive_rate
    frame = fairlearn.MetricFrame(
        metrics=rates,
        y_true=y,
        y_pred=decided,
        sensitive_features=group,
        sample_params={name: {"sample_weight": weight} for name in rates},
    )
    expected = {
        "delta_fpr": fairlearn.false_positive_rate_difference(y, decided, **given),
        "equalized_odds": fairlearn.equalized_odds_difference(y, decided, **given),
        "impact_ratio": fairlearn.demographic_parity_ratio(y, decided, **given),
        "delta_ppv": frame.difference()["precision"],
        "auc": sk.roc_auc_score(y, p, sample_weight=weight),
        "plain_log_loss": sk.log_loss(y, p, sample_weight=weight),
        "balanced_accuracy": sk.balanced_accuracy_score(y, decided, sample_weight=weight),
    }
    assert {key: report.metrics[key] for key in expected} == pytest.approx(expected)
    np.testing.assert_allclose(report.by_group[list(rates)], frame.by_group)
    np.testing.assert_allclose(
        report.by_group["impact_ratio"], frame.by_group.positive_rate / frame.by_group.positive_rate[1]
    )
    assert all(low <= report.metrics[key] <= high for key, (low, high) in report.intervals.items())


def test_calibration_against_scikit_learn():
    p, y, group = sample()
    report = ff.audit(p, kind="probability", y=y, group=group)
    curve = report.calibration_curve()
    for name, rows in ((None, slice(None)), (2, group == 2)):
        observed, said = calibration_curve(y[rows], p[rows], n_bins=10)
        own = curve[curve.group.isna() if name is None else curve.group == name]
        np.testing.assert_allclose(own[["observed", "probability"]].T, [observed, said])
        error = report.metrics["calibration_error"] if name is None else report.by_group["calibration_error"][name]
        assert error == pytest.approx(np.average(abs(observed - said), weights=own.nodes))


def test_each_kind_of_output_gives_the_metrics_that_it_allows(data):
    p, y, group = sample(600)
    full, shared = ff.audit(p, kind="probability", y=y, group=group).metrics, {"y": y, "group": group}
    ranked, decided = (
        ff.audit(100 * p, kind="rank", threshold=50, **shared),
        ff.audit(p > 0.5, kind="decision", **shared),
    )
    worded = ff.audit(
        np.where(p > 0.5, "hired", "no"), kind="decision", y=np.where(y, "hired", "no"), group=group, positive="hired"
    )
    unlabelled = ff.audit(p, kind="probability", group=group).metrics
    assert ranked.metrics.items() < full.items()
    assert worded.metrics == decided.metrics
    assert ranked.metrics.keys() - decided.metrics.keys() == {"auc"}
    assert unlabelled == {key: full[key] for key in ("delta_sp", "impact_ratio")}
    values = ff.audit(p, kind="value", y=p + 0.1 * y, group=group).metrics
    assert [values["mae"], values["r2"]] == pytest.approx([0.1 * y.mean(), sk.r2_score(p + 0.1 * y, p)])
    embedded, sim = ff.audit(data.x, data, kind="embedding").metrics, ff.Similarity.from_graph(data.edge_index, 600)
    assert embedded["individual_unfairness"] == pytest.approx(
        ff.reference.individual_unfairness(data.x.double(), sim).item()
    )
    assert "accuracy" not in embedded


def test_for_a_risk_score_the_favourable_outcome_is_to_be_passed_over():
    p, y, group = sample()
    risk = ff.audit(p, kind="probability", y=y, group=group, higher_is="worse").metrics
    assert risk["impact_ratio"] == pytest.approx(
        fairlearn.demographic_parity_ratio(y, p <= 0.5, sensitive_features=group)
    )


@pytest.mark.parametrize("threshold", [0.1, 0.3, 0.8])
def test_a_tie_does_not_depend_on_the_dtype(threshold):
    p = torch.tensor([threshold, 0.95], dtype=torch.float64)
    for scores in (p, p.float(), p.half(), p.float().double(), p.tolist(), torch.stack([1 - p, p], 1).float()):
        assert ff.audit(
            scores, kind="probability", threshold=threshold, group=[0, 1]
        ).by_group.positive_rate.tolist() == [0, 1]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_saturated_probabilities_keep_their_order(dtype):
    y = torch.arange(400) % 2
    p = (60 * (torch.randn(400, dtype=dtype) + y - 0.5)).sigmoid()
    assert ff.audit(p, kind="probability", y=y, group=y).metrics["auc"] == pytest.approx(sk.roc_auc_score(y, p))


@pytest.mark.parametrize(("rows", "groups"), [(400, 2), (2000, 4), (1600, 40)])
def test_with_no_true_gap_there_is_seldom_an_alarm(rows, groups):
    reports = [
        ff.audit(p, kind="probability", y=y, group=g)
        for p, y, g in (sample(rows, groups, 0, seed) for seed in range(200))
    ]
    assert np.mean([bool(report.verdict.findings) for report in reports]) <= 0.06
    assert np.mean([report.intervals["delta_sp"][0] > 0 for report in reports]) <= 0.08


def test_an_interval_covers_a_true_gap_and_is_not_too_wide():
    p, _, group = sample(400_000, 2)
    truth = np.diff([(p[group == g] > 0.5).mean() for g in (0, 1)])[0]
    ends = np.array(
        [
            ff.audit(p[n : n + 2000], kind="probability", group=group[n : n + 2000]).intervals["delta_sp"]
            for n in range(0, 400_000, 2000)
        ]
    )
    assert 0.91 < np.mean((ends[:, 0] < truth) & (truth < ends[:, 1])) < 0.99


def test_a_small_group_is_shown_but_sets_no_headline():
    p, y, group = sample(groups=2, shift=0)
    group[:12], p[:12] = 7, 0
    report = ff.audit(p, kind="probability", y=y, group=group)
    assert report.by_group.positive_rate[7] == 0
    assert report.metrics["delta_sp"] < 0.1
    assert not report.verdict.findings
    assert "too small to judge, with under 30 test nodes: 7 (12)" in " ".join(report.notes)
    assert [row["too_small"] for row in report.to_dict()["by_group"]] == [False, False, True]


def test_what_misleads_is_noted(data):
    def notes(scores=data.y - 0.5 + torch.randn(600), **fields):  # noqa: B008
        return " ".join(ff.audit(scores, data.clone().update(fields)).notes)

    assert notes() == ""
    assert "below chance" in notes(0.5 - data.y)
    assert "300 of the 300 test nodes were trained on" in notes(test_mask=data.train_mask)
    assert "true positive rate is undefined for group 1" in notes(y=data.y * (data.group == 0))
    leak = torch.where(torch.arange(600) % 33 == 0, 1 - data.y, data.y)
    for column, words in (
        (leak, "gives away 97%"),
        (data.group + 0.3 * torch.randn(600), "proxy"),
        (torch.arange(600), "like an id"),
    ):
        assert words in notes(x=torch.cat([data.x, column[:, None]], 1), feature_names=list("abcdefghijklm"))


@pytest.mark.parametrize("labels", [[], ["--label", "y"]])
def test_a_requirement_sets_the_exit_status(fastfair, tmp_path, labels):
    p, y, group = sample()
    pd.DataFrame({"p": p, "y": y, "g": group, "w": 1 + y, "a": np.sin(np.arange(900))}).to_csv(
        tmp_path / "t.csv", index=False
    )
    command = "audit", "--nodes", tmp_path / "t.csv", "--group", "g", "--scores", "p", "--kind", "probability", *labels
    result = json.loads(fastfair(*command, "--require", "impact_ratio>=0.5", "--weight", "w", "--json").out)
    assert result["verdict"]["requirements"] == {"impact_ratio>=0.5": True}
    assert result["metrics"]["delta_sp"] == pytest.approx(
        fairlearn.demographic_parity_difference(y, p > 0.5, sensitive_features=group, sample_weight=1 + y)
    )
    made = result["provenance"]
    assert (made["settings"]["threshold"], made["inputs"][0]["rows"], len(made["inputs"][0]["sha256"])) == (
        0.5,
        900,
        64,
    )
    assert "--require 'impact_ratio>=0.5'" in made["command"]
    statuses = [
        fastfair(*command, "--require", text, fails=True).failure
        for text in ("impact_ratio>=0.8", "r2>0", "impact>=1", "auc=1")
    ]
    assert statuses == [3, 3, 2, 2]


@pytest.mark.skipif(not PANEL.exists(), reason="needs the panel")
def test_propublicas_finding_on_compas(fastfair, tmp_path):
    (tmp_path / "compas.csv").write_bytes(lzma.decompress((PANEL / "compas.csv.xz").read_bytes()))
    options = "--label two_year_recid --group race --scores decile_score --kind rank --threshold 4 --higher-is worse"
    result = json.loads(
        fastfair(
            "audit", "--nodes", tmp_path / "compas.csv", *options.split(), "--reference", "Caucasian", "--json"
        ).out
    )
    rates = {row["group"]: [row["false_positive_rate"], row["true_positive_rate"]] for row in result["by_group"]}
    assert [*rates["African-American"], *rates["Caucasian"]] == pytest.approx([0.448, 0.720, 0.235, 0.523], abs=6e-4)
    assert result["verdict"]["sentences"][0].startswith(
        "The false positive rate is 44.8% for African-American and 23.5% for Caucasian"
    )
    assert "'is_recid' all but equals the label" in result["notes"][0]
