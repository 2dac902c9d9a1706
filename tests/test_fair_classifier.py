import json
import warnings

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from torch_geometric.data import Data

import fastfair as ff
from fastfair.methods.fair.diffusion import Diffusion
from fastfair.similarity import overlap

FREE = {"max_gdif": None, "max_geary_c": 1, "max_delta_sp": 1, "max_delta_eo": 1}
lenient = pytest.mark.filterwarnings("ignore:FairClassifier did not meet")


def measured(logits, data):
    return ff.audit(logits, data, mask=data.y >= 0).metrics


def applicants(rows=3000, seed=0):
    """Few are approved. The group sways `b`, and so the label."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, 3)).round(4), columns=list("abc")).assign(
        g=rng.choice(["A", "B"], rows)
    )
    table["b"] += table.g == "A"
    return table.assign(y=(rng.random(rows) < 1 / (1 + np.exp(3 - 2 * table.a - table.b))) * 1)


@lenient
@pytest.mark.parametrize(("classes", "groups", "scale"), [(2, 2, 100), (2, 3, 1), (5, 2, 1)])
def test_the_defaults_are_fairer_than_a_plain_gcn_and_as_accurate(classes, groups, scale):
    data = ff.datasets.synthetic(2000, num_classes=classes, num_groups=groups)
    data.x *= scale
    model = ff.FairClassifier().fit(data)
    plain, teacher, fair = (
        measured(z, data)
        for z in (ff.Vanilla().fit(data).predict(data), model.predict_plain(data), model.predict(data))
    )
    assert fair["unfairness_ratio"] <= 1.01
    assert fair["geary_c_ranks"] < min(0.6 * plain["geary_c_ranks"], 3 * fair["geary_c"])
    assert fair["auc"] > plain["auc"] - 0.03
    assert fair["delta_sp"] <= teacher["delta_sp"] + 0.005


@pytest.mark.parametrize(
    "ceilings",
    [
        {"geary_c": 0.03},
        {"delta_sp": 0.02},
        {"gdif": 1.01},
        {"geary_c": 0.05, "delta_sp": 0.03, "gdif": 1.02},
    ],
    ids=str,
)
def test_any_subset_of_constraints_is_met_and_not_overshot(ceilings):
    data = ff.datasets.synthetic(2000, bias=2)
    model = ff.FairClassifier(**FREE | {f"max_{name}": value for name, value in ceilings.items()}).fit(data)
    logits = model.predict(Data(x=data.x, edge_index=data.edge_index))
    plain, fair = measured(model.predict_plain(data), data), measured(logits, data)
    assert not model.unmet
    for name, ceiling in ceilings.items():
        assert 0.7 * ceiling * (len(ceilings) == 1) <= fair[name] <= ceiling < plain[name]
    assert abs((logits > 0).float().mean() - data.y[~data.test_mask].float().mean()) < 0.002
    assert fair["auc"] > 0.8


def test_a_ceiling_on_delta_eo_closes_a_planted_gap():
    data = ff.datasets.synthetic(4000, bias=2)
    scores = ff.Vanilla().fit(data).predict(data) - 4 * data.group
    model = ff.FairClassifier(**FREE | {"max_delta_eo": 0.01}).fit(data, scores=scores)
    # It is held on what the teacher expects, since test labels are not known.
    assert measured(model.predict(data, scores=scores), data)["delta_eo"] < 0.06
    assert measured(model.predict_plain(data, scores=scores), data)["delta_eo"] > 0.1


def test_several_classes_and_groups_of_which_some_are_unknown():
    data = ff.datasets.synthetic(2000, num_classes=3, num_groups=3)
    data.group[::4] = -1
    model = ff.FairClassifier(**FREE | {"max_delta_sp": 0.04}).fit(data)
    assert (
        measured(model.predict(data), data)["delta_sp"] <= 0.04 < measured(model.predict_plain(data), data)["delta_sp"]
    )


@lenient
def test_giving_up_more_auc_buys_more_fairness(data):
    scores = ff.Vanilla().fit(data).predict(data)
    plain = ff.audit(scores, data, mask=data.val_mask).metrics
    models = (ff.FairClassifier(max_auc_drop=drop).fit(data, scores=scores) for drop in (0, 0.08))
    strict, loose = (ff.audit(model.predict(data, scores=scores), data, mask=data.val_mask).metrics for model in models)
    assert strict["auc"] >= plain["auc"] - 0.001
    assert loose["auc"] >= plain["auc"] - 0.081
    assert loose["geary_c"] < strict["geary_c"] / 1.5


def test_constraints_that_conflict_are_named_and_saved(data, tmp_path):
    with pytest.warns(UserWarning, match=r"misses max_geary_c=1e-05. It conflicts with.*max_auc_drop=0.01"):
        model = ff.FairClassifier(max_geary_c=1e-5, max_auc_drop=0.01).fit(data)
    ff.save(model, tmp_path / "model")
    assert ff.load(tmp_path / "model").unmet == model.unmet != []
    assert measured(model.predict(data), data)["auc"] > 0.85


@pytest.mark.parametrize(
    "setting", [{"max_gdif": 1}, {"max_geary_c": 0}, {"max_auc_drop": 5}, {"max_gdif": "low"}, {"positive_rate": 2}]
)
def test_an_impossible_setting_is_named(data, setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        ff.FairClassifier(**setting).fit(data)


@lenient
@pytest.mark.parametrize("method", [ff.FairClassifier, ff.InFoRM, ff.PFR, ff.Smoothing])
def test_s_is_never_formed(data, monkeypatch, method):
    monkeypatch.delattr(overlap, "form_rows")
    assert measured(method(epochs=30).fit(data).predict(data), data)["geary_c"] > 0


@lenient
@pytest.mark.parametrize("case", ["no edges", "one group", "explicit S", "constant features"])
def test_odd_graphs_give_finite_scores(data, case):
    sim = None
    if case == "no edges":
        data.edge_index = data.edge_index[:, :0]
    elif case == "one group":
        data.group[:] = 0
    elif case == "explicit S":
        sim = ff.Similarity.from_edges(data.edge_index[:, ::3], torch.rand(data.num_edges)[::3], 600)
    else:
        data.x[:] = 3
    logits = ff.FairClassifier(epochs=60).fit(data, sim).predict(data, sim)
    assert logits.isfinite().all()
    assert case == "constant features" or ff.audit(logits, data).metrics["auc"] > 0.8


@pytest.mark.parametrize("metric", ["cosine", "jaccard"])
def test_each_scale_keeps_constants_and_is_smoother_than_the_last(data, device, metric):
    sim = ff.Similarity.from_graph(data.edge_index, 600, metric=metric).subgraph(torch.arange(60)).to(device)
    z = torch.stack([torch.ones(60), torch.randn(60)], 1).double().to(device)
    constant, noise = Diffusion(sim, z.dtype).scales(z, (0, 1, 2, 4, 8, 16)).unbind(1)
    torch.testing.assert_close(constant, torch.ones_like(constant))
    assert (torch.stack([ff.ops.individual_unfairness(scale, sim) for scale in noise.T]).diff() < 0).all()


def test_on_new_rows_it_rivals_gradient_boosting_and_holds_no_record(tmp_path):
    known, new = applicants(), applicants(4000, seed=1)
    data = ff.datasets.read(known, label="y", group="g")
    ff.save(ff.FairClassifier().fit(data), tmp_path / "model")
    model = ff.load(tmp_path / "model")
    unseen = ff.datasets.read(new.drop(columns=["g", "y"]), like=model)
    logits, boosted = (
        model.predict(unseen),
        HistGradientBoostingClassifier().fit(data.x[data.train_mask], data.y[data.train_mask]),
    )
    assert roc_auc_score(new.y, logits) > roc_auc_score(new.y, boosted.decision_function(unseen.x)) - 0.03
    assert model.predict_proba(unseen)[:, 1].mean() == pytest.approx(new.y.mean(), abs=0.02)
    torch.testing.assert_close(model.predict(ff.datasets.read(new[7:8], like=model)), logits[7:8])
    stored = torch.cat([x.flatten().float() for x in model.network.state_dict().values()])
    assert torch.isin(data.x, stored).all(1).sum() == 0


def test_the_group_is_read_only_if_that_is_asked_for():
    data = ff.datasets.read(applicants(), label="y", group="g")
    flipped = data.clone()
    flipped.group = 1 - data.group
    blind, aware = (
        ff.FairClassifier(**FREE | {"max_delta_sp": 0.01}, use_group=flag).fit(data) for flag in (False, True)
    )
    assert torch.equal(blind.predict(flipped), blind.predict(data))
    assert not torch.equal(aware.predict(flipped), aware.predict(data))
    first, second = (measured(model.predict(data), data) for model in (blind, aware))
    assert max(first["delta_sp"], second["delta_sp"]) <= 0.01
    assert second["auc"] > first["auc"]


@lenient
@pytest.mark.parametrize("name", ["synthetic", "german"])
def test_one_bit_flips_hardly_a_decision(name, request):
    data = ff.datasets.load(name, request.getfixturevalue("data_root") if name != "synthetic" else None)
    moved = data.clone()
    moved.x = data.x.nextafter(1e9 * torch.randn_like(data.x))
    assert torch.ne(*(ff.FairClassifier().fit(each).predict(each) > 0 for each in (data, moved))).float().mean() <= 0.01


def test_the_command_makes_a_models_own_scores_fair(fastfair, tmp_path):
    table = applicants(1200)
    table.assign(logit=2 * table.a + table.b).to_csv(tmp_path / "t.csv", index=False)
    source = "--nodes", tmp_path / "t.csv", "--scores", "logit"
    with warnings.catch_warnings(action="default"):
        result = fastfair(
            "train",
            *source,
            "--label",
            "y",
            "--group",
            "g",
            "--max-delta-sp",
            0.02,
            "--trade-off",
            "--epochs",
            40,
            "--json",
            "--out",
            tmp_path / "run",
        )
    scores, rows = pd.read_csv(tmp_path / "run/scores.csv"), json.loads(result.out)["trade_off"]
    assert np.ptp(scores.prediction.groupby(table.g).mean()) <= 0.02
    assert scores.probability.mean() == pytest.approx(table.y.mean(), abs=0.02)
    assert fastfair("predict", *source, "--model", tmp_path / "run").out == (tmp_path / "run/scores.csv").read_text()
    assert "pass scores" in fastfair("predict", *source[:2], "--model", tmp_path / "run", fails=True).failure
    assert [row["method"] for row in rows] == ["Plain model", "InFoRM", "GUIDE", *["FairClassifier"] * 9]
    assert rows[8]["geary_c"] < rows[3]["geary_c"] / 1.25
    assert "What fairness costs" in (tmp_path / "run/report.html").read_text(encoding="utf-8")
    assert "Warning" not in result.err
